//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotrace/analysis/idle"
	"gotrace/internal/bpf"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
	"gotrace/tracer/host"
)

var untracedOnHost = rocmtest.Job{Untraced: true, NoGPU: true}

var canTraceHost = sync.OnceValue(func() error { return host.Check(true, true) })

// needsEBPF skips a test on a machine that does not allow it.
func needsEBPF(t testing.TB, check func() error) {
	t.Helper()
	if missing, ok := errors.AsType[*bpf.Unavailable](check()); ok {
		testenv.Missing(t, "eBPF ("+missing.Error()+")")
	}
}

func hostJob(t testing.TB, layers string, flags ...string) rocmtest.Job {
	t.Helper()
	needsEBPF(t, canTraceHost)
	return rocmtest.Job{NoGPU: true, Flags: append(flags, "--trace", layers)}
}

func threadsProgram(t testing.TB) string {
	return rocmtest.Compile(t, "cc", "testdata/host/threads.c", "threads", "-D_GNU_SOURCE", "-pthread")
}

func hotProgram(t testing.TB, flag string) string {
	return rocmtest.Compile(t, "clang++", "testdata/host/hot.cpp", "hot", flag)
}

// A usage is what getrusage said of a thread at one moment.
type usage struct {
	name                        string
	tid, at, willing, preempted int64
}

func usages(output string) map[string]usage {
	all := map[string]usage{}
	for line := range strings.Lines(output) {
		var u usage
		if n, _ := fmt.Sscan(line, &u.name, &u.tid, &u.at, &u.willing, &u.preempted); n == 5 {
			all[u.name] = u
		}
	}
	return all
}

func TestSchedulerStates(t *testing.T) {
	t.Parallel()
	inNamespace := []string{testenv.Program(t, "unshare"), "--pid", "--fork", "--mount-proc"}
	for name, c := range map[string]struct{ outside, inside []string }{
		"plain":                      {inside: []string{"sh", "-c", `"$0"; :`}},
		"gotrace in a pid namespace": {outside: inNamespace},
		"program in a pid namespace": {inside: inNamespace},
	} {
		t.Run(name, func(t *testing.T) {
			job := hostJob(t, "+sched")
			if name != "plain" && exec.Command(inNamespace[0], append(inNamespace[1:], "true")...).Run() != nil {
				testenv.Missing(t, "the privilege to make a pid namespace")
			}
			run := job.Prepare(t, append(c.inside, threadsProgram(t))...)
			run.Cmd.Args = append(c.outside, run.Cmd.Args...)
			run.Cmd.Path = run.Cmd.Args[0]
			if err := run.Cmd.Start(); err != nil {
				t.Fatal(err)
			}
			if run.Wait(); run.Status != 0 || len(usages(run.Stdout)) != 3 {
				t.Fatal(run.Stdout, run.Stderr)
			}
			checkStates(t, run.TracePath, usages(run.Stdout))
			timers := 0
			for _, e := range run.Trace().Events {
				if e.Track.Name == "sleeper" && e.Arg(record.ArgWokenBy).String() == record.WakerInterrupt {
					timers++
				}
				if !slices.Contains([]string{"sh", "unshare", "threads"}, e.Track.Process.Name) {
					t.Fatalf("%+v is not the program's", *e.Track.Process)
				}
			}
			if timers < 38 { // as in checkStates: a sleep may be called off, or the kernel not report its end
				t.Errorf("an interrupt woke the sleeper only %d times of 40", timers)
			}
			if name == "plain" {
				checkStates(t, checkConverts(t, run), usages(run.Stdout))
			}
		})
	}
}

