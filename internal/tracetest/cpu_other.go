//go:build !unix

package tracetest

import "time"

var started = time.Now()

// CPUTime returns wall time here, for want of getrusage.
func CPUTime() time.Duration { return time.Since(started) }
