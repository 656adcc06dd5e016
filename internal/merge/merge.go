// Package merge puts the parts of a run on one timeline.
//
// Hosts are aligned by their wall clocks, and then, where they ran collectives
// together, by when those ended, which gives offset, drift and an error. Parts
// are read one after another, so memory does not grow with their number or size.
package merge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gotrace/internal/layout"
	"gotrace/internal/order"
	"gotrace/internal/runs"
	"gotrace/record"
)

// A Timeline is a run of one or more parts, ready to be read as one trace, as
// often as needed.
type Timeline struct {
	parts  []*runs.Part // by rank
	clocks map[*runs.Part]*clock
	watch  func(record.Sink) record.Sink
}

// New aligns the parts of run. Whenever a part is read, its events pass through
// the sink that watch returns, which may show progress.
func New(run *runs.Run, watch func(record.Sink) record.Sink) (*Timeline, error) {
	t := &Timeline{parts: slices.Clone(run.Parts), clocks: map[*runs.Part]*clock{}, watch: watch}
	if len(t.parts) == 1 {
		t.clocks[t.parts[0]] = &clock{method: Reference}
		return t, nil
	}
	lowest := func(p *runs.Part) int { return slices.Min(append(runs.Ranks(p.Info), math.MaxInt)) }
	slices.SortStableFunc(t.parts, func(a, b *runs.Part) int { return cmp.Compare(lowest(a), lowest(b)) })
	clocks, err := align(t.parts, watch)
	if err != nil {
		return nil, err
	}
	var earliest record.Time
	for _, c := range clocks {
		for _, p := range c.parts {
			if t.clocks[p] = c; p.Info.Start != 0 {
				earliest = min(earliest, c.convert(p.Info.Start))
			}
		}
	}
	// Viewers drop what is before zero, which here is before the reference booted.
	for _, c := range clocks {
		c.shift -= earliest
		c.fit.at -= earliest
	}
	return t, nil
}

// Files returns the paths of all the files that the timeline is read from.
func (t *Timeline) Files() (paths []string) {
	for _, p := range t.parts {
		paths = append(paths, p.Trace...)
	}
	return paths
}

// Scan passes all events to sink, in no particular order.
func (t *Timeline) Scan(sink record.Sink) (*record.Run, error) {
	return t.read(sink, func() error { return nil })
}

// Read passes each part's events to sink in order, with calls linked to their
// GPU work. If filter is not nil, events first go through the sink that it
// returns, which spares ordering those that it drops.
func (t *Timeline) Read(filter func(record.Sink) record.Sink, sink record.Sink) (*record.Run, error) {
	stage := order.New(0)
	defer stage.Close()
	in := record.Sink(stage)
	if filter != nil {
		in = filter(stage)
	}
	return t.read(in, func() error { return stage.Drain(sink) })
}

func (t *Timeline) read(sink record.Sink, partDone func() error) (*record.Run, error) {
	var infos []*record.Run
	taken := map[record.Process]bool{}
	for _, p := range t.parts {
		m := &mover{clock: t.clocks[p], sink: sink, taken: taken, names: map[record.Process]record.Process{}, tracks: map[*record.Track]*record.Track{}}
		in := record.Sink(m)
		if len(t.parts) == 1 {
			in = sink
		}
		info, err := p.Read(t.watch(in))
		if err == nil {
			err = partDone()
		}
		if err != nil || len(t.parts) == 1 {
			return info, err
		}
		infos = append(infos, m.describe(info))
	}
	all := runs.Combine(infos)
	all.Notes = append(all.Notes, "Merged: "+t.Alignment(all).String()+".")
	return all, nil
}

// A mover puts a part's events on the timeline.
type mover struct {
	clock *clock
	sink  record.Sink
	event record.Event

	// A process that equals one of an earlier part is renamed, or their threads
	// would share rows.
	taken    map[record.Process]bool
	names    map[record.Process]record.Process
	tracks   map[*record.Track]*record.Track
	distinct layout.Tracks
}

func (m *mover) Write(e *record.Event) error {
	m.event = *e
	e = &m.event
	e.Start, e.End = m.clock.convert(e.Start), m.clock.convert(e.End)
	if e.Flags&record.Repaired != 0 {
		e.RawStart, e.RawEnd = m.clock.convert(e.RawStart), m.clock.convert(e.RawEnd)
	}
	moved := m.tracks[e.Track]
	if moved == nil {
		track := *e.Track
		track.Process = new(m.process(*track.Process))
		moved = m.distinct.Get(track)
		m.tracks[e.Track] = moved
	}
	e.Track = moved
	return m.sink.Write(e)
}

func (m *mover) process(p record.Process) record.Process {
	renamed, known := m.names[p]
	if !known {
		renamed = p
		for n := 2; m.taken[renamed]; n++ {
			renamed.Name = fmt.Sprintf("%s (%d)", cmp.Or(p.Name, "Process"), n)
		}
		m.names[p], m.taken[renamed] = renamed, true
	}
	return renamed
}

