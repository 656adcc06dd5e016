//go:build linux

package correlate

import (
	"cmp"
	"maps"
	"slices"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
)

// markers is a process's state for the program's own marks and ranges.
type markers struct {
	crossing    map[uint64]*span // ranges that any thread may stop
	rangeTrack  *record.Track
	projections []projection // finished, and not yet written
}

func (m *markers) init() { m.crossing = map[uint64]*span{} }

type threadRanges struct {
	ranges []*span // pushed and not yet popped, outermost first
}

// A span is a range. It lives on until the GPU work launched inside it has ended.
type span struct {
	name    string
	start   record.Time
	depth   uint32
	parent  *span
	opened  int // how often the window had opened before the range could see it
	holders int
	extents []projection // of its GPU work, one for each stream
	path    string
}

// A projection is a range drawn over its GPU work on one stream.
type projection struct {
	name       string
	track      *record.Track
	start, end record.Time
	depth      uint32
}

func (t *threadRanges) innermost() *span {
	if len(t.ranges) == 0 {
		return nil
	}
	return t.ranges[len(t.ranges)-1]
}

func (s *span) hold() *span {
	if s != nil {
		s.holders++
	}
	return s
}

// fullName returns the names of the range and of those around it, outermost first.
func (s *span) fullName() string {
	const longest = 4096
	if s == nil {
		return ""
	}
	if s.path == "" {
		if s.path = s.name; s.parent != nil && s.depth < 64 && len(s.parent.fullName()) < longest {
			s.path = s.parent.fullName() + "/" + s.name
		}
	}
	return s.path
}

// cover extends the range's projection over GPU work.
func (s *span) cover(track *record.Track, start, end record.Time) {
	for i := range s.extents {
		if x := &s.extents[i]; x.track == track {
			x.start, x.end = min(x.start, start), max(x.end, end)
			return
		}
	}
	s.extents = append(s.extents, projection{s.name, track, start, end, s.depth})
}

func (p *Process) releaseSpan(s *span) {
	const batch = 1 << 14
	for ; s != nil; s = s.parent {
		if s.holders--; s.holders > 0 {
			break
		}
		p.projections = append(p.projections, s.extents...)
		for _, x := range s.extents {
			if s.parent != nil {
				s.parent.cover(x.track, x.start, x.end)
			}
		}
	}
	if len(p.projections) >= batch {
		p.writeProjections()
	}
}

// writeProjections writes them outermost first, which lets exporters nest them.
func (p *Process) writeProjections() {
	slices.SortFunc(p.projections, func(a, b projection) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(a.depth, b.depth))
	})
	for _, x := range p.projections {
		p.write(p.begin(record.Span, record.GPUMarker, x.name, x.track, x.start, x.end))
	}
	p.projections = p.projections[:0]
}

func (p *Process) markerText(r incoming, m *wire.Marker) string {
	text := p.texts.Intern(wire.Tail[wire.Marker](r.bytes, m.Length))
	if r.Flags&wire.FlagCut != 0 {
		text += api.Ellipsis
	}
	return text
}

func (p *Process) newSpan(r incoming, m *wire.Marker) *span {
	s := &span{name: p.markerText(r, m), start: r.at, opened: p.opened, holders: 1}
	if !r.paused() {
		s.opened = -1
	}
	return s
}

// rangeEvent returns a range as an event, or nil if no window saw any of it.
func (p *Process) rangeEvent(s *span, track *record.Track, end record.Time) *record.Event {
	if s.opened == p.opened && !p.open || !p.options.Layers["marker"] {
		return nil
	}
	return p.begin(record.Span, record.Marker, s.name, track, s.start, max(s.start, end))
}

func (p *Process) onMark(r incoming, m *wire.Marker) {
	p.tally.markers++
	if !r.paused() && p.options.Layers["marker"] {
		p.write(p.begin(record.Instant, record.Marker, p.markerText(r, m), r.thread.track, r.at, r.at))
	}
}

func (p *Process) onPush(r incoming, m *wire.Marker) {
	p.tally.markers++
	if !p.options.Layers["marker"] {
		return
	}
	t := r.thread
	p.releaseRanges(t, r.ID) // those whose pop was dropped
	s := p.newSpan(r, m)
	s.depth, s.parent = r.ID, t.innermost().hold()
	t.ranges = append(t.ranges, s)
}

func (p *Process) onPop(r incoming, _ *wire.Marker) {
	p.tally.markers++
	t := r.thread
	p.releaseRanges(t, r.ID+1)
	if s := t.innermost(); s != nil && s.depth == r.ID {
		if e := p.rangeEvent(s, t.track, r.at); e != nil {
			p.write(e)
		}
		p.releaseRanges(t, r.ID)
	}
}

// releaseRanges takes the ranges from that depth on off a thread's stack.
func (p *Process) releaseRanges(t *thread, depth uint32) {
	for s := t.innermost(); s != nil && s.depth >= depth; s = t.innermost() {
		t.ranges = t.ranges[:len(t.ranges)-1]
		p.releaseSpan(s)
	}
}

// abandonRanges lets the ranges that were never popped give their projections.
func (p *Process) abandonRanges() {
	for ring := range p.reader.Rings {
		p.releaseRanges(p.threadOf(ring), 0)
	}
}

func (p *Process) openRanges(t *thread, now record.Time, write func(*record.Event)) {
	for _, s := range slices.Backward(t.ranges) {
		if e := p.rangeEvent(s, t.track, now); e != nil {
			write(e)
		}
	}
}

func (p *Process) onRangeStart(r incoming, m *wire.Marker) {
	p.tally.markers++
	if p.rangeTrack == nil {
		p.rangeTrack = &record.Track{Kind: record.RangeTrack, Process: p.info, Name: "Ranges"}
	}
	p.crossing[m.Range] = p.newSpan(r, m)
}

func (p *Process) onRangeStop(r incoming, m *wire.Marker) {
	p.tally.markers++
	id := m.Range
	if s := p.crossing[id]; s != nil {
		delete(p.crossing, id)
		if e := p.rangeEvent(s, p.rangeTrack, r.at); e != nil {
			p.write(e)
		}
	}
}

func (p *Process) openProcessRanges(now record.Time, write func(*record.Event)) {
	byStart := func(a, b *span) int { return cmp.Compare(a.start, b.start) }
	for _, s := range slices.SortedFunc(maps.Values(p.crossing), byStart) {
		if e := p.rangeEvent(s, p.rangeTrack, now); e != nil {
			write(e)
		}
	}
}

func (p *Process) onNameThread(r incoming, m *wire.Marker) {
	track := *r.thread.track
	track.Name = p.markerText(r, m)
	r.thread.track = &track
}
