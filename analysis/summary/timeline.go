package summary

import (
	"math"

	"gotrace/record"
)

// Busy time and peak memory need their events in order. Each keeps a window
// of recent ones; when that fills, it is sorted and the older half is folded
// into totals. Both are exact unless an event comes half a window late.
const (
	maxWindow = 1 << 17
	minWindow = 1 << 12
	// windowBudget is shared out, so that many ranks get smaller windows.
	windowBudget = 1 << 20
)

// A point is a span of GPU work and its class, or a change in memory.
type point struct {
	at    record.Time
	value int64 // the end of the span, or bytes
	class class
}

// A sorter sorts windows, and decides their size.
type sorter struct {
	windows int
	spare   []point
}

func (s *sorter) newWindow() int {
	s.windows++
	return min(max(windowBudget/s.windows, minWindow), maxWindow)
}

// sort is a stable natural merge sort. Events come in long ordered runs, one
// for each track, on which it needs few passes and beats slices.SortFunc.
func (s *sorter) sort(points []point) {
	runEnd := func(p []point, i int) int {
		for i++; i < len(p) && p[i-1].at <= p[i].at; i++ {
		}
		return min(i, len(p))
	}
	if runEnd(points, 0) == len(points) {
		return
	}
	if cap(s.spare) < len(points) {
		s.spare = make([]point, len(points))
	}
	from, to := points, s.spare[:len(points)]
	for merges := 2; merges > 1; from, to = to, from {
		merges = 0
		for out := 0; out < len(from); merges++ {
			left, middle := out, runEnd(from, out)
			right, end := middle, runEnd(from, middle)
			for ; out < end; out++ {
				if right == end || left < middle && from[left].at <= from[right].at {
					to[out] = from[left]
					left++
				} else {
					to[out] = from[right]
					right++
				}
			}
		}
	}
	copy(points, from)
}

// A class is a kind of GPU work. Where classes overlap, the lowest counts.
type class uint8

const (
	compute class = iota
	collective
	transfer
	classes
)

// coverage measures, for each class, the time covered by it or a lower one.
type coverage struct {
	ns      [classes]int64
	reached [classes]record.Time
}

func (c *coverage) add(p point) {
	end := record.Time(p.value)
	for k := p.class; k < classes; k++ {
		if end > c.reached[k] {
			c.ns[k] += int64(end - max(p.at, c.reached[k]))
			c.reached[k] = end
		}
	}
}

// busy measures the union of one GPU's work.
type busy struct {
	window      []point
	limit       int
	folded      coverage
	horizon     record.Time // what started before this has been folded
	first, last record.Time
	late        bool
}

func newBusy(s *sorter) busy {
	const never = math.MinInt64
	return busy{
		limit: s.newWindow(), horizon: never, first: math.MaxInt64, last: never,
		folded: coverage{reached: [classes]record.Time{never, never, never}},
	}
}

func (b *busy) add(s *sorter, start, end record.Time, k class) {
	end = max(start, end)
	b.first, b.last = min(b.first, start), max(b.last, end)
	if start < b.horizon { // assume that the late part overlapped nothing
		b.late = true
		for c := k; c < classes; c++ {
			b.folded.ns[c] += int64(min(end, b.horizon) - start)
		}
		if start = b.horizon; end <= start {
			return
		}
	}
	if b.window = append(b.window, point{start, int64(end), k}); len(b.window) < b.limit {
		return
	}
	s.sort(b.window)
	half := len(b.window) / 2
	for _, p := range b.window[:half] {
		b.folded.add(p)
	}
	b.horizon = b.window[half-1].at
	b.window = append(b.window[:0], b.window[half:]...)
}

func (b *busy) describe(s *sorter, g *GPU) {
	s.sort(b.window)
	all := b.folded
	for _, p := range b.window {
		all.add(p)
	}
	g.SpanNS, g.UpperBound = int64(b.last-b.first), b.late
	for k := range all.ns {
		all.ns[k] = min(all.ns[k], g.SpanNS)
	}
	g.BusyNS, g.ComputeNS = all.ns[transfer], all.ns[compute]
	g.CollectiveNS, g.CopyNS = all.ns[collective]-all.ns[compute], all.ns[transfer]-all.ns[collective]
}

// level follows the bytes in use.
type level struct{ now, peak int64 }

// add never goes below zero: what is freed may predate the trace.
func (l *level) add(bytes int64) {
	l.now = max(l.now+bytes, 0)
	l.peak = max(l.peak, l.now)
}

// usage measures the memory in use on one device.
type usage struct {
	window             []point
	limit              int
	folded             level
	allocations, bytes int64
}

func (u *usage) add(s *sorter, at record.Time, bytes int64) {
	if u.window = append(u.window, point{at: at, value: bytes}); len(u.window) < u.limit {
		return
	}
	s.sort(u.window)
	half := len(u.window) / 2
	for _, p := range u.window[:half] {
		u.folded.add(p.value)
	}
	u.window = append(u.window[:0], u.window[half:]...)
}

func (u *usage) describe(s *sorter, m *Memory) {
	s.sort(u.window)
	all := u.folded
	for _, p := range u.window {
		all.add(p.value)
	}
	m.Allocations, m.AllocatedBytes, m.PeakBytes, m.UnfreedBytes = u.allocations, u.bytes, all.peak, all.now
}
