//go:build linux && amd64

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func TestWindowsKeepNamesFromBeforeThem(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		s := steer(t, r, rocmtest.Job{Flags: []string{"--paused"}})
		s.do("push serve", "push layer0", "capture 3", "pop", "launch 2", "sync", "mark no")
		for range 2 {
			if !s.ctl("start").Recording {
				t.Error("start did not start")
			}
			s.do("launch 1", "replay", "sync", "mark yes")
			if s.ctl("stop").Recording {
				t.Error("stop did not stop")
			}
			s.do("launch 1", "replay", "sync", "mark no")
		}
		s.do("resume", "launch 1", "sync", "pause", "launch 1", "sync", "mark no", "pop")
		trace := s.quit()
		if got := launchNumbers(trace); !slices.Equal(got, []int{3, 5, 7}) || markerNames(trace) != "serve yes yes" ||
			len(trace.Windows) != 3 || !trace.Complete() {
			t.Errorf("kernels %v, markers %q, windows %v\n%s", got, markerNames(trace), trace.Windows, s.Stderr)
		}
		nodes := trace.Of(record.Kernel, "in_graph")
		if len(nodes) != 6 {
			t.Fatalf("%d kernels of the graph, want 6", len(nodes))
		}
		for i, e := range nodes {
			if e.Arg(record.ArgNode).Int() != int64(i%3) || e.Arg(record.ArgCapturedIn).String() != "serve/layer0" {
				t.Errorf("node %d: %v", i, e.Args)
			}
		}
	})
}

func TestTimedWindows(t *testing.T) {
	t.Parallel()
	const length = 300 * time.Millisecond
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--delay", "700ms", "--for", length.String()}})
	windows := func() []record.Window { return s.ctl("status").Run.Windows }
	s.do("count 1") // a thread that calls all the time
	awaitClosed := func(n int) {
		pollUntil(t, "the window has opened and closed", func() bool {
			return len(windows()) == n && !s.ctl("status").Recording
		})
	}
	awaitClosed(1)
	s.ctl("start") // for as long as --for says
	awaitClosed(2)
	s.ctl("start", "--for", "600ms")
	awaitClosed(3)
	s.tell("exit 0")
	s.ends(0)
	trace := s.Trace()

	if first := trace.Windows[0].Start.Sub(trace.Start); first < 700*time.Millisecond {
		t.Errorf("the first window opened after %v", first)
	}
	for i, want := range []time.Duration{length, length, 2 * length} {
		if got := trace.Windows[i].End.Sub(trace.Windows[i].Start); got < want {
			t.Errorf("window %d lasted %v, want %v", i, got, want)
		}
	}
	calls := trace.Of(record.HIP, "hipGetDevice")
	for _, e := range calls {
		const slack = record.Time(length / 2) // between reading the clock and turning the gate, on a busy machine
		if !slices.ContainsFunc(trace.Windows, func(w record.Window) bool { return w.Start-slack <= e.Start && e.Start <= w.End+slack }) {
			t.Fatalf("a call at %d is outside %v", e.Start, trace.Windows)
		}
	}
	if len(calls) == 0 {
		t.Error("no window has a call")
	}
}

func TestARecordingThatNeverStartsSaysSo(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{Flags: []string{"--paused"}, Stdin: "launch 3\nsync\n"}.Run(t, steeredProgram(t, rocmtest.Newest))
	mustSay(t, run.Stderr, "paused throughout")
	if trace := run.Trace(); len(trace.Events) > 0 {
		t.Errorf("%d events, the first %+v", len(trace.Events), trace.Events[0])
	}
}

func TestAHungProgramIsSteeredAndExplained(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		s := steer(t, r, rocmtest.Job{})
		s.do("push step", "launch 4 1000", "launch 1 "+aYear, "launch 2")
		for _, command := range []string{"stop", "start", "stop", "start"} {
			s.ctl(command)
			s.do("calls 1")
		}
		s.awaitKernels(4)
		s.tell("sync")
		var status string
		pollUntil(t, "status shows the call that hangs", func() bool {
			status, _ = s.ctlText("status")
			return strings.Contains(status, "> hipStreamSynchronize (open for")
		})
		mustSay(t, status, "recording", "step (open for", "the last of 4", "first unfinished  spin (grid 5x1x1)")

		dump := summaryOfFile(t, s.ctl("dump").File)
		if !dump.Complete || dump.Kernels.Count != 4 || len(dump.Queues) != 1 || dump.Queues[0].FirstUnfinished.Grid != "5,1,1" {
			t.Errorf("the dump: %+v", dump)
		}
		s.signal(s.Cmd.Process.Pid, syscall.SIGTERM)
		s.ends(143)
		mustSay(t, s.Stderr, "> hipStreamSynchronize (open for")
	})
}

func TestDumpsGoWhereTheyAreTold(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{})
	s.do("mark one")
	for _, c := range [][2]string{{"", "trace-dump-1.pftrace"}, {"", "trace-dump-2.pftrace"}, {"a.json", "a.json"}, {"new/", "new/trace-dump-1.pftrace"}} {
		if file := s.ctl("dump", "-o", c[0]).File; file != filepath.Join(s.Dir, c[1]) || markerNames(rocmtest.ReadTrace(t, file)) != "one" {
			t.Errorf("-o %q wrote %s", c[0], file)
		}
	}
	for output, says := range map[string]string{"trace.pftrace": "being recorded to", "no/such.pftrace": "cannot write"} {
		out, err := s.ctlText("dump", "-o", output)
		if mustSay(t, out, says); err == nil {
			t.Errorf("-o %s succeeded", output)
		}
	}
	s.do("mark two")
	if got := markerNames(s.quit()); got != "one two" {
		t.Errorf("the recording has %q", got)
	}
}

