//go:build linux && amd64

package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"gotrace/analysis/summary"
	"gotrace/importer"
	"gotrace/internal/report"
	"gotrace/record"
)

// recordInto runs "gotrace record" on a command, and gives the trace to sink.
// The trace is not kept. setUp may change how the command is run.
func recordInto(sink record.Sink, softwareGPUs int, command []string, setUp func(*exec.Cmd)) (*record.Run, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "gotrace-doctor-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a writable folder", err)
	}
	defer os.RemoveAll(folder)
	trace := filepath.Join(folder, "trace.pftrace")
	cmd := exec.Command(self, "record", "-o", trace)
	if softwareGPUs > 0 {
		cmd.Args = append(cmd.Args, fmt.Sprint("--vgpu=", softwareGPUs))
	}
	cmd.Args = append(append(cmd.Args, "--"), command...)
	var messages tail
	cmd.Stderr = &messages
	setUp(cmd)
	status := cmd.Run()
	if _, err := os.Stat(trace); err != nil {
		return nil, fmt.Errorf("nothing was recorded (%w): %s", status, strings.TrimPrefix(strings.TrimSpace(string(messages)), "gotrace: "))
	}
	return importer.ReadFile(trace, sink)
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(b []byte) (int, error) {
	const kept = 2048
	*t = append(*t, b...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(b), nil
}

// Program records a command, and checks which of its layers reach the trace.
// The command's output is discarded.
func Program(command []string, softwareGPUs int) ([]report.Check, error) {
	s := summary.New()
	run, err := recordInto(s, softwareGPUs, command, func(cmd *exec.Cmd) { cmd.Stdin = os.Stdin })
	if err != nil {
		return nil, err
	}
	r := s.Result(run)
	counted := func(s subject, n int64, without report.Verdict) report.Check {
		if n == 0 {
			return s.is(without, "none", "")
		}
		return s.ok("%d", n)
	}
	var ranges int64
	for _, stat := range r.Ranges {
		ranges += stat.Count
	}
	return append(checkRun(run, "run it under 'gotrace record' to see its output"),
		counted("calls", r.Calls.Count, report.Warn), counted("kernels with times", r.Kernels.Count, report.Warn),
		counted("copies", r.Copies.Count, report.Absent), counted("ranges", ranges, report.Absent)), nil
}

// checkRun passes on what the recorder itself has to say of a run.
func checkRun(run *record.Run, ifFailed string) (checks []report.Check) {
	const exit, trace = subject("exit"), subject("trace")
	if run.Exit != nil && run.Exit.Status != 0 {
		checks = append(checks, exit.is(report.Fail, strings.TrimSpace("status "+strconv.Itoa(run.Exit.Status)+" "+run.Exit.Signal), ifFailed))
	}
	for _, l := range run.Libraries {
		checks = append(checks, subject(l.Name).ok("loaded %v", library(l.Path)))
	}
	for _, d := range run.Devices {
		checks = append(checks, subject(fmt.Sprint("GPU ", d.Index)).ok("%s (%s), %d compute units", d.Model, d.Arch, d.ComputeUnits))
	}
	if run.Simulated {
		checks = append(checks, subject("GPU times").is(report.Warn, "simulated by the software GPU", ""))
	}
	if run.Complete() {
		checks = append(checks, trace.ok("complete"))
	} else {
		checks = append(checks, trace.is(report.Fail, fmt.Sprintf("incomplete: %d of %d launches have a kernel, and %d events were dropped",
			run.Launched, run.Launches, run.TotalDropped()), strings.Join(run.Gaps, "; ")))
	}
	for _, note := range run.Notes {
		checks = append(checks, subject("note").is(report.Warn, note, ""))
	}
	return checks
}
