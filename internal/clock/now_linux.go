package clock

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/record"
)

// Now reads CLOCK_BOOTTIME.
func Now() record.Time {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // fails only before Linux 2.6.39
	return record.Time(t.Nano())
}

// UnixOffset returns what turns a reading of Now into nanoseconds since 1970. It
// takes the quickest of a few tries, since a thread can lose its CPU between clocks.
func UnixOffset() (offset int64) {
	quickest := record.Time(math.MaxInt64)
	for range 4 {
		before, wall, after := Now(), time.Now().UnixNano(), Now()
		if after-before < quickest {
			quickest, offset = after-before, wall-int64(before+after)/2
		}
	}
	return offset
}
