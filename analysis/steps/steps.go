// Package steps narrows a trace to what happened in the repeats of one range.
//
// It is not part of the promised Go API.
package steps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"gotrace/record"
)

// A Selection is the steps of a trace that are kept.
type Selection struct {
	// Count is how many steps are kept, in the process that has most.
	Count int
	// MeanNS is how long one took on the host.
	MeanNS float64

	windows map[*record.Process][]record.Window
	// launched holds the ids of calls inside the steps, in order. It is nil if
	// the trace does not join calls to their work.
	launched []record.CorrelationID
}

type call struct {
	id record.CorrelationID
	at record.Time
}

// matches accepts the name, alone or numbered as in "ProfilerStep#7".
func matches(event, name string) bool {
	rest, ok := strings.CutPrefix(event, name)
	number := strings.TrimLeft(rest, "#_ -:")
	return ok && (rest == "" || number != "" && strings.Trim(number, "0123456789") == "")
}

// Select reads a trace and finds each process's ranges of the given name,
// less the first skip. It needs 16 bytes of memory for each call.
func Select(source func(record.Sink) (*record.Run, error), name string, skip int) (*Selection, error) {
	s := &Selection{windows: map[*record.Process][]record.Window{}}
	calls := map[*record.Process][]call{}
	others := map[string]bool{}
	_, err := source(record.SinkFunc(func(e *record.Event) error {
		p := e.Track.Process
		switch {
		case e.Category.IsCall() && e.Correlation != 0:
			calls[p] = append(calls[p], call{e.Correlation, e.Start})
		case e.Category != record.Marker || e.Kind != record.Span || e.Flags&(record.Unfinished|record.Clipped) != 0:
		case matches(e.Name, name):
			s.windows[p] = append(s.windows[p], record.Window{Start: e.Start, End: e.End})
		case len(others) < 8:
			others[cmp.Or(strings.TrimRight(e.Name, "#0123456789"), e.Name)] = true
		}
		return nil
	}))
	if err != nil {
		return nil, err
	}
	if len(s.windows) == 0 && len(others) == 0 {
		return nil, fmt.Errorf("the trace has no ranges; mark each step as %q with ROCTx or record_function", name)
	} else if len(s.windows) == 0 {
		return nil, fmt.Errorf("the trace has no range %q; choose one such as %.40q", name, slices.Sorted(maps.Keys(others)))
	}
	var found, kept int
	for p, windows := range s.windows {
		windows = outermost(windows)
		found = max(found, len(windows))
		s.windows[p] = windows[min(skip, len(windows)):]
		for _, w := range s.windows[p] {
			s.MeanNS += float64(w.End - w.Start)
			kept++
		}
	}
	if s.Count = found - skip; s.Count <= 0 {
		return nil, fmt.Errorf("the trace has %d ranges %q, so skipping %d leaves none; lower --skip", found, name, skip)
	}
	s.MeanNS /= float64(kept)
	for p, list := range calls {
		if s.launched == nil {
			s.launched = []record.CorrelationID{}
		}
		for _, c := range list {
			if within(s.windows[p], c.at) {
				s.launched = append(s.launched, c.id)
			}
		}
	}
	slices.Sort(s.launched)
	return s, nil
}

// outermost sorts windows, and joins those that overlap.
func outermost(windows []record.Window) []record.Window {
	slices.SortFunc(windows, func(a, b record.Window) int { return cmp.Compare(a.Start, b.Start) })
	joined := windows[:1]
	for _, w := range windows[1:] {
		if last := &joined[len(joined)-1]; w.Start < last.End {
			last.End = max(last.End, w.End)
		} else {
			joined = append(joined, w)
		}
	}
	return joined
}

func within(windows []record.Window, t record.Time) bool {
	i := sort.Search(len(windows), func(i int) bool { return windows[i].End > t })
	return i < len(windows) && windows[i].Start <= t
}

// Filter returns a sink that passes on what any thread of a process began
// during its steps, and the GPU work that those calls caused, whenever it ran.
// Counters pass too.
func (s *Selection) Filter(sink record.Sink) record.Sink {
	// Each reading of a trace makes its processes afresh.
	byValue := map[record.Process][]record.Window{}
	for p, windows := range s.windows {
		byValue[*p] = outermostOf(byValue[*p], windows)
	}
	return record.SinkFunc(func(e *record.Event) error {
		keep := e.Kind == record.Counter
		if e.Category.IsGPUWork() && e.Correlation != 0 && s.launched != nil {
			_, keep = slices.BinarySearch(s.launched, e.Correlation)
		} else if !keep {
			keep = within(byValue[*e.Track.Process], e.Start)
		}
		if !keep {
			return nil
		}
		return sink.Write(e)
	})
}

func outermostOf(a, b []record.Window) []record.Window {
	if len(a) == 0 {
		return b
	}
	return outermost(slices.Concat(a, b))
}
