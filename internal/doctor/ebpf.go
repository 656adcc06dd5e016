//go:build linux && amd64

package doctor

import (
	"errors"
	"time"

	"gotrace/internal/bpf"
	"gotrace/internal/report"
	"gotrace/tracer/attach"
	"gotrace/tracer/host"
)

// checkEBPF loads each set of probes for a moment. None sees another process.
func checkEBPF() []report.Check {
	try := func(s subject, err error, format string, args ...any) report.Check {
		if missing, ok := errors.AsType[*bpf.Unavailable](err); ok {
			return s.is(report.Absent, missing.Cause, missing.Remedy)
		} else if err != nil {
			return s.is(report.Warn, err.Error(), "")
		}
		return s.ok(format, args...)
	}
	cost, err := attach.Check()
	checks := []report.Check{
		try("--trace +sched", host.Check(true, false), "the scheduler's tracepoints can be used"),
		try("--trace +stacks", host.Check(false, true), "a sample every %v of CPU time", host.SamplePeriod.Round(time.Millisecond)),
		try("attach", err, "adds about %v to a call", cost.Usual.Round(100*time.Nanosecond)),
	}
	if c := checks[0]; c.Verdict != report.OK && c.Finding == checks[1].Finding && c.Finding == checks[2].Finding {
		c.Subject = "--trace +sched, +stacks and attach"
		return []report.Check{c}
	}
	return checks
}
