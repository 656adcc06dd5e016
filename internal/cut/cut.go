package cut

import (
	"gotrace/record"
)

// A Cut keeps what happened in a window. GPU work that reaches into the window
// is kept whole, so that its duration stays true; other spans are clipped.
// Counters start with the value that they had.
//
// Events go through Filter, then the ordering stage, then Clip. Clipping last
// keeps a span before the ones inside it, which may come to look the same.
type Cut struct {
	window   record.Window
	launched map[record.CorrelationID]bool // by calls in the window

	counters map[*record.Track]*record.Event // the latest sample before the window
	tracks   []*record.Track                 // the keys of counters, in order
	kernels  int64
	extent   record.Window
}

// New returns a Cut of the window.
func New(window record.Window) *Cut {
	return &Cut{window: window, extent: window, counters: map[*record.Track]*record.Event{}}
}

// Follow reads the trace in order to keep, besides, the GPU work that calls in
// the window launched and that ran after it.
func (c *Cut) Follow(trace Scanner) error {
	c.launched = map[record.CorrelationID]bool{}
	_, err := trace.Scan(record.SinkFunc(func(e *record.Event) error {
		if e.Category.IsCall() && e.Correlation != 0 && c.holds(e) {
			c.launched[e.Correlation] = true
		}
		return nil
	}))
	return err
}

// holds reports whether e is in the window; to touch it is not enough.
func (c *Cut) holds(e *record.Event) bool {
	if e.End <= e.Start {
		return e.Start >= c.window.Start && e.Start <= c.window.End
	}
	return e.End > c.window.Start && e.Start < c.window.End
}

// Filter returns a sink that passes the events to keep on to next.
func (c *Cut) Filter(next record.Sink) record.Sink {
	return record.SinkFunc(func(e *record.Event) error {
		if c.holds(e) || e.Category.IsGPUWork() && c.launched[e.Correlation] {
			return next.Write(e)
		}
		if e.Kind == record.Counter && e.Start < c.window.Start {
			kept := c.counters[e.Track]
			if kept == nil {
				kept = &record.Event{Start: e.Start}
				c.counters[e.Track], c.tracks = kept, append(c.tracks, e.Track)
			}
			if e.Start >= kept.Start {
				*kept = e.Clone()
			}
		}
		return nil
	})
}

// Clip returns a sink that clips events, in place, on their way to next.
func (c *Cut) Clip(next record.Sink) record.Sink {
	return record.SinkFunc(func(e *record.Event) error {
		if e.Category == record.Kernel {
			c.kernels++
		}
		if e.Category.IsGPUWork() {
			c.extent = record.Window{Start: min(c.extent.Start, e.Start), End: max(c.extent.End, e.End)}
		} else if e.Kind == record.Span && (e.Start < c.window.Start || e.End > c.window.End) {
			if e.End > c.window.End {
				e.Flags &^= record.Unfinished // for all that the window shows
			}
			e.Start, e.End, e.Flags = max(e.Start, c.window.Start), min(e.End, c.window.End), e.Flags|record.Clipped
		}
		// The value from before the window is news only if none is at its start.
		if e.Kind == record.Counter && e.Start == c.window.Start {
			delete(c.counters, e.Track)
		}
		return next.Write(e)
	})
}

// Finish writes the counters' first values to sink, and makes run describe the
// cut. What the whole run lost stays lost, since it may have been in the window.
func (c *Cut) Finish(sink record.Sink, run *record.Run) error {
	for _, t := range c.tracks {
		if e := c.counters[t]; e != nil {
			e.Start, e.End = c.window.Start, c.window.Start
			if err := sink.Write(e); err != nil {
				return err
			}
		}
	}
	windows := []record.Window{c.window}
	if len(run.Windows) > 0 {
		windows = nil
		for _, w := range run.Windows {
			if w = (record.Window{Start: max(w.Start, c.window.Start), End: min(w.End, c.window.End)}); w.Start < w.End {
				windows = append(windows, w)
			}
		}
	}
	if run.End > run.Start {
		run.OverheadNS = int64(float64(run.OverheadNS) * min(float64(c.window.End-c.window.Start)/float64(run.End-run.Start), 1))
	}
	run.Start, run.End, run.Windows = c.extent.Start, c.extent.End, windows
	if run.Launches > 0 {
		run.Launches, run.Launched = c.kernels+max(run.Launches-run.Launched, 0), c.kernels
	}
	return nil
}
