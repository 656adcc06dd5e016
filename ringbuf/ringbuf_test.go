//go:build linux

package ringbuf

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"gotrace/internal/clock"
	"gotrace/internal/tracetest"
	"gotrace/record/wire"
)

type fatal interface{ Fatal(...any) }

func open(t fatal, settings uint32, budget int) (*Producer, *Reader) {
	p, err := NewProducer(settings, budget, true)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(p.File)
	r, err := NewReader(p.File)
	if err != nil {
		t.Fatal(err)
	}
	r.Allow(budget, uint64(clock.Now()))
	return p, r
}

// write publishes a record whose every byte follows from its time.
func write(w *Writer, size int, time uint64) bool {
	b := w.Reserve(size)
	if b == nil {
		return false
	}
	header := wire.View[wire.Header](b)
	header.Kind, header.Time = wire.KindMark, time
	copy(b[16:], bytes.Repeat([]byte{byte(time)}, len(b)))
	w.Commit(b)
	return true
}

// A tally is a Consumer that checks each record's bytes.
type tally struct {
	times                  map[int][]uint64 // by thread
	last, dropped          uint64
	torn, disordered       int
	damaged, closed, taken int
}

func (c *tally) Record(ring *Ring, b []byte) {
	time := wire.View[wire.Header](b).Time
	if bytes.Count(b[16:], []byte{byte(time)}) != len(b)-16 {
		c.torn++
	}
	if time < c.last {
		c.disordered++
	}
	if c.times == nil {
		c.times = map[int][]uint64{}
	}
	c.times[ring.Thread], c.last = append(c.times[ring.Thread], time), time
	c.taken++
}
func (c *tally) Dropped(_ *Ring, n uint64) { c.dropped += n }
func (c *tally) Damaged()                  { c.damaged++ }
func (c *tally) Closed(*Ring)              { c.closed++ }

func TestEachRecordIsDeliveredInOrderOrCountedAsDropped(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		p, r := open(t, wire.SettingDrop, rapid.IntRange(1, 8).Draw(t, "budget"))
		defer p.Close()
		defer r.Close()
		var (
			writers             [3]*Writer
			got                 tally
			now, dropped        uint64
			written, ended, ids int
		)
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				w := &writers[rapid.IntRange(0, len(writers)-1).Draw(t, "thread")]
				if *w == nil {
					ids++
					*w = p.NewWriter(ids, "")
				}
				size := rapid.SampledFrom([]int{16, 64, 65, 5000, wire.MaxText}).Draw(t, "size")
				for range rapid.IntRange(1, 30).Draw(t, "records") {
					if now++; write(*w, size, now) {
						written++
					} else {
						dropped++
					}
				}
			},
			"end a thread": func(t *rapid.T) {
				if w := &writers[rapid.IntRange(0, len(writers)-1).Draw(t, "thread")]; *w != nil {
					(*w).Close()
					*w, ended = nil, ended+1
				}
			},
			"drain": func(t *rapid.T) {
				cut := rapid.Uint64Range(got.last, now).Draw(t, "cut")
				if r.Drain(cut, rapid.IntRange(1, 50).Draw(t, "limit"), &got); got.last > cut {
					t.Fatalf("a record of time %d came before the cut %d", got.last, cut)
				}
			},
		})
		r.Drain(now, 1<<30, &got)
		if got.taken != written || got.dropped != dropped || got.closed != ended || got.torn+got.disordered+got.damaged > 0 {
			t.Fatalf("%d written, %d dropped and %d ended, but the reader has %+v", written, dropped, ended, got)
		}
	})
}

func TestWaitingWritersLoseNothingAndStayWithinTheBudget(t *testing.T) {
	const threads, each, budget = 4, 20_000, 8
	p, r := open(t, 0, budget)
	defer p.Close()
	defer r.Close()
	var now atomic.Uint64
	var writing sync.WaitGroup
	for thread := range threads {
		writing.Go(func() {
			w := p.NewWriter(thread, "")
			for i := range each {
				write(w, 64<<(i%3), now.Add(1))
			}
			w.Close()
		})
	}
	var got tally
	for got.closed < threads {
		r.Allow(budget, uint64(clock.Now()))
		r.Drain(now.Load(), 1000, &got)
	}
	writing.Wait()
	if got.taken != threads*each || got.dropped > 0 || got.torn+got.damaged > 0 || r.Used() > budget+2*threads {
		t.Errorf("%d taken, %d dropped, %d torn, %d damaged, in %d chunks", got.taken, got.dropped, got.torn, got.damaged, r.Used())
	}
}

func TestAWriterDoesNotWaitForADeadReader(t *testing.T) {
	p, r := open(t, 0, 1)
	defer p.Close()
	w := p.NewWriter(1, "")
	r.Close()
	if write(w, wire.MaxText, 1) && write(w, wire.MaxText, 2) {
		t.Error("two records fitted into one chunk")
	}
}

func TestUnsealedMemoryIsRefused(t *testing.T) {
	fd, err := unix.MemfdCreate("rings", 0)
	if err != nil || unix.Ftruncate(fd, int64(segmentBytes(1))) != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if _, err := NewReader(fd); err == nil {
		t.Error("memory that could shrink under the reader was accepted")
	}
}

// FuzzScribbles overwrites words of a segment in use. Each takes 12 bytes of
// input: a region, an offset there, and the word.
func FuzzScribbles(f *testing.F) {
	for region := range byte(3) {
		for offset := range byte(40) {
			f.Add([]byte{region, 0, offset, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
			f.Add([]byte{region, 0, offset, 0, wire.KindLink, 0, 1, 0, 0, 0, 0, 0})
		}
	}
	f.Fuzz(func(t *testing.T, scribbles []byte) {
		p, r := open(t, wire.SettingDrop, 4)
		defer p.Close()
		defer r.Close()
		for thread := range 2 {
			w := p.NewWriter(thread, "")
			for i := range uint64(20) {
				write(w, 64<<(i%9), i)
			}
		}
		var got tally
		r.Drain(5, 100, &got)
		for ; len(scribbles) >= 12; scribbles = scribbles[12:] {
			region := [...]int{0, wire.RingsOffset, wire.ChunksOffset}[scribbles[0]%3]
			copy(p.memory[region+8*int(binary.LittleEndian.Uint16(scribbles[2:])):], scribbles[4:12])
		}
		for range 3 {
			if taken, _ := r.Drain(100, 1000, &got); taken > 1000 {
				t.Fatalf("%d records taken, beyond the limit", taken)
			}
		}
		r.TakeFolds(&got)
		for ring := range r.Rings {
			if n := len(ring.OpenCalls()); n > wire.MaxFrames {
				t.Fatalf("%d open calls", n)
			}
		}
	})
}

func TestAChainThatIsBentIntoALoopEnds(t *testing.T) {
	p, r := open(t, wire.SettingDrop, 4)
	defer p.Close()
	defer r.Close()
	w := p.NewWriter(1, "")
	write(w, wire.MaxText, 1)
	write(w, wire.MaxText, 2)
	link := wire.View[wire.Header](r.memory[chunkStart(0)+wire.MaxText:])
	if link.Kind != wire.KindLink {
		t.Fatalf("the first chunk ends in %+v", link)
	}
	link.ID = 0
	var got tally
	if taken, _ := r.Drain(2, 100, &got); taken == 100 || got.damaged != 1 {
		t.Errorf("%d records taken, and damage seen %d times", taken, got.damaged)
	}
}
