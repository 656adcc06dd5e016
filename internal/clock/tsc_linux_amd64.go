package clock

import (
	"math"
	"os"
	"strings"

	"gotrace/record"
)

// Ticks reads the CPU's time-stamp counter, after all earlier instructions and
// before all later ones.
func Ticks() uint64

// TSCIsReliable reports whether the kernel itself keeps time by the counter,
// which it does only if that runs evenly and alike on all cores.
func TSCIsReliable() bool {
	source, err := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	return err == nil && strings.TrimSpace(string(source)) == "tsc"
}

// A TSC converts time-stamp counter ticks. Ticks up to the last Sync always
// give the same time, so that spans converted at different moments still nest.
type TSC struct {
	Map
	synced uint64
}

// NewTSC takes the first reading. Sync must be called before Time.
func NewTSC() *TSC {
	c := &TSC{}
	c.Add(readBoth())
	return c
}

// Sync compares the clocks, and returns the ticks at which it did.
func (c *TSC) Sync() uint64 {
	const tolerance = 100 // nanoseconds; a reading is good to a third of that
	ticks, now := readBoth()
	if !c.Usable() || c.Time(ticks).Sub(now).Abs() > tolerance {
		if c.Usable() {
			c.Add(c.synced, c.Time(c.synced))
		}
		c.Add(ticks, now)
	}
	c.synced = ticks
	return ticks
}

// readBoth reads both clocks a few times, and keeps the tightest pair.
func readBoth() (ticks uint64, now record.Time) {
	best := uint64(math.MaxUint64)
	for range 4 {
		before := Ticks()
		t := Now()
		if width := Ticks() - before; width < best {
			best, ticks, now = width, before+width/2, t
		}
	}
	return ticks, now
}

func readTwice(times int)

// FloorNS measures what two reads of the counter cost: the least that timing a
// call can.
func FloorNS() float64 {
	const times = 500
	best := record.Time(math.MaxInt64)
	for range 4 {
		start := Now()
		readTwice(times)
		best = min(best, Now()-start)
	}
	return float64(best) / times
}
