// Package clock puts the CPU's and the GPUs' tick counts on CLOCK_BOOTTIME.
package clock

import (
	"slices"
	"sort"

	"gotrace/record"
)

const (
	// rateSpan is how far back a rate is measured: long enough to drown the
	// error of one reading, short enough to follow a clock that wanders.
	rateSpan = 4_000_000_000
	maxKnots = 1 << 12
)

// A knot starts a straight stretch of a Map.
type knot struct {
	ticks uint64
	time  record.Time
	rate  float64 // nanoseconds per tick
}

func (k *knot) at(ticks uint64) record.Time {
	return k.time + record.Time(float64(int64(ticks-k.ticks))*k.rate)
}

// A Map converts one counter's ticks, by interpolating between readings of
// both clocks. The zero value has none yet.
type Map struct {
	knots []knot
	span  uint64 // the ticks over which the last knot's rate was measured
}

// Add notes that the counter read ticks at that time. A reading that is not
// later than the last on both clocks is ignored.
func (m *Map) Add(ticks uint64, time record.Time) {
	next := knot{ticks: ticks, time: time}
	if n := len(m.knots); n > 0 {
		last := &m.knots[n-1]
		if ticks <= last.ticks || time <= last.time {
			return
		}
		last.rate = float64(time-last.time) / float64(ticks-last.ticks)
		base := last
		for i := n - 1; i >= 0 && time-m.knots[i].time <= rateSpan; i-- {
			base = &m.knots[i]
		}
		m.span = ticks - base.ticks
		next.rate = float64(time-base.time) / float64(m.span)
	}
	if len(m.knots) == maxKnots {
		m.thin()
	}
	m.knots = append(m.knots, next)
}

// thin drops every other knot of the older half.
func (m *Map) thin() {
	for i := 0; i < maxKnots/4; i++ {
		k, next := m.knots[2*i], m.knots[2*i+2]
		k.rate = float64(next.time-k.time) / float64(next.ticks-k.ticks)
		m.knots[i] = k
	}
	m.knots = slices.Delete(m.knots, maxKnots/4, maxKnots/2)
}

// Usable reports whether there are readings enough to convert anything.
func (m *Map) Usable() bool { return len(m.knots) >= 2 }

// Covers reports whether ticks is near enough to the readings for its
// conversion to be about as exact as they are.
func (m *Map) Covers(ticks uint64) bool {
	return m.Usable() && ticks <= m.knots[len(m.knots)-1].ticks+4*m.span
}

// Time converts ticks. The Map must be Usable.
func (m *Map) Time(ticks uint64) record.Time {
	for i := len(m.knots) - 1; i >= max(len(m.knots)-4, 0); i-- { // where nearly all fall
		if k := &m.knots[i]; ticks >= k.ticks {
			return k.at(ticks)
		}
	}
	i := sort.Search(len(m.knots), func(i int) bool { return m.knots[i].ticks > ticks })
	return m.knots[max(i-1, 0)].at(ticks)
}
