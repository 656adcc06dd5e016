// Package layout decides how a trace is drawn, for every exporter alike: which
// row a track is on, what the row is called, and on which of its lanes a span
// goes so that no two overlap.
package layout

import "gotrace/record"

const (
	// maxLanes bounds the search for a free lane. Beyond it, old lanes are
	// given up for new ones.
	maxLanes = 128
	// MaxDepth is how deep spans nest on a lane. Some Perfetto releases drop
	// slices from depth 255.
	MaxDepth = 250
)

// Lanes places spans, in the order they come, on numbered lanes. On one lane,
// spans come by start, the longer first, and either follow each other or, if
// Nest is set, nest. The zero value is ready to use.
type Lanes struct {
	Nest  bool
	lanes []lane
	made  int
}

type lane struct {
	number int
	start  record.Time   // of the latest span
	ends   []record.Time // of the latest span and those around it, outermost first
}

// Place returns the lane for a span, and a slot: a small number which no other
// lane in use has, for keeping state beside it.
func (l *Lanes) Place(start, end record.Time) (number, slot int) {
	for i := range l.lanes {
		if l.lanes[i].take(start, end, l.Nest) {
			return l.lanes[i].number, i
		}
	}
	fresh := lane{number: l.made, start: start, ends: []record.Time{end}}
	l.made++
	if slot = len(l.lanes); slot < maxLanes {
		l.lanes = append(l.lanes, fresh)
	} else {
		slot = 1 + fresh.number%(maxLanes-1) // the first lane stays
		l.lanes[slot] = fresh
	}
	return fresh.number, slot
}

func (l *lane) take(start, end record.Time, nest bool) bool {
	if start < l.start {
		return false
	}
	depth := len(l.ends)
	for depth > 0 && l.ends[depth-1] <= start {
		depth--
	}
	if depth > 0 && (!nest || end > l.ends[depth-1] || depth >= MaxDepth) {
		return false
	}
	l.start, l.ends = start, append(l.ends[:depth], end)
	return true
}
