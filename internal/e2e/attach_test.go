//go:build linux && amd64

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gotrace/internal/api"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/internal/symbols"
	"gotrace/record"
	"gotrace/tracer/attach"
)

var canAttach = sync.OnceValue(func() error {
	_, err := attach.Check()
	return err
})

// A target is a running server.hip.
type target struct {
	*rocmtest.Run
	t       testing.TB
	pid     int
	orders  io.WriteCloser
	answers *bufio.Reader
}

func targetROCTx(t testing.TB, name string) string {
	return rocmtest.Compile(t, "cc", "testdata/host/roctx.c", name, "-shared", "-fPIC", "-fcf-protection", "-Wl,-soname,"+name)
}

func startTarget(t testing.TB, r rocmtest.Runtime, job rocmtest.Job, linkFlags ...string) *target {
	t.Helper()
	needsEBPF(t, canAttach)
	const source = "testdata/host/server.hip"
	roctx := targetROCTx(t, "libroctx64.so.4")
	if r == rocmtest.Debian13() {
		roctx = r.Library(t, "libroctx64.so.4") // the real one
	}
	s := &target{t: t, Run: job.Prepare(t, r.Build(t, source, append(linkFlags, roctx, "-Wl,-rpath,"+filepath.Dir(roctx))...), rocmtest.CodeObject(t, source))}
	s.Cmd.Stdin, s.Cmd.Stdout = nil, nil
	s.orders, _ = s.Cmd.StdinPipe()
	answers, _ := s.Cmd.StdoutPipe()
	if err := s.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s.answers = bufio.NewReader(answers)
	s.pid, _ = strconv.Atoi(s.answer())
	return s
}

func (s *target) answer() string {
	s.t.Helper()
	line, err := s.answers.ReadString('\n')
	if err != nil {
		s.Wait()
		s.t.Fatalf("the target ended with status %d: %s", s.Status, s.Stderr)
	}
	return strings.TrimSpace(line)
}

func (s *target) order(line string) string {
	s.t.Helper()
	fmt.Fprintln(s.orders, line)
	return s.answer()
}

// finish checks that the target still works, and ends well.
func (s *target) finish() {
	s.t.Helper()
	s.order("work")
	s.orders.Close()
	last := s.answer()
	if s.Wait(); last != "bye" || s.Status != 0 {
		s.t.Errorf("the target said %q and ended with status %d: %s", last, s.Status, s.Stderr)
	}
}

// code returns the instructions of the target's probed libraries, as they are in its memory.
func (s *target) code() (code []byte) {
	s.t.Helper()
	mappings, _ := symbols.ReadMappings(s.pid)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", s.pid))
	if err != nil {
		s.t.Fatal(err)
	}
	defer memory.Close()
	for _, m := range mappings {
		if m.Executable && (strings.Contains(m.Path, "libamdhip64") || strings.Contains(m.Path, "roctx")) {
			part := make([]byte, m.End-m.Start)
			if _, err := memory.ReadAt(part, int64(m.Start)); err != nil {
				s.t.Fatal(err)
			}
			code = append(code, part...)
		}
	}
	return code
}

// An attachment is a running "gotrace attach".
type attachment struct {
	t        testing.TB
	cmd      *exec.Cmd
	path     string
	messages *bufio.Reader
}

// attach returns once the probes are in place.
func (s *target) attach(flags ...string) *attachment {
	s.t.Helper()
	a := &attachment{t: s.t, path: filepath.Join(s.t.TempDir(), "attached.pftrace")}
	a.cmd = exec.CommandContext(s.t.Context(), rocmtest.Gotrace(s.t), append([]string{"attach", strconv.Itoa(s.pid), "-o", a.path}, flags...)...)
	messages, _ := a.cmd.StderrPipe()
	if err := a.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	a.messages = bufio.NewReader(messages)
	if line, _ := a.messages.ReadString('\n'); !strings.HasPrefix(line, "gotrace: attached to server") {
		s.t.Fatal(line)
	}
	return a
}

func (a *attachment) signal(sig syscall.Signal) {
	if err := a.cmd.Process.Signal(sig); err != nil {
		a.t.Fatal(err)
	}
}

