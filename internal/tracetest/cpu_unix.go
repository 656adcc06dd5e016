//go:build unix

package tracetest

import (
	"syscall"
	"time"
)

// CPUTime returns the processor time that this process has used, which unlike
// wall time counts background goroutines and not the machine's other work.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
