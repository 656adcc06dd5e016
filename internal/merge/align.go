package merge

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"gotrace/internal/communicator"
	"gotrace/internal/kernelname"
	"gotrace/internal/runs"
	"gotrace/record"
)

// How a part was put on the timeline.
const (
	Reference   = "reference"   // its clock is the timeline's
	Collectives = "collectives" // by its wall clock, then by the ends of collectives
	WallClock   = "wall_clock"  // by its wall clock alone
	Unaligned   = "none"        // its times are as they were
)

const (
	// maxCollectives is how many are kept from all clocks together, at 24 bytes each.
	maxCollectives = 4 << 20
	maxSeries      = 16 // of one clock
	maxAnchors     = 8  // clocks tried after the reference
	// A time beyond year2001 counts from 1970, not from a boot.
	year2001 = 1e18
)

// A clock is what the times of one or more parts are on.
type clock struct {
	parts  []*runs.Part
	method string
	shift  record.Time // puts its times on the reference by the wall clocks
	fit    fit         // how far they are then still ahead
	series []*series
}

// A series is the collectives of one process in one communicator.
type series struct {
	process      *record.Process
	communicator string
	list         []collective
}

func (c *clock) convert(t record.Time) record.Time { return t + c.shift - c.fit.ahead(t+c.shift) }

func hasWallClock(info *record.Run) bool { return info.UnixOffset != 0 || info.Start > year2001 }

// align finds the clocks of parts, and how each relates to the first.
func align(parts []*runs.Part, watch func(record.Sink) record.Sink) ([]*clock, error) {
	var clocks []*clock
	for _, p := range parts {
		if i := slices.IndexFunc(clocks, func(c *clock) bool { return runs.SameClock(c.parts[0].Info, p.Info) }); i >= 0 {
			clocks[i].parts = append(clocks[i].parts, p)
			continue
		}
		c := &clock{parts: []*runs.Part{p}, method: Unaligned}
		if first := parts[0].Info; hasWallClock(first) && hasWallClock(p.Info) {
			c.method, c.shift = WallClock, record.Time(p.Info.UnixOffset-first.UnixOffset)
		}
		clocks = append(clocks, c)
	}
	if clocks[0].method = Reference; len(clocks) == 1 {
		return clocks, nil
	}
	for _, c := range clocks {
		if err := c.collect(maxCollectives/len(clocks), watch); err != nil {
			return nil, err
		}
	}
	// A clock that shares no communicator with the reference may with another.
	placed := clocks[:1:1]
	for i := 0; i < min(len(placed), 1+maxAnchors); i++ {
		for _, c := range clocks {
			if c.method != Reference && c.method != Collectives && c.refine(placed[i]) {
				placed = append(placed, c)
			}
		}
	}
	for _, c := range clocks {
		c.series = nil
	}
	return clocks, nil
}

var labelSeed = maphash.MakeSeed()

// collect reads up to limit collectives from the first part that has any.
func (c *clock) collect(limit int, watch func(record.Sink) record.Sink) error {
	var lastName string
	var lastIs bool
	sink := record.SinkFunc(func(e *record.Event) error {
		if e.Category != record.Kernel || e.Flags&(record.Unfinished|record.Suspect|record.Clipped) != 0 || limit == 0 {
			return nil
		}
		if e.Name != lastName {
			lastName, lastIs = e.Name, kernelname.IsCollective(e.Name)
		}
		operation := e.Arg(record.ArgCollective).String()
		if !lastIs && operation == "" {
			return nil
		}
		group := e.Arg(record.ArgCommunicator).String()
		i := slices.IndexFunc(c.series, func(s *series) bool { return s.process == e.Track.Process && s.communicator == group })
		if i < 0 {
			if i = len(c.series); i == maxSeries {
				return nil
			}
			c.series = append(c.series, &series{process: e.Track.Process, communicator: group})
		}
		limit--
		start, end := e.Raw()
		c.series[i].list = append(c.series[i].list, collective{start + c.shift, end + c.shift, maphash.String(labelSeed, cmp.Or(operation, e.Name))})
		return nil
	})
	for _, p := range c.parts {
		if _, err := p.Read(watch(sink)); err != nil {
			return err
		}
		if len(c.series) > 0 {
			break
		}
	}
	uses := map[*record.Process]communicator.FirstUses{}
	for _, s := range c.series {
		slices.SortFunc(s.list, func(a, b collective) int { return cmp.Compare(a.end, b.end) })
		if uses[s.process] == nil {
			uses[s.process] = communicator.FirstUses{}
		}
		uses[s.process].Note(s.communicator, s.list[0].end)
	}
	for _, s := range c.series {
		s.communicator = uses[s.process].Shared()[s.communicator]
	}
	return nil
}

// refine aligns c with anchor, which is aligned already, on the communicator
// that gives the least error. It reports whether they share one.
func (c *clock) refine(anchor *clock) bool {
	span := record.Window{Start: math.MaxInt64, End: math.MinInt64}
	for _, p := range c.parts {
		span.Start, span.End = min(span.Start, p.Info.Start+c.shift), max(span.End, p.Info.End+c.shift)
	}
	found := false
	for _, own := range c.series {
		i := slices.IndexFunc(anchor.series, func(s *series) bool { return s.communicator == own.communicator })
		// One rank twice is two runs, whose collectives only look alike.
		if i < 0 || own.process.Rank != record.NoRank && own.process.Rank == anchor.series[i].process.Rank {
			continue
		}
		within := span
		if span.Start >= span.End || span.Start == c.shift { // the trace does not say
			within = record.Window{Start: own.list[0].start, End: own.list[len(own.list)-1].end}
		}
		if f, ok := match(anchor.series[i].list, own.list, within); ok && (!found || f.err < c.fit.err) {
			c.fit, found = f, true
		}
	}
	if !found {
		return false
	}
	c.method = Collectives
	c.fit.err += anchor.fit.err
	for _, s := range c.series {
		for i := range s.list {
			k := &s.list[i]
			k.start, k.end = k.start-c.fit.ahead(k.start), k.end-c.fit.ahead(k.end)
		}
	}
	return true
}
