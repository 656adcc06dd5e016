// Package cut makes a small trace to share out of a large one: it picks a
// window, keeps what is in it, and removes what is private.
package cut

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gotrace/record"
)

// maxRangeNames bounds the names that are remembered to be suggested.
const maxRangeNames = 1000

// A Scanner gives all of a trace's events each time that it is asked.
type Scanner interface {
	Scan(record.Sink) (*record.Run, error)
}

// A Tally counts events and finds the stretch that a viewer shows them in.
type Tally struct {
	Events int64
	Shown  record.Window
}

// Add counts e.
func (t *Tally) Add(e *record.Event) {
	end := e.End
	if e.Flags&record.Unfinished != 0 {
		end = e.Start
	}
	if t.Events++; t.Events == 1 {
		t.Shown = record.Window{Start: e.Start, End: end}
	}
	t.Shown = record.Window{Start: min(t.Shown.Start, e.Start), End: max(t.Shown.End, end)}
}

// A Survey is what one reading tells about a trace.
type Survey struct {
	Tally
	Run *record.Run
	// Span starts at the moment from which users count time.
	Span record.Window

	ranges map[string]int // by stem
	wanted string
	found  []instance
}

type instance struct {
	record.Window
	track *record.Track
}

// NewSurvey reads a trace. It remembers where the ranges with the given name
// are, if that is not empty.
func NewSurvey(trace Scanner, rangeName string) (*Survey, error) {
	s := &Survey{ranges: map[string]int{}, wanted: rangeName}
	var err error
	if s.Run, err = trace.Scan(record.SinkFunc(s.add)); err != nil {
		return nil, err
	}
	s.Span = record.Window{Start: cmp.Or(s.Run.Start, s.Shown.Start), End: max(s.Span.End, s.Run.End)}
	return s, nil
}

func (s *Survey) add(e *record.Event) error {
	s.Add(e)
	s.Span.End = max(s.Span.End, e.End)
	if e.Kind != record.Span {
		return nil
	}
	if e.Category == record.Marker {
		if name := stem(e.Name); len(s.ranges) < maxRangeNames || s.ranges[name] > 0 {
			s.ranges[name]++
		}
	}
	if s.wanted != "" && (e.Category == record.Marker || e.Category == record.Operator) && (e.Name == s.wanted || stem(e.Name) == s.wanted) {
		s.found = append(s.found, instance{record.Window{Start: e.Start, End: e.End}, e.Track})
	}
	return nil
}

// stem returns a range's name without the number that ends "step 12" or
// "ProfilerStep#3".
func stem(name string) string {
	if bare := strings.TrimRight(name, "0123456789"); bare != name {
		return cmp.Or(strings.TrimRight(bare, " #_-:="), name)
	}
	return name
}

// Ranges returns the names of up to n ranges, the rarest that repeat first:
// those are the likeliest to be steps.
func (s *Survey) Ranges(n int) []string {
	names := slices.SortedFunc(maps.Keys(s.ranges), func(a, b string) int {
		return cmp.Or(cmp.Compare(uint(s.ranges[a]-2), uint(s.ranges[b]-2)), cmp.Compare(a, b)) // 1 wraps to the end
	})
	return names[:min(n, len(names))]
}

// Slowest returns the window of the longest of the wanted ranges, with up to
// around more of its thread's on each side.
func (s *Survey) Slowest(around int) (record.Window, error) {
	if len(s.found) == 0 {
		if len(s.ranges) == 0 {
			return record.Window{}, fmt.Errorf("the trace has no range named %q, nor any other; cut by time with --from and --to", s.wanted)
		}
		return record.Window{}, fmt.Errorf("the trace has no range named %q; it has %.60q", s.wanted, s.Ranges(8))
	}
	slowest := slices.MaxFunc(s.found, func(a, b instance) int { return cmp.Compare(a.End-a.Start, b.End-b.Start) })
	row := slices.DeleteFunc(slices.Clone(s.found), func(i instance) bool { return i.track != slowest.track })
	slices.SortFunc(row, func(a, b instance) int { return cmp.Compare(a.Start, b.Start) })
	at, window := slices.Index(row, slowest), slowest.Window
	around = min(around, len(row))
	for _, i := range row[max(at-around, 0):min(at+around+1, len(row))] {
		window = record.Window{Start: min(window.Start, i.Start), End: max(window.End, i.End)}
	}
	return window, nil
}
