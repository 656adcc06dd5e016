package pftrace

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// A sequence is the state that a run of packets shares.
type sequence struct {
	id                          uint32
	categories, names, argNames table[string]
	values                      table[record.Value]
	held                        int

	defaultClock uint32
	defaultTrack uint64
	clocks       []clock

	// In gotrace's files only.
	track *record.Track
	kinds table[record.Category]
}

// A clock is one of a sequence's own.
type clock struct {
	id          uint32
	incremental bool
	unit        int64
	now         int64 // of an incremental clock, in nanoseconds
	offset      int64 // added to give the trace's time
}

// A table maps interned ids to values. Ids are nearly always small and dense.
type table[T any] struct {
	dense  []T
	sparse map[uint64]T
}

func (t *table[T]) get(id uint64) T {
	if id < uint64(len(t.dense)) {
		return t.dense[id]
	}
	return t.sparse[id]
}

// set returns how many entries the table grew by.
func (t *table[T]) set(id uint64, v T) int {
	before := len(t.dense)
	if id < uint64(before) || id < 2*uint64(before)+32 && t.sparse == nil {
		t.dense = append(t.dense, make([]T, max(int(id)+1-before, 0))...)
		t.dense[id] = v
		return len(t.dense) - before
	}
	if t.sparse == nil {
		t.sparse = map[uint64]T{}
	}
	t.sparse[id] = v
	return 1
}

// sequence returns p's sequence, brought up to date with what p says of it.
func (d *reader) sequence(p *packet) (*sequence, error) {
	s := d.latest
	if s == nil || s.id != p.sequence {
		if s = d.sequences[p.sequence]; s == nil {
			s = &sequence{id: p.sequence}
			d.sequences[p.sequence] = s
			d.held += 8 * entryCost
		}
		d.latest = s
	}
	if p.cleared {
		d.held -= s.held
		*s = sequence{id: s.id, clocks: s.clocks}
	}
	if p.defaults != nil {
		var m pb.TracePacketDefaults
		if proto.Unmarshal(p.defaults, &m) != nil {
			return nil, errMalformed
		}
		s.defaultClock, s.defaultTrack = m.GetTimestampClockId(), m.GetTrackEventDefaults().GetTrackUuid()
	}
	if p.clocks != nil {
		if err := d.snapshot(s, p.clocks); err != nil {
			return nil, err
		}
	}
	if p.interned != nil {
		return s, d.intern(s, p.interned)
	}
	return s, nil
}

func (d *reader) intern(s *sequence, data []byte) error {
	f := fields{rest: data}
	for f.next() {
		if f.number > pb.InternedArgNames && f.number != pb.InternedStrings {
			continue
		}
		var id uint64
		var raw []byte
		entry := fields{rest: f.bytes}
		for entry.next() {
			switch entry.number {
			case pb.TextID:
				id = entry.value
			case pb.TextShown, pb.TextExact:
				raw = entry.bytes
			}
		}
		if entry.bad {
			return errMalformed
		}
		text, added := string(raw), 0
		switch f.number {
		case pb.InternedCategories:
			added = s.categories.set(id, text) + s.kinds.set(id, record.ParseCategory(text))
		case pb.InternedNames:
			added = s.names.set(id, text)
		case pb.InternedArgNames:
			added = s.argNames.set(id, text)
		case pb.InternedStrings:
			value := record.String(text)
			if d.own != nil && id%2 == 1 {
				value = parseDim3(text)
			}
			added = s.values.set(id, value)
		}
		cost := added*entryCost + len(text)
		s.held += cost
		if d.held += cost; d.held > maxHeld {
			break // the caller refuses the trace
		}
	}
	return f.err()
}

func parseDim3(text string) record.Value {
	var dims [3]uint32
	for i := range dims {
		var part string
		part, text, _ = strings.Cut(text, ",")
		n, _ := strconv.ParseUint(part, 10, 32)
		dims[i] = uint32(n)
	}
	return record.Dim3(dims[0], dims[1], dims[2])
}

// snapshot learns how clocks relate to the trace's, which is CLOCK_BOOTTIME.
func (d *reader) snapshot(s *sequence, data []byte) error {
	var m pb.ClockSnapshot
	if proto.Unmarshal(data, &m) != nil {
		return errMalformed
	}
	unit := func(c *pb.Clock) int64 { return max(int64(c.GetUnitMultiplierNs()), 1) }
	var now int64
	known := false
	for _, c := range m.Clocks {
		if offset, ok := d.clockOffset(c.GetClockId()); ok && (!known || c.GetClockId() == pb.ClockBoottime) {
			now, known = int64(c.GetTimestamp())*unit(c)+offset, true
		}
	}
	for _, c := range m.Clocks {
		id, reading := c.GetClockId(), int64(c.GetTimestamp())*unit(c)
		if !known {
			now, known = reading, true
		}
		if id >= pb.ClockSequence && id < 2*pb.ClockSequence {
			own := s.clock(id)
			if own == nil {
				s.clocks = append(s.clocks, clock{})
				own = &s.clocks[len(s.clocks)-1]
				d.held += entryCost
			}
			*own = clock{id: id, incremental: c.GetIsIncremental(), unit: unit(c), now: reading, offset: now - reading}
		} else if _, ok := d.clockOffset(id); !ok && d.alien != nil {
			d.alien.offsets[id] = now - reading
			d.held += entryCost
		}
	}
	return nil
}

func (d *reader) clockOffset(id uint32) (offset int64, known bool) {
	if id == pb.ClockBoottime || d.alien == nil {
		return 0, id == pb.ClockBoottime
	}
	offset, known = d.alien.offsets[id]
	return offset, known
}

func (s *sequence) clock(id uint32) *clock {
	for i := range s.clocks {
		if s.clocks[i].id == id {
			return &s.clocks[i]
		}
	}
	return nil
}

// time returns p's timestamp on the trace's clock. Call it once for each
// packet, since it advances an incremental clock.
func (d *reader) time(s *sequence, p *packet) record.Time {
	id := p.clock
	if id == 0 {
		id = s.defaultClock
	}
	c := s.clock(id)
	if c == nil {
		offset, _ := d.clockOffset(id)
		return record.Time(int64(p.timestamp) + offset)
	}
	t := int64(p.timestamp) * c.unit
	if c.incremental {
		c.now += t
		t = c.now
	}
	return record.Time(t + c.offset)
}
