//go:build linux && amd64

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func module(t testing.TB) string { return rocmtest.CodeObject(t, ladder("module.hip")) }

// library compiles a C file of testdata into a library that links to no runtime.
func library(t testing.TB, name string, flags ...string) string {
	flags = append([]string{"-D_GNU_SOURCE", "-shared", "-fPIC"}, flags...)
	return rocmtest.Compile(t, "cc", "testdata/"+name+".c", "lib"+name+".so", flags...)
}

func TestPlainHSA(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		for scenario, want := range map[string]int{"batch": 6000, "counting": 1000} {
			trace := rocmtest.Job{}.Run(t, r.Build(t, "testdata/plain.c"), scenario, module(t)).Check()
			if n := len(trace.Of(record.Kernel)); n != want {
				t.Errorf("%s: %d kernels, want %d", scenario, n, want)
			}
		}
	})
}

func TestSignalsBarriersCopiesAndARestart(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		trace := rocmtest.Job{}.Run(t, r.Build(t, ladder("hsa_plain.c")), module(t)).Check()
		kernels, barriers := trace.Of(record.Kernel), trace.Of(record.Barrier)
		if n := len(trace.Of(record.Copy)); len(kernels) != 202 || n != 10003 || len(barriers) != 2 {
			t.Fatalf("%d kernels, %d copies and %d barriers; want 202, 10003 and 2", len(kernels), n, len(barriers))
		}
		if kernels[201].Flags&record.Unfinished == 0 || len(trace.Of(record.Runtime, "Queue destroyed")) != 1 {
			t.Error("the kernel whose queue was destroyed is not shown as unfinished")
		}
		if barriers[0].Name != "Barrier OR" || barriers[1].Name != "Barrier AND" || strings.Count(barriers[1].Arg("waits_for").String(), "signal") != 2 {
			t.Errorf("the barriers are %v and %v", barriers[0], barriers[1])
		}
	})
}

func TestHSACallsNestUnderHIPCalls(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		run := rocmtest.Job{Flags: []string{"--trace", "+hsa"}}.Run(t, work(t, r, "launches", 20, 1000, 0)...)
		run.Check()
		got := perfettotest.Query(t, run.TracePath, `select count(distinct parent.id) from slice s join slice parent on parent.id = s.parent_id
			where s.category = 'hsa' and s.name like 'hsa_queue_add_write_index%' and parent.name = 'hipLaunchKernel'`)
		if n := got[0].Int(); n != 20 {
			t.Errorf("%d of 20 launches have their HSA calls beneath them", n)
		}
	})
}

func TestSpinLoopsAreFoldedAndStatusesNamed(t *testing.T) {
	t.Parallel()
	job := rocmtest.Job{Flags: []string{"--trace", "+hsa"}}
	trace := job.Run(t, rocmtest.Newest.Build(t, "testdata/plain.c"), "polls", module(t)).Trace()
	polls := trace.Of(record.HSA, "hsa_signal_load_relaxed")
	if len(polls) != 1 || polls[0].Arg("repeats").Int() != 100000 || polls[0].Arg(record.ArgResult).Int() != 7 {
		t.Errorf("100,000 polls became %d events", len(polls))
	}
	if !slices.ContainsFunc(trace.Of(record.HSA, "hsa_signal_destroy"), func(e *record.Event) bool {
		return e.Flags&record.Failed != 0 && strings.HasPrefix(e.Arg(record.ArgResult).String(), "HSA_STATUS_ERROR_INVALID_")
	}) {
		t.Error("the failed call is not shown as failed, by name")
	}
}

func TestEntriesNewerThanTheRuntimes(t *testing.T) {
	t.Parallel()
	program := rocmtest.Newest.Build(t, "testdata/newer.c", "-rdynamic")
	run := rocmtest.Job{}.Run(t, program, module(t), library(t, "othertool"))
	trace := run.Trace()
	run.CheckTrace(trace)
	var copies []string
	for _, e := range trace.Of(record.Copy) {
		copies = append(copies, fmt.Sprint(e.Name, " ", e.Arg(record.ArgBytes)))
	}
	slices.Sort(copies)
	kernels, queues := len(trace.Of(record.Kernel)), len(trace.Of(record.Runtime, "Queue created"))
	if kernels != 8 || queues != 2+4 || !slices.Equal(copies, []string{"Copy DtoH 2000", "Copy HtoD 1000"}) || run.Stdout != "passed on\n" {
		t.Errorf("%d kernels on %d queues, copies %q, output %q", kernels, queues, copies, run.Stdout)
	}
	wantInStderr(t, run, "INCOMPLETE", "hsa_amd_queue_create", "2 functions that are newer than gotrace")
}

func TestBesideAnotherTool(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{Env: []string{"HSA_TOOLS_LIB=" + library(t, "othertool")}}.Run(t, work(t, rocmtest.Newest, "launches", 100, 1000, 0)...)
	if trace := run.Check(); run.Stdout != "the other tool saw 100 dispatches\n" || len(trace.Libraries) != 2 {
		t.Errorf("output %q, with libraries %v", run.Stdout, trace.Libraries)
	}
}

func TestWithheldGraphKernelsAreCounted(t *testing.T) {
	t.Parallel()
	job := rocmtest.Job{Env: []string{"HSA_TOOLS_LIB=" + library(t, "othertool"), "WITHHOLD=100"}, Flags: []string{"--strict"}, Status: 125}
	run := job.Run(t, work(t, rocmtest.Newest, "graph", 64, 8)...)
	wantInStderr(t, run, "INCOMPLETE: 448 of 512 launches have a kernel", "64 kernels that calls asked for never came", "HIP 6.3.", "/libamdhip64.so.6.3.")
}

func TestARuntimeThatLoadsNoToolsIsNamed(t *testing.T) {
	t.Parallel()
	job := rocmtest.Job{Env: []string{"LD_PRELOAD=" + library(t, "notools")}}
	run := job.Run(t, work(t, rocmtest.Oldest, "launches", 30, 1000, 0)...)
	wantInStderr(t, run, "INCOMPLETE: 0 of 30 launches have a kernel", "the HSA runtime never loaded gotrace's hooks")
	if strings.Contains(run.Stderr, "gave no work") {
		t.Errorf("the program is said to have given no work:\n%s", run.Stderr)
	}
}

func TestTheProgramMayOverwriteTheToolVariable(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		if n := len(rocmtest.Job{}.Run(t, work(t, r, "overwrite", 30, 1000, 0)...).Check().Of(record.Kernel, "spin")); n != 30 {
			t.Errorf("%d kernels, want 30", n)
		}
	})
}

func TestWorkSubmittedByAThreadOfHIPsIsTimedAndExplained(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{Env: []string{"AMD_DIRECT_DISPATCH=0"}}.Run(t, work(t, rocmtest.Newest, "launches", 30, 1000, 0)...)
	run.Check()
	wantInStderr(t, run, "30 of 30 launches", "AMD_DIRECT_DISPATCH")
}

func TestAFullQueueLosesNothing(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		run := rocmtest.Job{Env: []string{"ROC_AQL_QUEUE_SIZE=64"}}.Run(t, work(t, r, "launches", 3000, 20000, 0)...)
		run.Check()
	})
}

func TestOrdinaryLaunchesAddNoPackets(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		command := work(t, r, "launches", 10000, 0, 0)
		untraced, traced := rocmtest.Job{Untraced: true}.Run(t, command...).Truth(), rocmtest.Job{}.Run(t, command...).Truth()
		if len(traced) != len(untraced) {
			t.Errorf("the GPU ran %d packets, and %d untraced", len(traced), len(untraced))
		}
	})
}
