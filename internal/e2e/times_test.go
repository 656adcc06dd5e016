//go:build linux && amd64

package e2e

import (
	"os/exec"
	"testing"
	"time"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// checkShown fails the test unless Perfetto shows that many kernels side by
// side on one row, each after its launch.
func checkShown(t *testing.T, run *rocmtest.Run, kernels int64) {
	t.Helper()
	got := perfettotest.Query(t, run.TracePath,
		"select count(*), count(distinct track_id), max(depth), min(dur) >= 0 from slice where category = 'kernel'",
		"select count(*) from flow join slice c on c.id = slice_out join slice k on k.id = slice_in where k.category = 'kernel' and k.ts > c.ts")
	if want := (perfettotest.Table{{kernels, 1, 0, 1}}); got[0].String() != want.String() || got[1].Int() != kernels {
		t.Errorf("count, rows, depth and sanity are %v, want %v; %d follow their launch", got[0], want, got[1].Int())
	}
}

func TestOverlapsAndTiesAreRepairedAndRawTimesKept(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{Env: []string{"VGPU_FAULT=overlap"}}.Run(t, work(t, rocmtest.Newest, "launches", 200, 2000000, 0)...)
	checkShown(t, run, 200)
	trace := run.Trace()
	kernels, overlaps := trace.Of(record.Kernel), 0
	for i, k := range kernels[1:] {
		if start, _ := k.Raw(); start < kernels[i].End-40 && start > kernels[i].End-700 {
			overlaps++
		}
	}
	// One in eight is a tie, and the host may fall behind now and then.
	if overlaps < 100 || trace.Repairs["overlapped the one before"] < int64(overlaps)/2 || !trace.Complete() {
		t.Errorf("%d raw overlaps, with repairs %v", overlaps, trace.Repairs)
	}
}

func TestSkewedAndReversedTimesAreRepairedAndCounted(t *testing.T) {
	t.Parallel()
	for fault, repair := range map[string]string{"early": "started before its launch", "reversed": "ended before it started"} {
		job := rocmtest.Job{Env: []string{"VGPU_FAULT=" + fault, "VGPU_FAULT_EVERY=2", "VGPU_IDLE_POLL_US=20"}}
		run := job.Run(t, work(t, rocmtest.Oldest, "launches", 400, 5000, 1)...)
		checkShown(t, run, 400)
		trace := run.Trace()
		if n := trace.Repairs[repair]; n == 0 || n > 200 || fault == "reversed" && n != 200 {
			t.Errorf("%s: repairs are %v", fault, trace.Repairs)
		}
		for _, k := range trace.Of(record.Kernel) {
			if d := k.Duration(); d < 0 || d > 6*time.Microsecond {
				t.Fatalf("%s: a kernel of 5 µs lasts %v", fault, d)
			}
		}
		wantInStderr(t, run, "timestamps repaired for display", repair)
	}
}

func TestAWildDurationStaysOutOfSumsAndVerdicts(t *testing.T) {
	t.Parallel()
	command := work(t, rocmtest.Newest, "launches", 100, 100000, 0)
	good := rocmtest.Job{}.Run(t, command...)
	bad := rocmtest.Job{Env: []string{"VGPU_FAULT=wild", "VGPU_FAULT_EVERY=60"}}.Run(t, command...)
	checkShown(t, bad, 100)
	s := summaryOf(bad.Trace())
	if s.Suspect != 1 || s.Kernels.Count != 100 || s.GPUs[0].BusyNS > s.WallNS || s.Kernels.TotalNS > 100*101000 {
		t.Errorf("%d suspect of %d kernels; they take %d ns, and the GPU is busy for %d of %d", s.Suspect, s.Kernels.Count, s.Kernels.TotalNS, s.GPUs[0].BusyNS, s.WallNS)
	}
	if out, err := exec.Command(rocmtest.Gotrace(t), "diff", good.TracePath, bad.TracePath).CombinedOutput(); err != nil {
		t.Errorf("diff: %v\n%s", err, out)
	}
}

func TestClocksAnHourApartAndDrifting(t *testing.T) {
	t.Parallel()
	job := rocmtest.Job{Env: []string{"VGPU_CLOCK_OFFSET=90000000000", "VGPU_CLOCK_DRIFT_PPM=50"}}
	run := job.Prepare(t, work(t, rocmtest.Newest, "threads", 300)...)
	// As after a suspend, where the machine allows a time namespace.
	suspended := []string{"unshare", "--user", "--map-root-user", "--time", "--boottime", "3600"}
	if unshare := exec.Command(suspended[0], append(suspended[1:], "true")...); unshare.Run() == nil {
		run.Cmd.Path, run.Cmd.Args = unshare.Path, append(suspended, run.Cmd.Args...)
	} else {
		t.Log("no time namespace here: only the GPU's clock is an hour off")
	}
	if err := run.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	run.Wait()
	if trace := run.Check(); len(trace.Of(record.Kernel, "spin")) != 2400 || trace.Repairs["started before its launch"] > 0 {
		t.Errorf("repairs are %v\n%s", trace.Repairs, run.Stderr)
	}
}

func TestLateAndOutOfOrderCompletionLosesNothing(t *testing.T) {
	t.Parallel()
	runs := 3
	if rocmtest.Long() {
		runs = 100
	}
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for range runs {
			trace := rocmtest.Job{Env: []string{"VGPU_LATE_SIGNALS=50"}}.Run(t, work(t, r, "graph", 64, 8)...).Check()
			if n := len(trace.Of(record.Kernel, "spin")); n != 512 || trace.Repairs["times not collected"] > 0 {
				t.Fatalf("%d kernels, want 512; repairs %v", n, trace.Repairs)
			}
		}
	})
}

func TestExitWithoutASynchronisationKeepsEveryLaunch(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		trace := rocmtest.Job{}.Run(t, work(t, r, "abandon")...).Trace()
		kernels := trace.Of(record.Kernel, "spin")
		for _, k := range kernels {
			if gridX(k) > 200 && k.Flags&record.Unfinished == 0 {
				t.Errorf("kernel %d cannot have finished", gridX(k))
			}
		}
		if len(kernels) != 400 || !trace.Complete() {
			t.Errorf("%d kernels, want 400, in a complete trace: %+v", len(kernels), trace.Run)
		}
	})
}
