//go:build linux && amd64

package nvidia

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotrace/analysis/diff"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

var untraced = job{untraced: true}

// kernels holds the durations of each kernel, by name.
type kernels map[string][]time.Duration

// kernelsOf returns those that ran during the steps.
func kernelsOf(trace *rocmtest.Trace) kernels {
	training, all := trace.Of(record.Marker, "training"), kernels{}
	for _, e := range trace.Of(record.Kernel) {
		if trace.Recorder == "kineto" || e.Start >= training[0].Start && e.Start <= training[0].End {
			all[e.Name] = append(all[e.Name], e.Duration())
		}
	}
	return all
}

func (k kernels) counts() map[string]int {
	counts := map[string]int{}
	for name, list := range k {
		counts[name] = len(list)
	}
	return counts
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// medians returns a kernel's median duration in each run.
func medians(runs []kernels, name string) (all []float64) {
	for _, run := range runs {
		all = append(all, float64(median(run[name])))
	}
	return all
}

// agreement describes how two sets of runs differ in their kernels' medians.
func agreement(got, want []kernels) string {
	var launches, within int
	var worst, ours, theirs float64
	for name, n := range want[0].counts() {
		a, b := median(medians(got, name)), median(medians(want, name))
		if math.Abs(a/b-1) <= 0.02 {
			within++
		}
		launches, worst, ours, theirs = launches+n, max(worst, math.Abs(a/b-1)), ours+float64(n)*a, theirs+float64(n)*b
	}
	return fmt.Sprintf("%d launches of %d kernels; %d medians within 2%%, the worst %.1f%%; weighted by time %+.2f%%",
		launches, len(want[0]), within, 100*worst, 100*(ours/theirs-1))
}

// A kernel's median moves by a few percent from one process to the next, whatever
// records it. So each side is several, and Kineto has a second side as a control.
func TestTrainingAgreesWithKineto(t *testing.T) {
	const side = 5
	for _, how := range []string{"eager", "graphs", "loader", "compile"} {
		t.Run(how, func(t *testing.T) {
			plain := untraced.start(t, python(t, "train.py", how)...)
			if how == "compile" { // so that the others take their tuned kernels from its cache
				r := plain()
				plain = func() *rocmtest.Run { return r }
			}
			var traced, profiled []func() *rocmtest.Run
			file := func(dir string, i int) string { return filepath.Join(dir, fmt.Sprint(i, ".json")) }
			dir := t.TempDir()
			for i := range 2 * side {
				profiled = append(profiled, untraced.start(t, python(t, "train.py", how, "--kineto", file(dir, i))...))
				if i < side {
					traced = append(traced, job{}.start(t, python(t, "train.py", how)...))
				}
			}
			weights := plain().Stdout
			var ours, theirs []kernels
			for _, wait := range traced {
				r := wait()
				equal(t, "the weights", r.Stdout, weights)
				trace := r.Trace()
				checkTraining(t, how, trace)
				ours = append(ours, kernelsOf(trace))
			}
			for i, wait := range profiled {
				wait()
				theirs = append(theirs, kernelsOf(rocmtest.ReadTrace(t, file(dir, i))))
			}
			for _, run := range slices.Concat(ours, theirs) {
				if equal(t, "kernels", run.counts(), theirs[0].counts()); len(run) == 0 || !maps.Equal(run.counts(), theirs[0].counts()) {
					t.FailNow()
				}
			}
			t.Log("gotrace against Kineto:", agreement(ours, theirs[:side]))
			t.Log("Kineto against itself: ", agreement(theirs[side:], theirs[:side]))
			for name := range theirs[0] {
				got, want := median(medians(ours, name)), medians(theirs, name)
				if math.Abs(got/median(want[:side])-1) > 0.02 {
					t.Logf("%v against %v: %.100s", medians(ours, name), want, name)
				}
				if got < 0.98*slices.Min(want) || got > 1.02*slices.Max(want) {
					t.Errorf("%s is more than 2%% from every run of Kineto's", name)
				}
			}
		})
	}
}

func checkTraining(t *testing.T, how string, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "unfinished", inFlight(trace), nil)
	equal(t, "steps", len(trace.Of(record.Marker, "step")), 100)
	for work, n := range workByCall(t, trace) {
		if strings.HasPrefix(work, "→") {
			t.Errorf("%d have no call: %s", n, work)
		}
	}
	if len(trace.Repairs) > 0 {
		t.Log("repairs:", trace.Repairs)
	}
	if how == "loader" {
		equal(t, "processes", len(trace.Processes), 3)
		if n := len(trace.Of(record.Marker, "sample")); n < 1600 {
			t.Errorf("the workers have %d ranges, want at least 1600", n)
		}
	}
}

