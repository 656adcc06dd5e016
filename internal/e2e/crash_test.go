//go:build linux && amd64

package e2e

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/analysis/summary"
	"gotrace/internal/clock"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func TestEveryDeathNamesTheKernelThatWasRunning(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for command, exit := range map[string]record.Exit{
			"reraise":  {Status: 134, Signal: "SIGABRT"},
			"fault":    {Status: 134, Signal: "SIGABRT"},
			"raise 11": {Status: 139, Signal: "SIGSEGV"},
			"raise 9":  {Status: 137, Signal: "SIGKILL"},
			"exit 3":   {Status: 3},
		} {
			t.Run(command, func(t *testing.T) {
				s := steer(t, r, rocmtest.Job{})
				s.do("push serve", "push decode", "launch 36 1000", "launch 1 "+aYear, "launch 13 1000")
				s.awaitKernels(36)
				s.tell(command)
				s.ends(exit.Status)

				result := summaryOfFile(t, s.TracePath)
				if !result.Complete || *result.Run.Exit != exit || result.Kernels.Count != 36 {
					t.Errorf("complete %v, exit %v, %d kernels finished\n%s", result.Complete, result.Run.Exit, result.Kernels.Count, s.Stderr)
				}
				i := slices.IndexFunc(result.Queues, func(q summary.Queue) bool { return q.Behind == 13 })
				if i < 0 || result.Queues[i].FirstUnfinished == nil || result.Queues[i].FirstUnfinished.Grid != "37,1,1" ||
					!strings.HasPrefix(result.Queues[i].LastFinished.Name, "spin") {
					t.Fatalf("queues: %+v\n%s", result.Queues, s.Stderr)
				}
				mustSay(t, s.Stderr, "last finished     spin", "first unfinished  spin (grid 37x1x1)", "behind it         13 more", "serve (open for", "> decode (open for")
				if command == "fault" {
					mustSay(t, s.Stderr, "Memory access fault", "first unfinished  Copy")
				}
			})
		}
	})
}

func TestCandidatesAreListedWhereTheRunningKernelIsNotKnown(t *testing.T) {
	t.Parallel()
	// The runtime's signals are read by a thread that dies with the program.
	s := steer(t, rocmtest.Newest, rocmtest.Job{Env: []string{"GOTRACE_SIGNALS=runtime"}})
	s.do("launch 1 "+aYear, "launch 2 1000")
	s.tell("raise 9")
	s.ends(137)
	queues := summaryOfFile(t, s.TracePath).Queues
	if len(queues) != 1 || queues[0].FirstUnfinished != nil || len(queues[0].Candidates) != 3 {
		t.Errorf("queues: %+v", queues)
	}
	mustSay(t, s.Stderr, "any of these 3 may have been running")
}

func TestAbortEndsTheProgramAsItDoesUntraced(t *testing.T) {
	t.Parallel()
	for _, untraced := range []bool{true, false} {
		rocmtest.Job{Untraced: untraced, Stdin: "launch 1\nreraise\n", Status: 134}.Run(t, steeredProgram(t, rocmtest.Newest))
	}
}

