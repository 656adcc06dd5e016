package clock

import (
	"testing"
	"time"

	"gotrace/record"
)

func TestMapFollowsAWanderingClockForHoursInBoundedMemory(t *testing.T) {
	const step, readings = 250_000_000, 20_000
	var m Map
	ticks := []uint64{7e12}
	for i := range readings {
		m.Add(ticks[i], record.Time(i*step))
		ticks = append(ticks, ticks[i]+step/40+uint64(i/100)) // 25 MHz, and ever faster
	}
	m.Add(1, 1) // a reading out of order is ignored
	for i := readings - 1000; i < readings; i++ {
		want := record.Time(i*step + step/2)
		if off := m.Time((ticks[i] + ticks[i+1]) / 2).Sub(want).Abs(); off > 100*time.Nanosecond {
			t.Fatalf("after reading %d the time is off by %v", i, off)
		}
	}
	if len(m.knots) > maxKnots || !m.Covers(ticks[readings]) || m.Covers(2*ticks[readings]) {
		t.Errorf("%d knots, or the wrong reach", len(m.knots))
	}
}
