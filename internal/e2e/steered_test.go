//go:build linux && amd64

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gotrace/analysis/summary"
	"gotrace/importer"
	"gotrace/internal/control"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// aYear, in nanoseconds, is the length of a kernel that never completes.
const aYear = "31536000000000000"

func steeredProgram(t testing.TB, r rocmtest.Runtime) string {
	return r.Build(t, "testdata/steered.hip")
}

// A steered is a recording of testdata/steered.hip, which is given commands as it runs.
type steered struct {
	*rocmtest.Run
	t       testing.TB
	name    string // for ctl
	pid     int    // the program's
	input   io.WriteCloser
	answers *bufio.Scanner
}

var steeredCount atomic.Int64

// steer starts the program, in a process group of its own, after any launcher's words.
func steer(t testing.TB, r rocmtest.Runtime, job rocmtest.Job, launcher ...string) *steered {
	t.Helper()
	s := &steered{t: t, name: fmt.Sprint("test-", os.Getpid(), "-", steeredCount.Add(1))}
	job.Flags = append([]string{"--name", s.name}, job.Flags...)
	job.Env = append(job.Env, "VGPU_TRUTH=")
	s.Run = job.Prepare(t, append(launcher, steeredProgram(t, r))...)
	output, theirs, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	s.Cmd.Stdin, s.Cmd.Stdout, s.Cmd.SysProcAttr = nil, theirs, &syscall.SysProcAttr{Setpgid: true}
	s.Cmd.Cancel = func() error { return syscall.Kill(-s.Cmd.Process.Pid, syscall.SIGKILL) }
	input, ours, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	s.Cmd.Stdin, s.input, s.answers = input, ours, bufio.NewScanner(output)
	t.Cleanup(func() { ours.Close(); output.Close() })
	if err := s.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s.pid = int(s.do("pid"))
	return s
}

// tell sends a command without waiting for it.
func (s *steered) tell(command string) {
	s.t.Helper()
	if _, err := fmt.Fprintln(s.input, command); err != nil {
		s.t.Fatal(err)
	}
}

// do sends commands in turn, and returns the last answer.
func (s *steered) do(commands ...string) (answer int64) {
	s.t.Helper()
	for _, command := range commands {
		s.tell(command)
		s.answers.Scan()
		if _, err := fmt.Sscanf(s.answers.Text(), "ok %d", &answer); err != nil {
			s.Wait()
			s.t.Fatalf("%q was answered by %q; status %d\n%s", command, s.answers.Text(), s.Status, s.Stderr)
		}
	}
	return answer
}

// ends waits for the recording's end, and checks its status.
func (s *steered) ends(status int) {
	s.t.Helper()
	if s.Wait(); s.Status != status {
		s.t.Fatalf("exit status %d, want %d\n%s", s.Status, status, s.Stderr)
	}
}

// quit lets the program end, and returns its trace.
func (s *steered) quit() *rocmtest.Trace {
	s.t.Helper()
	s.input.Close()
	s.ends(0)
	return s.Trace()
}

func (s *steered) signal(pid int, sig syscall.Signal) {
	s.t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		s.t.Fatal(err)
	}
}

// ctlText runs "gotrace ctl" in the recording's folder.
func (s *steered) ctlText(args ...string) (string, error) {
	cmd := exec.Command(rocmtest.Gotrace(s.t), append([]string{"ctl", s.name}, args...)...)
	cmd.Dir = s.Dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *steered) ctl(args ...string) (reply control.Reply) {
	s.t.Helper()
	out, err := s.ctlText(append(args, "--json")...)
	if err != nil || json.Unmarshal([]byte(out), &reply) != nil {
		s.t.Fatalf("ctl %v: %v\n%s", args, err, out)
	}
	return reply
}

// awaitKernels waits until the program's one busy queue has finished that many.
func (s *steered) awaitKernels(last int) {
	s.t.Helper()
	pollUntil(s.t, "the GPU reaches its stuck kernel", func() bool {
		queues := s.ctl("status").Queues
		return len(queues) == 1 && queues[0].FirstUnfinished != nil && queues[0].FirstUnfinished.Grid == fmt.Sprint(last+1, ",1,1")
	})
}

func pollUntil(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func summaryOfFile(t testing.TB, path string) *summary.Result {
	t.Helper()
	s := summary.New()
	run, err := importer.ReadFile(path, s)
	if err != nil {
		t.Fatal(err)
	}
	return s.Result(run)
}

// launchNumbers returns which of the program's launches a trace has.
func launchNumbers(trace *rocmtest.Trace) (numbers []int) {
	for _, e := range trace.Of(record.Kernel, "spin") {
		x, _, _ := e.Arg(record.ArgGrid).Dim3()
		numbers = append(numbers, int(x))
	}
	return numbers
}

func markerNames(trace *rocmtest.Trace) string {
	var names []string
	for _, e := range trace.Of(record.Marker) {
		names = append(names, e.Name)
	}
	return strings.Join(names, " ")
}

func mustSay(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// A footprint is what a process holds.
type footprint struct{ residentKB, peakKB, descriptors, mappings int }

func footprintOf(t testing.TB, pid int) footprint {
	t.Helper()
	status, err1 := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	maps, err2 := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	files, err3 := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err1 != nil || err2 != nil || err3 != nil {
		t.Fatal(err1, err2, err3)
	}
	field := func(name string) int {
		_, rest, _ := strings.Cut(string(status), name)
		n, _ := strconv.Atoi(strings.Fields(rest)[0])
		return n
	}
	return footprint{field("VmRSS:"), field("VmHWM:"), len(files), strings.Count(string(maps), "\n")}
}

// shortOrLong picks a test's size.
func shortOrLong[T any](short, long T) T {
	if rocmtest.Long() {
		return long
	}
	return short
}