// checkStates asks Perfetto what the threads of threads.c did.
func checkStates(t *testing.T, path string, threads map[string]usage) {
	t.Helper()
	const states = " from thread_state s join thread t using (utid) join process p using (upid) where p.name = 'threads' and dur >= 0 and "
	var queries []string
	names := []string{"starved", "sleeper", "reader"}
	for _, name := range names {
		u := threads[name]
		queries = append(queries, fmt.Sprintf(`select sum(state = 'Running'), sum(state in ('S', 'D')),
			sum(dur * (state = 'Running')), sum(dur * (state = 'R')), sum(dur * (state = 'S')),
			sum(waker_utid is 0), sum(waker_utid is (select utid from thread where name = 'sleeper'))`+
			states+"t.name = '%s' and tid = %d and ts + dur < %d", name, u.tid, u.at))
	}
	for i, table := range perfettotest.Query(t, path, queries...) {
		u := threads[names[i]]
		var switches, sleeps, fromOutside, bySleeper int64
		var running, runnable, asleep time.Duration
		if _, err := fmt.Sscanf(table.String(), "%d|%d|%d|%d|%d|%d|%d", &switches, &sleeps, &running, &runnable, &asleep, &fromOutside, &bySleeper); err != nil {
			t.Fatalf("%s: %v", u.name, table)
		}
		t.Logf("%s: ran %v, runnable %v, asleep %v; %d switches, %d to sleep; getrusage: %d and %d",
			u.name, running, runnable, asleep, switches, sleeps, u.willing+u.preempted, u.willing)
		// A sleep that is called off as the thread leaves the CPU counts as willing there.
		if switches != u.willing+u.preempted || sleeps > u.willing || sleeps < u.willing-2 {
			t.Errorf("%s: the counts differ from getrusage's", u.name)
		}
		switch u.name {
		case "starved":
			if runnable < 5*(running+asleep) {
				t.Error("the starved thread does not show as waiting for a CPU")
			}
		case "sleeper":
			if asleep < 40*7*time.Millisecond || fromOutside < 38 {
				t.Errorf("the sleeper does not show as asleep, or only %d timers woke it", fromOutside)
			}
		case "reader":
			if bySleeper < 10 || bySleeper < sleeps-5 {
				t.Errorf("the sleeper woke the reader only %d times", bySleeper)
			}
		}
	}
}

// checkConverts takes a trace through Chrome JSON and back, and returns the last file.
func checkConverts(t *testing.T, run *rocmtest.Run) string {
	t.Helper()
	describe := func(path string) (lines []string) {
		for _, e := range rocmtest.ReadTrace(t, path).Events {
			lines = append(lines, fmt.Sprint(e.Kind, e.Category, e.Flags, e.Name, e.Start, e.End, e.Args, *e.Track.Process, e.Track.Kind, e.Track.ID, e.Track.Name))
		}
		slices.Sort(lines)
		return lines
	}
	want, path := describe(run.TracePath), run.TracePath
	for _, name := range []string{"again.json", "again.pftrace"} {
		next := filepath.Join(run.Dir, name)
		untracedOnHost.Run(t, rocmtest.Gotrace(t), "convert", path, "-o", next)
		if path = next; len(want) == 0 || !slices.Equal(describe(path), want) {
			t.Errorf("%s has other events than the %d that were recorded", name, len(want))
		}
	}
	return path
}

func TestLostSchedulerEventsAreCounted(t *testing.T) {
	t.Parallel()
	job := hostJob(t, "+sched", "--strict")
	job.Status = 125
	run := job.Run(t, threadsProgram(t), "40000", "while gotrace is stopped")
	u, trace := usages(run.Stdout)["ping"], run.Trace()
	var kept int64
	for _, e := range trace.Of(record.Sched, record.StateRunning, record.StateRunnable) {
		if e.Start < record.Time(u.at) {
			kept++
		}
	}
	// Each of two threads has an event as it gets the CPU, and one as it leaves.
	made, dropped := 4*(u.willing+u.preempted), trace.TotalDropped()
	if dropped == 0 || trace.Complete() || float64(kept+dropped) < 0.99*float64(made) || float64(kept+dropped) > 1.01*float64(made) {
		t.Errorf("%d events were kept and %d dropped, of about %d", kept, dropped, made)
	}
}

func TestSchedulerKeepsToTheWindow(t *testing.T) {
	t.Parallel()
	const script = `spin() { i=0; while [ $((i+=1)) -lt 50000 ]; do :; done; }
		sleep 600 & spin; "$0" ctl "$1" start; spin; "$0" ctl "$1" stop; spin; kill $!`
	name := fmt.Sprint("window-", os.Getpid())
	run := hostJob(t, "+sched,+stacks", "--paused", "--name", name).Run(t, "sh", "-c", script, rocmtest.Gotrace(t), name)
	trace := run.Trace()
	if len(trace.Windows) != 1 || len(trace.Of(record.Sample)) == 0 {
		t.Fatalf("windows %v, and %d samples", trace.Windows, len(trace.Of(record.Sample)))
	}
	window, slept := trace.Windows[0], record.Time(0)
	for _, e := range trace.Events {
		if e.Start < window.Start || e.End > window.End {
			t.Fatalf("%s at %d-%d is outside %v", e.Name, e.Start, e.End, window)
		}
		if e.Track.Name == "sleep" {
			slept += e.End - e.Start
		}
	}
	if slept != window.End-window.Start {
		t.Errorf("a thread that had no switch in %v has states for %d ns", window, slept)
	}
	perfettotest.Query(t, run.TracePath)
}

