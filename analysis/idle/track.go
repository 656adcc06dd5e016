package idle

import (
	"cmp"
	"slices"
	"sort"

	"gotrace/record"
)

// A span is a call, a range or GPU work. It holds no pointer, so that the
// garbage collector passes over millions of them.
type span struct {
	start, end record.Time
	id         record.CorrelationID
	name       int32 // an index into Analysis.names
}

func (s span) length() int64 { return int64(s.end - s.start) }

func byStart(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) }

// A layer is spans in order that do not overlap.
type layer []span

// flatten gives each moment to the span that began last: the innermost.
func flatten(spans []span) layer {
	slices.SortFunc(spans, byStart)
	overlap := false
	for i := 1; i < len(spans) && !overlap; i++ {
		overlap = spans[i].start < spans[i-1].end
	}
	if !overlap {
		return spans
	}
	var flat layer
	var open []span
	var now record.Time
	advance := func(to record.Time) {
		for len(open) > 0 {
			top := open[len(open)-1]
			if end := min(top.end, to); end > now {
				flat = append(flat, span{now, end, top.id, top.name})
				now = end
			}
			if top.end > to {
				break
			}
			open = open[:len(open)-1]
		}
		now = to
	}
	last := spans[0].end
	for _, s := range spans {
		advance(s.start)
		open, last = append(open, s), max(last, s.end)
	}
	advance(last)
	return flat
}

// from returns the spans that end after t.
func (l layer) from(t record.Time) layer {
	return l[sort.Search(len(l), func(i int) bool { return l[i].end > t }):]
}

// at returns the span that covers t.
func (l layer) at(t record.Time) (span, bool) {
	if rest := l.from(t); len(rest) > 0 && rest[0].start <= t {
		return rest[0], true
	}
	return span{}, false
}

// split cuts a stretch into the pieces that the layer covers and those that
// it does not.
func (l layer) split(from, to record.Time, covered func(piece span), bare func(from, to record.Time)) {
	for _, s := range l.from(from) {
		if s.start >= to || from >= to {
			break
		}
		if s.start > from {
			bare(from, s.start)
		}
		s.start, s.end = max(s.start, from), min(s.end, to)
		covered(s)
		from = s.end
	}
	if from < to {
		bare(from, to)
	}
}
