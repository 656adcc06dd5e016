//go:build linux

// Package correlate turns the records of traced processes into events. It puts
// them on one clock, and joins each GPU operation to its call, its stream, its
// graph and the ranges that it was launched in.
//
// Records come in causal order (see package ringbuf), so each is understood by
// the state that the earlier ones left. A call is written without waiting for
// its GPU work. That work waits for its times with no time limit, and what
// never gets them is written as unfinished.
package correlate

import (
	"fmt"
	"maps"
	"slices"

	"gotrace/internal/argbits"
	"gotrace/record"
	"gotrace/tracer/counters"
)

// Options say what a Session keeps.
type Options struct {
	Host string
	Now  func() record.Time
	// FloorNS is what two clock reads cost on this machine.
	FloorNS float64
	Layers  map[string]bool // by the names that --trace takes
	// Identify gives the rank of a process with that environment, and whether
	// to keep its events.
	Identify func(env map[string]string) (rank int, keep bool)
}

// A Session is one recording. It and its processes belong to one goroutine.
type Session struct {
	options Options
	sink    record.Sink
	err     error
	event   record.Event   // the one being built
	plan    *counters.Plan // nil unless hardware counters are on

	whole     record.Run                // what concerns every rank: windows, gaps and notes
	ranks     map[int]*record.Run       // the rest
	libraries map[string]record.Library // copies of HIP, by path
	processes map[*Process]bool         // those that have not finished
	blocks    uint64                    // of correlation ids, handed out
	open      bool                      // the window, as the recorder last set it
	windowed  bool                      // whether it was ever closed
}

// NewSession starts a recording at time now, with the window open or not.
func NewSession(sink record.Sink, options Options, open bool, now record.Time) *Session {
	s := &Session{options: options, sink: sink, processes: map[*Process]bool{}}
	s.ranks, s.libraries = map[int]*record.Run{}, map[string]record.Library{}
	s.SetOpen(open, now)
	return s
}

// Err returns the first error of the sink, after which events are discarded.
func (s *Session) Err() error { return s.err }

// SetOpen opens or closes the window of every process.
func (s *Session) SetOpen(open bool, now record.Time) {
	s.open = open
	for p := range s.processes {
		p.reader.SetOpen(open && !p.ignored)
		p.setOpen(open)
	}
	s.updateWindows(now)
}

// Recording reports whether any process's window is open.
func (s *Session) Recording() bool {
	n := len(s.whole.Windows)
	return n > 0 && s.whole.Windows[n-1].End == 0
}

// updateWindows keeps a window open while any process records.
func (s *Session) updateWindows(now record.Time) {
	open := s.open && len(s.processes) == 0
	for p := range s.processes {
		open = open || p.open
	}
	s.windowed = s.windowed || !open
	switch {
	case open && !s.Recording() && len(s.whole.Windows) == maxListed:
		s.whole.Windows[maxListed-1].End = 0
		s.Note("there were over %d windows; the rest are all recorded, but are listed as one", maxListed)
	case open && !s.Recording():
		s.whole.Windows = append(s.whole.Windows, record.Window{Start: now})
	case !open && s.Recording():
		last := &s.whole.Windows[len(s.whole.Windows)-1]
		last.End = max(now, last.Start+1)
	}
}

func (s *Session) runOf(rank int) *record.Run {
	if s.ranks[rank] == nil {
		s.ranks[rank] = &record.Run{Dropped: map[string]int64{}, Repairs: map[string]int64{}}
	}
	return s.ranks[rank]
}

// Describe adds to run what the session knows, as of time now, of the ranks
// for which include is true.
func (s *Session) Describe(run *record.Run, now record.Time, include func(rank int) bool) {
	run.Gaps, run.Notes = slices.Concat(run.Gaps, s.whole.Gaps), slices.Concat(run.Notes, s.whole.Notes)
	if s.windowed {
		run.Windows = slices.Clone(s.whole.Windows)
		if s.Recording() {
			run.Windows[len(run.Windows)-1].End = now
		}
	}
	run.Dropped, run.Repairs = map[string]int64{}, map[string]int64{}
	for _, rank := range slices.Sorted(maps.Keys(s.ranks)) {
		if !include(rank) {
			continue
		}
		part := s.ranks[rank]
		addOnce(&run.Processes, part.Processes...)
		addOnce(&run.Devices, part.Devices...)
		addOnce(&run.Libraries, part.Libraries...)
		run.Launches += part.Launches
		run.Launched += part.Launched
		run.OverheadNS += part.OverheadNS
		for cause, n := range part.Dropped {
			run.Dropped[cause] += n
		}
		for fault, n := range part.Repairs {
			run.Repairs[fault] += n
		}
	}
	for p := range s.processes {
		if include(p.info.Rank) {
			p.addTotals(run)
		}
	}
}

// maxListed bounds each of the run's lists, whatever the number of processes.
const maxListed = 1024

func addOnce[T comparable](list *[]T, items ...T) {
	for _, item := range items {
		if len(*list) < maxListed && !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
	}
}

// Gap notes that something is missing from the trace.
func (s *Session) Gap(format string, args ...any) {
	addOnce(&s.whole.Gaps, fmt.Sprintf(format, args...))
}

// Note notes something that a reader should know.
func (s *Session) Note(format string, args ...any) {
	addOnce(&s.whole.Notes, fmt.Sprintf(format, args...))
}

// begin returns the session's one event, emptied.
func (s *Session) begin(kind record.Kind, category record.Category, name string, track *record.Track, start, end record.Time) *record.Event {
	e := &s.event
	e.Kind, e.Category, e.Flags, e.Name, e.Track, e.Start, e.End = kind, category, 0, name, track, start, end
	e.RawStart, e.RawEnd, e.Correlation, e.Caused, e.Ordinal, e.Value, e.Args = 0, 0, 0, 0, 0, 0, e.Args[:0]
	return e
}

func (s *Session) write(e *record.Event) {
	if s.err == nil {
		s.err = s.sink.Write(e)
	}
}

func addArg(e *record.Event, name string, value record.Value) {
	e.Args = argbits.Append(e.Args, name, value)
}
