package report

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"gotrace/record"
)

// A Progress shows on a terminal that long work is going on. Elsewhere, and
// for work that ends soon, it shows nothing.
type Progress struct {
	events atomic.Int64
	stop   func()
}

// StartProgress starts a line such as "reading: 3 s, 1,200,000 events".
func StartProgress(w io.Writer, doing string) *Progress {
	p := &Progress{stop: func() {}}
	if !isTerminal(w) {
		return p
	}
	const eraseLine = "\r\x1b[K"
	began, done := time.Now(), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		tick := time.NewTicker(500 * time.Millisecond)
		defer tick.Stop()
		for erase := ""; ; erase = eraseLine {
			select {
			case <-done:
				fmt.Fprint(w, erase)
				return
			case <-tick.C:
				fmt.Fprintf(w, "%s%s: %.0f s", eraseLine, Printable(doing), time.Since(began).Seconds())
				if n := p.events.Load(); n > 0 {
					fmt.Fprintf(w, ", %s events", count(n))
				}
			}
		}
	})
	p.stop = sync.OnceFunc(func() { close(done); wg.Wait() })
	return p
}

// Count returns a sink that counts events on their way to sink.
func (p *Progress) Count(sink record.Sink) record.Sink {
	const batch = 1000
	var n int
	return record.SinkFunc(func(e *record.Event) error {
		if n++; n%batch == 0 {
			p.events.Add(batch)
		}
		return sink.Write(e)
	})
}

// Stop erases the line. It may be called again.
func (p *Progress) Stop() { p.stop() }