func TestExplainFindsAStarvedHost(t *testing.T) {
	t.Parallel()
	job := hostJob(t, "+sched,+stacks")
	job.NoGPU = false
	run := job.Run(t, "sh", "-c", `exec "$0"`, rocmtest.Newest.Build(t, "testdata/host/starved.hip"))
	pid := run.CheckKernels().Processes[0].PID
	var result idle.Result
	out := untracedOnHost.Run(t, rocmtest.Gotrace(t), "explain", "--json", run.TracePath).Stdout
	if err := json.Unmarshal([]byte(out), &result); err != nil || len(result.Causes) == 0 || result.Causes[0].Kind != idle.OffCPU {
		t.Fatalf("%v: the first cause is not the scheduler:\n%s", err, out)
	}
	t.Logf("off the CPU: %.0f%% of the idle time", 100*result.Causes[0].Share)
	// The launches, the states and the samples are all on one thread of one process.
	got := perfettotest.Query(t, run.TracePath, `select distinct pid, tid, utid in (select utid from thread_state), utid in (select utid from perf_sample)
		from slice s join thread_track tt on s.track_id = tt.id join thread using (utid) join process using (upid) where s.name = 'hipLaunchKernel'`)
	if want := fmt.Sprintf("%d|%d|1|1", pid, pid); got[0].String() != want {
		t.Errorf("got %v, want %s", got[0], want)
	}
}

func TestHotFunctionIsTheTopSample(t *testing.T) {
	t.Parallel()
	job := hostJob(t, "+stacks")
	goProgram := func(flags ...string) string {
		path := filepath.Join(t.TempDir(), "gohot")
		build := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"./testdata/host/gohot"})...)
		build.Env = append(os.Environ(), "CGO_ENABLED=1") // for the external linker
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return path
	}
	for _, c := range []struct {
		name, program, top, caller string
		cutShort                   bool
	}{
		{"C++", hotProgram(t, "-fno-omit-frame-pointer"), "solver::hot<3>", "solver::step", false},
		{"C++ without frame pointers", hotProgram(t, "-fomit-frame-pointer"), "solver::hot<3>", "[cut short]", true},
		{"Go", goProgram(), "main.(*solver).hot", "runtime.main", false},
		{"stripped Go", goProgram("-ldflags=-s -linkmode=external"), "main.(*solver).hot", "runtime.main", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := job.Run(t, c.program, "100")
			got := perfettotest.Query(t, run.TracePath, `select f.name, pf.name, m.name, 100 * count(*) / (select count(*) from perf_sample), count(*)
				from perf_sample s join stack_profile_callsite c on s.callsite_id = c.id join stack_profile_frame f on c.frame_id = f.id
				join stack_profile_mapping m on f.mapping = m.id
				join stack_profile_callsite p on c.parent_id = p.id join stack_profile_frame pf on p.frame_id = pf.id
				group by 1 order by 5 desc limit 1`)[0]
			t.Logf("function, caller, file, percent, samples: %v", got)
			if want := c.top + "|" + c.caller + "|/" + filepath.Base(c.program) + "|"; !strings.HasPrefix(got.String(), want) || got[0][3].(int64) < 50 {
				t.Errorf("want %s and most samples", want)
			}
			if strings.Contains(run.Stderr, "-fno-omit-frame-pointer") != c.cutShort {
				t.Errorf("cut short: %v, but gotrace says:\n%s", c.cutShort, run.Stderr)
			}
			if c.name == "C++" {
				checkConverts(t, run)
			}
		})
	}
}