func (a *attachment) end() {
	a.t.Helper()
	messages, _ := io.ReadAll(a.messages)
	if err := a.cmd.Wait(); err != nil {
		a.t.Fatalf("%v: %s", err, messages)
	}
}

func (a *attachment) wait() *rocmtest.Trace {
	a.t.Helper()
	a.end()
	return rocmtest.ReadTrace(a.t, a.path)
}

func (a *attachment) stop() *rocmtest.Trace {
	a.t.Helper()
	a.signal(syscall.SIGINT)
	return a.wait()
}

// firstStretch describes the calls and ranges between the first marks "begin" and "end".
func firstStretch(trace *rocmtest.Trace) (lines, kernels []string) {
	from, to := trace.Of(record.Marker, "begin")[0].Start, trace.Of(record.Marker, "end")[0].Start
	for _, e := range trace.Events {
		if e.Start < from || e.Start > to {
			continue
		}
		if name := e.Arg(attach.ArgKernel).String(); name != "" {
			kernels, e.Args = append(kernels, name), e.Args[:len(e.Args)-1]
		} else if e.Category == record.Kernel {
			kernels = append(kernels, e.Name)
		}
		if e.Category == record.HIP || e.Category == record.Marker {
			lines = append(lines, fmt.Sprint(e.Track.Process.PID, e.Track.ID, e.Kind, e.Flags, " ", e.Name, e.Args))
		}
	}
	return lines, kernels
}

// Both watch the same process at once, so even the pointers must agree.
func TestAttachSeesWhatRecordSees(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		s := startTarget(t, r, rocmtest.Job{})
		a := s.attach()
		s.order("work")
		attached := a.stop()
		s.finish()
		want, wantKernels := firstStretch(s.Trace())
		got, gotKernels := firstStretch(attached)
		if diff := cmp.Diff(want, got) + cmp.Diff(wantKernels, gotKernels); diff != "" || len(want) < 20 || len(wantKernels) != 3 {
			t.Errorf("-record +attach:\n%s", diff)
		}
		t.Logf("%d calls and ranges agree; kernels %q", len(got), gotKernels)
		notes := strings.Join(attached.Notes, "\n")
		if !attached.Complete() || !strings.Contains(notes, "no GPU times") || !strings.Contains(notes, "to each call") || attached.OverheadNS <= 0 {
			t.Errorf("the description is %+v", attached.Run)
		}
		if r == rocmtest.Newest {
			if n := perfettotest.Query(t, a.path, "select count(*) from slice where category != 'gotrace'")[0].Int(); n != int64(len(got)) {
				t.Errorf("Perfetto has %d slices, not %d", n, len(got))
			}
		}
	})
}

func TestAttachLeavesTheProgramUnharmed(t *testing.T) {
	t.Parallel()
	s := startTarget(t, rocmtest.Newest, rocmtest.Job{Untraced: true})
	before := s.code()
	s.order("busy")
	calls := 0
	for range 50 {
		calls += len(s.attach("--for", "10ms").wait().Of(record.HIP))
	}
	if calls == 0 || !bytes.Equal(s.code(), before) {
		t.Errorf("after 50 cycles with %d calls, the code is not as it was", calls)
	}

	a := s.attach()
	if bytes.Equal(s.code(), before) {
		t.Error("the probes do not show in the code, so this test cannot see them go")
	}
	s.order("fork")
	a.signal(syscall.SIGKILL)
	if a.cmd.Wait() == nil || !bytes.Equal(s.code(), before) {
		t.Error("the probes outlived a gotrace that was killed")
	}

	a = s.attach()
	s.order("fork")
	s.finish()
	if trace := a.wait(); !trace.Complete() || len(trace.Of(record.Marker, "end")) != 1 || len(trace.Of(record.Marker, "in the child")) != 0 {
		t.Errorf("the trace of a target that ended: %+v", trace.Run)
	}
}

