package rocmtest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotrace/importer"
	"gotrace/record"
)

// patience is how long a run may take before it counts as hung.
const patience = 3 * time.Minute

// A Job says how to run a program. The zero Job records on one software GPU.
type Job struct {
	Flags  []string // of record
	Env    []string
	Stdin  string
	Output string // the trace's name; "trace.pftrace" by default
	// Untraced runs the program on the software GPU with no gotrace at all.
	Untraced bool
	// NoGPU leaves the software GPU out.
	NoGPU bool
	// Status is the exit status that Run expects, as a shell gives it; AnyStatus for any.
	Status int
}

// AnyStatus is a Job's Status when the test checks it.
const AnyStatus = -1

// A Run is a job in a folder of its own.
type Run struct {
	Cmd            *exec.Cmd
	Dir, TracePath string
	// These are set by Wait.
	Stdout, Stderr string
	Status         int

	t              testing.TB
	stdout, stderr bytes.Buffer
}

// Prepare returns a run whose Cmd the caller may change, and then starts.
func (j Job) Prepare(t testing.TB, command ...string) *Run {
	t.Helper()
	r := &Run{t: t, Dir: t.TempDir()}
	env := []string{"VGPU_TRUTH=" + r.truthPath()}
	if !j.Untraced {
		if j.Output == "" {
			j.Output = "trace.pftrace"
		}
		r.TracePath = filepath.Join(r.Dir, j.Output)
		recording := []string{Gotrace(t), "record", "-o", r.Dir + "/" + j.Output}
		if !j.NoGPU {
			recording = append(recording, "--vgpu")
		}
		command = slices.Concat(recording, j.Flags, []string{"--"}, command)
	} else if !j.NoGPU {
		env = append(env, "LD_PRELOAD="+SoftwareGPU())
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	if Long() {
		ctx = t.Context()
	}
	t.Cleanup(cancel)
	r.Cmd = exec.CommandContext(ctx, command[0], command[1:]...)
	r.Cmd.Dir, r.Cmd.Env, r.Cmd.WaitDelay = r.Dir, slices.Concat(os.Environ(), env, j.Env), 5*time.Second
	r.Cmd.Stdin, r.Cmd.Stdout, r.Cmd.Stderr = strings.NewReader(j.Stdin), &r.stdout, &r.stderr
	return r
}

// Run runs a program to its end, and checks its exit status.
func (j Job) Run(t testing.TB, command ...string) *Run {
	t.Helper()
	r := j.Prepare(t, command...)
	if err := r.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if r.Wait(); j.Status != AnyStatus && r.Status != j.Status {
		t.Fatalf("%v: exit status %d, want %d\n%s%s", command, r.Status, j.Status, r.Stdout, r.Stderr)
	}
	return r
}

// Wait waits for a run that was started.
func (r *Run) Wait() {
	r.t.Helper()
	var exit *exec.ExitError
	if err := r.Cmd.Wait(); err != nil && !errors.As(err, &exit) && !errors.Is(err, exec.ErrWaitDelay) {
		r.t.Fatal(err)
	}
	r.Stdout, r.Stderr, r.Status = r.stdout.String(), r.stderr.String(), r.Cmd.ProcessState.ExitCode()
	if status := r.Cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		r.Status = 128 + int(status.Signal())
	}
	if strings.Contains(r.Stderr, "WARNING: DATA RACE") {
		r.t.Error(r.Stderr)
	}
}

// Trace reads what the run recorded.
func (r *Run) Trace() *Trace {
	r.t.Helper()
	return ReadTrace(r.t, r.TracePath)
}

// A Trace is a file's description and its events, in order of their start.
type Trace struct {
	*record.Run
	Events []*record.Event
}

// ReadTrace reads a whole file.
func ReadTrace(t testing.TB, path string) *Trace {
	t.Helper()
	var trace Trace
	var err error
	trace.Run, err = importer.ReadFile(path, record.SinkFunc(func(e *record.Event) error {
		trace.Events = append(trace.Events, new(e.Clone()))
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	slices.SortStableFunc(trace.Events, func(a, b *record.Event) int { return int(a.Start - b.Start) })
	return &trace
}

// Of returns the events of a category: all, or those whose name starts with one of the prefixes.
func (t *Trace) Of(category record.Category, prefixes ...string) (events []*record.Event) {
	for _, e := range t.Events {
		named := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(e.Name, prefix) })
		if e.Category == category && (named || len(prefixes) == 0) {
			events = append(events, e)
		}
	}
	return events
}

// Causes returns the calls that caused GPU work, by the id that they share with it.
func (t *Trace) Causes() map[record.CorrelationID]*record.Event {
	calls := map[record.CorrelationID]*record.Event{}
	for _, e := range t.Events {
		if e.Category.IsCall() && e.Correlation != 0 {
			calls[e.Correlation] = e
		}
	}
	return calls
}