// ordinaryUser returns the start of a command that runs a copy of gotrace as an
// ordinary user, with the given file capabilities, and a folder of that user's.
func ordinaryUser(t *testing.T, capabilities string) (command []string, folder string) {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to change user,")
	}
	folder, err := os.MkdirTemp("", "nobody")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	copied := filepath.Join(folder, "gotrace")
	err = errors.Join(os.Chmod(folder, 0o777), exec.Command("cp", rocmtest.Gotrace(t), copied).Run())
	if capabilities != "" {
		err = errors.Join(err, exec.Command(testenv.Program(t, "setcap"), capabilities, copied).Run())
	}
	if err != nil {
		t.Fatal(err)
	}
	return []string{testenv.Program(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-C", folder, "HOME=" + folder, "XDG_CACHE_HOME=", copied}, folder
}

func TestPrivileges(t *testing.T) {
	t.Parallel()
	needsEBPF(t, canTraceHost)
	for capabilities, missing := range map[string]string{"": "CAP_BPF and CAP_PERFMON,", "cap_bpf+ep": "needs CAP_PERFMON,", "cap_bpf,cap_perfmon+ep": ""} {
		gotrace, folder := ordinaryUser(t, capabilities)
		try := func(status int, args ...string) *rocmtest.Run {
			return rocmtest.Job{Untraced: true, NoGPU: true, Status: status}.Run(t, slices.Concat(gotrace, args)...)
		}
		doctor := try(0, "doctor").Stdout
		if missing == "" {
			try(0, "record", "--trace", "+sched,+stacks", "-o", "t.pftrace", "sh", "-c", "i=0; while [ $((i+=1)) -lt 100000 ]; do :; done")
			trace := rocmtest.ReadTrace(t, filepath.Join(folder, "t.pftrace"))
			if len(trace.Of(record.Sched)) == 0 || len(trace.Of(record.Sample, "[dash]", "[libc", "str", "_")) == 0 || strings.Contains(doctor, "setcap") || !strings.Contains(doctor, "ok      attach") {
				t.Errorf("the remedy is not enough: %d events\n%s", len(trace.Events), doctor)
			}
			continue
		}
		remedy := "sudo setcap cap_bpf,cap_perfmon+ep " + folder + "/gotrace"
		for _, layer := range []string{"+sched", "+stacks"} {
			run := try(125, "record", "--trace", layer, "echo", "started")
			if run.Stdout != "" || !strings.Contains(run.Stderr, missing) || !strings.Contains(run.Stderr, remedy) || !strings.Contains(doctor, remedy) {
				t.Errorf("with %q, no cause or remedy:\n%s%s%s", capabilities, run.Stdout, run.Stderr, doctor)
			}
		}
		if run := try(0, "record", "echo", "started"); run.Stdout != "started\n" {
			t.Errorf("plain record needs a privilege: %s", run.Stderr)
		}
	}
}

func TestDumpHasThePresentStates(t *testing.T) {
	t.Parallel()
	name := fmt.Sprint("states-", os.Getpid())
	run := hostJob(t, "+sched", "--last", "1m", "--name", name).Run(t, "sh", "-c", `sleep 0.1; "$0" ctl "$1" dump; :`, rocmtest.Gotrace(t), name)
	dumps, _ := filepath.Glob(filepath.Join(run.Dir, "*dump*"))
	if len(dumps) != 1 {
		t.Fatal(dumps, run.Stderr)
	}
	// The shell is waiting for the command that asks for the dump.
	states := slices.DeleteFunc(rocmtest.ReadTrace(t, dumps[0]).Of(record.Sched), func(e *record.Event) bool { return e.Track.Process.Name != "sh" })
	for i := 1; i < len(states); i++ {
		if states[i].Start != states[i-1].End {
			t.Errorf("%s does not follow on from %s", states[i].Name, states[i-1].Name)
		}
	}
	if len(states) < 3 || states[len(states)-1].Flags != record.Clipped {
		t.Errorf("the last of %d states is not the open one", len(states))
	}
}

func TestStatesGoWithTheirRank(t *testing.T) {
	t.Parallel()
	job := hostJob(t, "+sched", "--ranks", "0-1")
	job.Output = "run/"
	run := job.Run(t, "sh", "-c", "for r in 0 1 2; do OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=3 sleep 0.5 & done; wait")
	ranked, _ := filepath.Glob(filepath.Join(run.TracePath, "*rank*"))
	if len(ranked) != 2 {
		t.Fatal(ranked, run.Stderr)
	}
	for rank, path := range ranked {
		if p := rocmtest.ReadTrace(t, path).Of(record.Sched, record.StateSleeping)[0].Track.Process; p.Rank != rank || p.Name != "sleep" {
			t.Errorf("%s has %+v", path, *p)
		}
	}
	merged := filepath.Join(run.Dir, "all.pftrace")
	untracedOnHost.Run(t, rocmtest.Gotrace(t), "merge", run.TracePath, "-o", merged)
	if got := perfettotest.Query(t, merged, "select count(distinct utid) from thread_state join thread using (utid) where name = 'sleep' and state = 'S'")[0]; got.Int() != 2 {
		t.Errorf("%v ranks sleep in the merged trace", got)
	}
}
