package clock

import (
	"golang.org/x/sys/unix"

	"gotrace/record"
)

// Now reads CLOCK_BOOTTIME.
func Now() record.Time {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // fails only before Linux 2.6.39
	return record.Time(t.Nano())
}