func TestNoReturnedCallIsLostToSIGKILL(t *testing.T) {
	t.Parallel()
	random, kills, total := rand.New(rand.NewPCG(5, 200)), shortOrLong(2, 200), int64(0)
	for i := range kills {
		r, threads := []rocmtest.Runtime{rocmtest.Newest, rocmtest.Oldest}[i%2], 3
		s := steer(t, r, rocmtest.Job{})
		s.do("launch 1", fmt.Sprint("count ", threads))
		s.tell("launch 1000000 20000")
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		s.signal(s.pid, syscall.SIGKILL)
		s.ends(137)

		returned, err := os.ReadFile(filepath.Join(s.Dir, "returned"))
		if err != nil {
			t.Fatal(err)
		}
		var queries []string
		for slot := range slices.Chunk(returned, 16) {
			queries = append(queries, fmt.Sprint("select count(*) from slice join thread_track t on t.id = track_id "+
				"join thread using (utid) where slice.name = 'hipGetDevice' and tid = ", binary.LittleEndian.Uint64(slot)))
		}
		for thread, table := range perfettotest.Query(t, s.TracePath, queries...) {
			// One more may have been open, or not yet counted.
			want := int64(binary.LittleEndian.Uint64(returned[16*thread+8:]))
			if got := table.Int(); got < want || got > want+1 {
				t.Errorf("kill %d: thread %d had %d calls return, and Perfetto shows %d", i, thread, want, got)
			}
			total += want
		}
		if result := summaryOfFile(t, s.TracePath); !result.Complete {
			t.Errorf("kill %d: the trace is incomplete:\n%s", i, s.Stderr)
		}
	}
	t.Logf("%d kills, %d returned calls", kills, total)
}

func TestTheProgramOutlivesAKilledRecorder(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 1))
	for range shortOrLong(1, 10) {
		s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--max-memory", "1MB"}, Env: []string{"TMPDIR=" + t.TempDir()}})
		s.do("launch 1", "sync")
		var marks []record.Time // a time before each
		for end := time.Now().Add(2200*time.Millisecond + time.Duration(random.Int64N(int64(time.Second)))); time.Now().Before(end); {
			marks = append(marks, clock.Now())
			s.do("mark step", "launch 2 1000", "sync", "sleep 20")
		}
		s.signal(s.Cmd.Process.Pid, syscall.SIGKILL)
		killed := clock.Now()

		// This is more than the rings hold.
		s.do("calls 100000", "launch 20000 1", "sync", "threads 10", "forks 2", "shell true")
		s.tell("exit 0")
		if s.answers.Scan() {
			t.Errorf("the program wrote %q", s.answers.Text())
		}
		if s.ends(137); s.Stderr != "" {
			t.Errorf("stderr: %s", s.Stderr)
		}
		kept := int(perfettotest.Query(t, s.TracePath, "select count(*) from slice where name = 'step'")[0].Int())
		lacks := killed.Sub(append(marks, killed)[kept])
		if t.Logf("the file lacks the last %v", lacks); lacks > 2*time.Second {
			t.Error("that is more than two seconds")
		}
		if trace := s.Trace(); !trace.Truncated || len(trace.Devices) != 1 || len(launchNumbers(trace)) < 2*kept-2 {
			t.Errorf("truncated %v, devices %v, %d kernels in %d steps", trace.Truncated, trace.Devices, len(launchNumbers(trace)), kept)
		}
	}
}

func TestTheProgramOutrunsAStoppedRecorder(t *testing.T) {
	t.Parallel()
	const calls = 100_000
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--max-memory", "1MB"}})
	s.do("launch 1", "sync")
	s.signal(s.Cmd.Process.Pid, syscall.SIGSTOP)
	s.do(fmt.Sprint("calls ", calls))
	s.signal(s.Cmd.Process.Pid, syscall.SIGCONT)
	s.ctl("status")
	s.do("mark after")
	trace := s.quit()
	kept := int64(len(trace.Of(record.HIP, "hipGetDevice")))
	if dropped := trace.TotalDropped(); dropped == 0 || kept+dropped != calls || markerNames(trace) != "after" {
		t.Errorf("%d calls kept and %d dropped, markers %q\n%s", kept, dropped, markerNames(trace), s.Stderr)
	}
	mustSay(t, s.Stderr, "INCOMPLETE")
}