func TestProgramsOwnProfilerComesFirst(t *testing.T) {
	jobs := []job{untraced, {}, {flags: []string{"--trace", "-cuda"}}}
	var files []string
	var waits []func() *rocmtest.Run
	for _, j := range jobs {
		files = append(files, filepath.Join(t.TempDir(), "kineto.json"))
		waits = append(waits, j.start(t, python(t, "train.py", "eager", "--kineto", files[len(files)-1])...))
	}
	alone, yielded, aside := waits[0](), waits[1](), waits[2]()
	t.Log(yielded.Stderr, aside.Stderr)
	for i, r := range []*rocmtest.Run{yielded, aside} {
		equal(t, "the weights", r.Stdout, alone.Stdout)
		theirs := rocmtest.ReadTrace(t, files[i+1])
		got, want := kernelsOf(theirs), kernelsOf(rocmtest.ReadTrace(t, files[0]))
		if equal(t, "Kineto's kernels", got.counts(), want.counts()); t.Failed() {
			return
		}
		t.Log("against Kineto alone:", agreement([]kernels{got}, []kernels{want}))
		// Its GPU times must still be on its own clock.
		if wait := theirs.Of(record.Kernel)[0].Start.Sub(theirs.Of(record.CUDA, "cudaLaunchKernel")[0].Start); wait.Abs() > 100*time.Millisecond {
			t.Errorf("Kineto's first kernel starts %v after its launch", wait)
		}
	}
	wantGap(t, yielded.Trace(), "another profiler")
	if len(yielded.Trace().Of(record.Kernel)) == 0 {
		t.Error("the kernels from before the program's profiler are missing")
	}
	wantComplete(t, aside.Trace())
}

func TestKilledTrainingOpens(t *testing.T) {
	const steps = 500
	r := job{status: 137}.run(t, python(t, "train.py", "eager", "--steps=1000", fmt.Sprint("--die=", steps))...)
	t.Log(r.Stderr)
	trace := r.Trace()
	ranges := trace.Of(record.Marker, "step")
	equal(t, "steps", len(ranges), steps)
	var last record.Time
	var unfinished int64
	for _, e := range trace.Of(record.Kernel) {
		if e.Flags&record.Unfinished != 0 {
			unfinished++
		} else {
			last = max(last, e.End)
		}
	}
	behind := ranges[len(ranges)-1].End.Sub(last)
	t.Logf("the last timed kernel ended %v before the kill; %d of %d are unfinished", behind, unfinished, len(trace.Of(record.Kernel)))
	equal(t, "kernels, finished or not", len(trace.Of(record.Kernel))+int(trace.TotalDropped()),
		len(trace.Of(record.CUDA, "cudaLaunchKernel", "cuLaunchKernel")))
	if behind > time.Second {
		t.Error("more than the last moments are missing")
	}
	untraced.run(t, *gotrace, "summary", r.TracePath)
}

func TestCompare(t *testing.T) {
	train := strings.Join(python(t, "train.py", "eager", "--steps=30"), " ")
	compare := func(plant string, status int) func() *diff.Result {
		wait := job{untraced: true, status: rocmtest.AnyStatus}.start(t,
			*gotrace, "compare", "--json", "--range=step", "--base", train, "--head", train+plant)
		return func() *diff.Result {
			r, result := wait(), new(diff.Result)
			if err := json.Unmarshal([]byte(r.Stdout), result); err != nil {
				t.Fatal(err, r.Stdout, r.Stderr)
			}
			if t.Logf("%q: %s %q", plant, result.Verdict, result.Reasons); r.Status != status {
				t.Errorf("%q: exit status %d, want %d; changes %+v", plant, r.Status, status, result.Changes)
			}
			return result
		}
	}
	slower, sync := compare(" --plant=slower", 1), compare(" --plant=sync", 1)
	var unchanged []func() *diff.Result
	for range 10 {
		unchanged = append(unchanged, compare("", 0))
	}
	for name, wait := range map[string]func() *diff.Result{"sin_kernel": slower, "cudaDeviceSynchronize": sync} {
		if changes := wait().Changes; len(changes) == 0 || !strings.Contains(changes[0].Name, name) {
			t.Errorf("the changes are %+v, want %s first", changes, name)
		}
	}
	for _, wait := range unchanged {
		wait()
	}
}

// TestRecordExamples makes the traces of examples/traces.
func TestRecordExamples(t *testing.T) {
	if needGPU(t); *keep == "" {
		t.Skip("there is no -keep folder")
	}
	for name, plant := range map[string][]string{"train": nil, "train-worse": {"--plant=slower", "--plant=sync"}} {
		r := job{}.run(t, python(t, "train.py", append(plant, "eager", "--steps=10")...)...)
		untraced.run(t, *gotrace, "convert", "--redact", r.TracePath, "-o", filepath.Join(*keep, name+".pftrace"))
	}
}