// describe moves the part's description, as Write did its events.
func (m *mover) describe(info *record.Run) *record.Run {
	if info.Start != 0 || info.End != 0 {
		info.Start, info.End = m.clock.convert(info.Start), m.clock.convert(info.End)
	}
	if info.UnixOffset != 0 {
		info.UnixOffset -= int64(m.clock.shift)
	}
	for i, w := range info.Windows {
		info.Windows[i] = record.Window{Start: m.clock.convert(w.Start), End: m.clock.convert(w.End)}
	}
	for i, p := range info.Processes {
		info.Processes[i] = m.process(p)
	}
	return info
}

// An Alignment says how a timeline was put together.
type Alignment struct {
	Ranks        int    `json:"ranks"`
	WorldSize    int    `json:"world_size"`
	MissingRanks string `json:"missing_ranks"` // as in "2,5-7"
	Hosts        int    `json:"hosts"`         // those that are named
	// ErrorNS is the largest among the parts, and nil if any is unknown.
	ErrorNS *int64      `json:"error_ns"`
	Parts   []Placement `json:"parts"`
}

// A Placement says how one part was put on the timeline.
type Placement struct {
	File   string `json:"file"`
	Host   string `json:"host"`
	Ranks  []int  `json:"ranks"`
	Method string `json:"method"`
	// OffsetNS is how far the part's wall clock was ahead of the reference's at
	// the part's start, and DriftPPM how much faster it ran.
	OffsetNS    int64   `json:"offset_ns"`
	DriftPPM    float64 `json:"drift_ppm"`
	ErrorNS     *int64  `json:"error_ns"` // nil if unknown
	Collectives int     `json:"collectives"`
	// Ambiguous is set when collectives came so regularly that only the wall
	// clocks could pair them, and the offset may be out by whole intervals.
	Ambiguous bool `json:"ambiguous,omitempty"`
}

// Alignment describes the timeline, given the run that reading it returned.
func (t *Timeline) Alignment(run *record.Run) Alignment {
	a := Alignment{Ranks: len(runs.Ranks(run)), WorldSize: run.WorldSize, MissingRanks: runs.MissingRanks(run), ErrorNS: new(int64(0))}
	hosts := map[string]bool{"": true}
	for _, p := range run.Processes {
		hosts[p.Host] = true
	}
	for _, p := range t.parts {
		c, info := t.clocks[p], cmp.Or(p.Info, run)
		hosts[info.Host] = true
		place := Placement{
			File: p.Trace[0], Host: info.Host, Ranks: runs.Ranks(info), Method: c.method, Collectives: c.fit.pairs,
			OffsetNS: int64(c.fit.ahead(info.Start + c.shift)), DriftPPM: c.fit.drift * 1e6, Ambiguous: c.fit.ambiguous,
		}
		if c.method == Reference || c.method == Collectives {
			place.ErrorNS = new(int64(math.Ceil(c.fit.err)))
		}
		if place.ErrorNS == nil || a.ErrorNS == nil {
			a.ErrorNS = nil
		} else {
			*a.ErrorNS = max(*a.ErrorNS, *place.ErrorNS)
		}
		a.Parts = append(a.Parts, place)
	}
	a.Hosts = len(hosts) - 1
	return a
}

// String says in a sentence how the clocks were aligned, and how well.
func (a Alignment) String() string {
	methods := map[string]int{}
	var worst int64
	fewest, ambiguous := math.MaxInt, false
	for _, p := range a.Parts {
		if methods[p.Method]++; p.Method == Collectives {
			worst, fewest, ambiguous = max(worst, *p.ErrorNS), min(fewest, p.Collectives), ambiguous || p.Ambiguous
		}
	}
	if methods[Reference] == len(a.Parts) {
		return "all parts share one clock, so the error is 0"
	}
	text := ""
	add := func(format string, args ...any) {
		if text != "" {
			text += "; "
		}
		text += fmt.Sprintf(format, args...)
	}
	if methods[Collectives] > 0 {
		// Rounded up to two digits, so that what is printed is still a bound.
		unit := int64(math.Pow10(max(len(fmt.Sprint(worst))-2, 0)))
		add("clocks aligned on %d collective ends, error within %v", fewest, time.Duration((worst+unit-1)/unit*unit))
	}
	if ambiguous {
		add("this holds only if the wall clocks agreed to within half the time between collectives")
	}
	if n := methods[WallClock]; n > 0 {
		add("%d of %d parts aligned by wall clock alone, for want of matching collectives, so the error is that of the hosts' clocks", n, len(a.Parts))
	}
	if n := methods[Unaligned]; n > 0 {
		add("%d of %d parts not aligned, for want of a wall clock or matching collectives, which is right only if they ran on one host", n, len(a.Parts))
	}
	return text
}