func TestAFullDiskHarmsNeitherTheProgramNorAnOlderFile(t *testing.T) {
	t.Parallel()
	older := filepath.Join(t.TempDir(), "older.pftrace")
	if err := os.WriteFile(older, []byte("older"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"-o", older}})
	if err := unix.Prlimit(s.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 8 << 10, Max: 8 << 10}, nil); err != nil {
		t.Fatal(err)
	}
	s.do("calls 50000")
	s.ctl("stop")
	s.do("launch 10", "sync")
	s.input.Close()
	s.ends(125)
	mustSay(t, s.Stderr, "file too large", "the program carries on", "older.partial-1.pftrace holds only the start")
	if kept, _ := os.ReadFile(older); string(kept) != "older" {
		t.Errorf("the older file now has %d bytes", len(kept))
	}
	if !rocmtest.ReadTrace(t, strings.Replace(older, "older.", "older.partial-1.", 1)).Truncated {
		t.Error("the partial file passes for whole")
	}
}

func TestTheProgramTampersWithTheOutput(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ command, file, says string }{
		{"rm trace.pftrace", "trace.pftrace", "deleted or replaced"},
		{"rm trace.pftrace; echo theirs >trace.pftrace", "trace.restored-1.pftrace", "deleted or replaced"},
		{"echo theirs >trace.pftrace", "", "another program has written to it"},
	} {
		job := rocmtest.Job{Stdin: "launch 3\nsync\nmark before\nshell " + c.command + "\ndetach\nmark after\nexit 0\n", Env: []string{"VGPU_TRUTH="}}
		if c.file == "" {
			job.Status = 125
		}
		run := job.Run(t, steeredProgram(t, rocmtest.Newest))
		if mustSay(t, run.Stderr, c.says); c.file == "" {
			continue
		}
		trace := rocmtest.ReadTrace(t, filepath.Join(run.Dir, c.file))
		if !trace.Complete() || markerNames(trace) != "before after" || len(launchNumbers(trace)) != 3 {
			t.Errorf("%s: markers %q, kernels %v\n%s", c.command, markerNames(trace), launchNumbers(trace), run.Stderr)
		}
		if theirs, _ := os.ReadFile(run.TracePath); c.file != "trace.pftrace" && string(theirs) != "theirs\n" {
			t.Errorf("%s: the program's file was replaced", c.command)
		}
	}
}

func TestForksAmongTracingThreads(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		s := steer(t, r, rocmtest.Job{})
		calls := s.do("launch 5", "sync", "push parent", "loaders 16")
		s.do("pop")
		trace := s.quit()
		children := map[int]bool{}
		for _, e := range trace.Of(record.Marker, "child") {
			children[e.Track.Process.PID] = true
		}
		got := len(trace.Of(record.HIP, "hipGetDevice"))
		if !trace.Complete() || len(children) != 16 || len(trace.Of(record.Marker)) != 17 || got != int(calls) || len(launchNumbers(trace)) != 5 {
			t.Errorf("%d children, markers %q, %d of %d calls, kernels %v\n%s", len(children), markerNames(trace), got, calls, launchNumbers(trace), s.Stderr)
		}
	})
}

func TestScribblingOverTheRingsSparesTheRecorder(t *testing.T) {
	t.Parallel()
	noticed := 0
	for seed := range shortOrLong(6, 300) {
		s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--when-full", "drop"}})
		s.do("launch 1", "sync", "capture 3")
		// With the recorder stopped, the records are still unread when they are overwritten.
		s.signal(s.Cmd.Process.Pid, syscall.SIGSTOP)
		s.do("push a", "launch 300 1", "replay", "mark b", "threads 2", "calls 500", "sync", fmt.Sprint("scribble ", seed))
		s.signal(s.Cmd.Process.Pid, syscall.SIGCONT)
		s.ctl("status")
		s.signal(s.pid, syscall.SIGKILL)
		s.ends(137)
		if trace := s.Trace(); trace.Truncated {
			t.Errorf("seed %d: the trace was not finished\n%s", seed, s.Stderr)
		} else if !trace.Complete() {
			noticed++
		}
	}
	if noticed == 0 {
		t.Error("no trace says that it was damaged")
	}
}