func TestAttachToAStalledProgram(t *testing.T) {
	t.Parallel()
	s := startTarget(t, rocmtest.Oldest, rocmtest.Job{Untraced: true}, "-s")
	if idle := s.attach().stop(); !strings.Contains(strings.Join(idle.Notes, "\n"), "made no call") {
		t.Errorf("an empty trace has no reason: %q", idle.Notes)
	}
	a := s.attach()
	s.order("stall")
	time.Sleep(300 * time.Millisecond)
	trace := a.stop()
	s.answer() // the call returns through a probe that has gone
	s.finish()
	for _, events := range [][]*record.Event{trace.Of(record.HIP, "hipStreamSynchronize"), trace.Of(record.Marker, strings.Repeat("x", 4096)+api.Ellipsis)} {
		if len(events) != 1 || events[0].Flags != record.Unfinished {
			t.Errorf("want one unfinished event, got %v", events)
		}
	}
	launches := trace.Of(record.HIP, "hipLaunchKernel")
	if len(launches) != 1 || !strings.HasPrefix(launches[0].Arg(attach.ArgKernel).String(), "server+0x") ||
		!slices.ContainsFunc(trace.Notes, func(note string) bool { return strings.Contains(note, "stripped") }) {
		t.Errorf("a stripped program's launch: %v, %q", launches, trace.Notes)
	}
}

func TestAttachSaysWhatItMissed(t *testing.T) {
	t.Parallel()
	const calls = 170_000
	s := startTarget(t, rocmtest.Newest, rocmtest.Job{Untraced: true})
	late := targetROCTx(t, "librocprofiler-sdk-roctx.so.1")
	a := s.attach()
	probes := func() int { return bytes.Count(s.code(), []byte("\xf3\x0f\x1e\xfa\xcc")) } // each after an endbr64
	before := probes()
	s.order(late)
	pollUntil(t, "the late library has probes", func() bool { return probes() >= before+5 })
	time.Sleep(300 * time.Millisecond) // for the second link, which shares those breakpoints
	a.signal(syscall.SIGSTOP)
	s.order(strconv.Itoa(calls))
	a.signal(syscall.SIGCONT)
	s.order(late)
	trace := a.stop()
	s.finish()
	kept := len(trace.Of(record.HIP)) + len(trace.Of(record.Marker, "late"))
	if dropped := int(trace.TotalDropped()); dropped == 0 || kept+dropped != calls+1 {
		t.Errorf("%d calls were kept and %d dropped, of %d", kept, dropped, calls+1)
	}
	if len(trace.Gaps) != 1 || !strings.Contains(trace.Gaps[0], late+" was loaded while") {
		t.Errorf("gaps: %q", trace.Gaps)
	}
}

func TestAttachRefusals(t *testing.T) {
	t.Parallel()
	s := startTarget(t, rocmtest.Newest, rocmtest.Job{Untraced: true})
	defer s.finish()
	gone := exec.Command("true")
	if err := gone.Run(); err != nil {
		t.Fatal(err)
	}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", s.pid))
	threads = slices.DeleteFunc(threads, func(e os.DirEntry) bool { return e.Name() == strconv.Itoa(s.pid) })
	attaching, pid := []string{rocmtest.Gotrace(t), "attach"}, strconv.Itoa(s.pid)
	nobody, _ := ordinaryUser(t, "cap_bpf,cap_perfmon+ep")
	for want, command := range map[string][]string{
		"is not a process id":           append(attaching, "0"),
		"there is no such process":      append(attaching, strconv.Itoa(gone.Process.Pid)),
		"attach to its process, " + pid: append(attaching, threads[0].Name()),
		"has loaded neither HIP":        append(attaching, strconv.Itoa(os.Getpid())),
		"a time above zero":             append(attaching, pid, "--for", "0s"),
		"cannot write":                  append(attaching, pid, "-o", "absent/t.pftrace"),
		"as the user who owns it":       append(nobody, "attach", pid),
		"CAP_BPF and CAP_PERFMON":       slices.Concat([]string{"setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"}, attaching, []string{pid}),
	} {
		run := rocmtest.Job{Untraced: true, NoGPU: true, Status: 2}.Run(t, command...)
		if left, _ := os.ReadDir(run.Dir); !strings.Contains(run.Stderr, want) || len(left) > 0 {
			t.Errorf("want %q and no file, got %v and: %s", want, left, run.Stderr)
		}
	}
}