func TestAFlightRecorderThatWrapsStandsAlone(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--last", "1h", "--max-memory", "1MB"}})
	s.do("push serve", "push request", "launch 1", "sync")
	const rounds, round = 100, 500 // each fills the buffer, which has half the memory
	for range rounds {
		s.do(fmt.Sprint("noise ", round), "launch 3", "sync")
	}
	dump := s.ctl("dump").File
	s.do("pop")
	s.quit()
	for _, path := range []string{dump, s.TracePath} {
		trace := rocmtest.ReadTrace(t, path)
		kept := len(trace.Events)
		trace.Events = slices.DeleteFunc(trace.Events, func(e *record.Event) bool { return e.Kind == record.Instant })
		if kept -= len(trace.Events); kept < round/2 || kept > round+round/4 || !trace.Complete() || len(trace.Windows) != 1 || len(trace.Devices) != 1 {
			t.Fatalf("%d marks kept, %+v", kept, trace.Run)
		}
		mustSay(t, strings.Join(trace.Notes, "\n"), "fitted in memory")
		for _, e := range trace.Of(record.Marker) {
			if e.Flags&record.Clipped == 0 || e.Start.Sub(trace.Windows[0].Start).Abs() > time.Microsecond {
				t.Errorf("%s is not clipped to %v: %+v", e.Name, trace.Windows[0], e)
			}
		}
		if got := launchNumbers(trace); markerNames(trace) != "serve request" || len(got) == 0 || got[len(got)-1] != 1+3*rounds {
			t.Errorf("markers %q, kernels %v", markerNames(trace), got)
		}
	}
	tables := perfettotest.Query(t, dump,
		"select name, depth from slice where category = 'marker' and length(name) < 9 order by depth",
		"select count(*) from slice where dur < 0 and category != 'marker' or name is null",
		"select distinct s.name, t.name from slice s join track t on t.id = track_id where category = 'kernel'")
	if tables[0].String() != "serve|0\nrequest|1" || tables[1].Int() != 0 || !strings.Contains(tables[2].String(), "spin(unsigned long)|GPU 0 Stream") {
		t.Errorf("Perfetto shows %v", tables)
	}
}

func TestAFlightRecorderForgetsWhatIsOld(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--last", "1s"}})
	s.do("mark old", "launch 1", "sync")
	s.ctl("dump") // which seals a block, so that it can expire
	s.do("sleep 1900", "mark new", "launch 1 "+aYear)
	s.tell("raise 9")
	s.ends(137)
	trace := s.Trace()
	if markerNames(trace) != "new" || !slices.Equal(launchNumbers(trace), []int{2}) || trace.End.Sub(trace.Start) != time.Second {
		t.Errorf("markers %q, kernels %v, over %v", markerNames(trace), launchNumbers(trace), trace.End.Sub(trace.Start))
	}
	if !slices.ContainsFunc(trace.Of(record.Memory), func(e *record.Event) bool { return e.Kind == record.Counter && e.Value > 0 }) {
		t.Error("the memory that was allocated before the window is not shown as in use")
	}
	mustSay(t, s.Stderr, "first unfinished  spin (grid 2x1x1)")
}

func (s *steered) awaitDump(n int) (trace *rocmtest.Trace) {
	s.t.Helper()
	path := filepath.Join(s.Dir, fmt.Sprintf("trace-dump-%d.pftrace", n))
	pollUntil(s.t, path+" is written", func() bool {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			trace = rocmtest.ReadTrace(s.t, path)
		}
		return trace != nil && !trace.Truncated
	})
	return trace
}

func TestTriggersDumpStallsAndHangsUpToTheCap(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{
		"--last", "3s", "--max-dumps", "3", "--dump-when", "range:decode>200ms", "--dump-when", "kernel:spin>50ms",
	}})
	s.do("launch 1", "sync", "push other", "sleep 210", "pop", "push decode", "sleep 210", "pop")
	if got := markerNames(s.awaitDump(1)); got != "other decode" {
		t.Errorf("the first dump has %q", got)
	}
	s.do("launch 1 60000000", "sync")
	if got := launchNumbers(s.awaitDump(2)); !slices.Contains(got, 2) {
		t.Errorf("the second dump has kernels %v", got)
	}
	s.do("mark cause", "push decode")
	if hang := s.awaitDump(3); !strings.HasSuffix(markerNames(hang), "cause decode") {
		t.Errorf("the third dump has %q", markerNames(hang))
	}
	s.do("pop", "launch 1 60000000", "sync")
	s.quit()
	if dumps, _ := filepath.Glob(filepath.Join(s.Dir, "*dump*")); len(dumps) != 3 {
		t.Errorf("dumps: %v", dumps)
	}
	mustSay(t, s.Stderr, "decode took 2", "spin(unsigned long) took 60", "decode has not ended after", "the last that --max-dumps allows")
}
