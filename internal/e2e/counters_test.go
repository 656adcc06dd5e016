//go:build linux && amd64

package e2e

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
	"gotrace/tracer/counters"
)

// countingJob has ROCm's root hold a stand-in for aqlprofile, or the library that GOTRACE_AQLPROFILE names.
func countingJob(t *testing.T, flags ...string) rocmtest.Job {
	library, root := os.Getenv("GOTRACE_AQLPROFILE"), t.TempDir()
	if library == "" {
		library = rocmtest.Compile(t, "cc", "testdata/aqlprofile.c", "aqlprofile.so", "-D_GNU_SOURCE", "-shared", "-fPIC")
	}
	if os.Mkdir(filepath.Join(root, "lib"), 0o755) != nil || os.Symlink(library, filepath.Join(root, "lib", counters.Library)) != nil {
		t.Fatal("cannot make", root)
	}
	return rocmtest.Job{Flags: flags, Env: []string{"ROCM_PATH=" + root, "ROCPROFILER_METRICS_PATH=", "XDG_CACHE_HOME=" + root, "VGPU_IDLE_POLL_US=100"}}
}

// The software GPU counts blocks*(event+1)*(instance+1)+engine. These sum that over a block's places.
func overEngines(blocks, event float64) float64  { return 8*blocks*(event+1) + 28 }
func overL2Slices(blocks, event float64) float64 { return blocks * (event + 1) * 32 * 33 / 2 }

var knownCounts = map[string]func(blocks float64) float64{
	"GRBM_GUI_ACTIVE": func(b float64) float64 { return 3 * b },
	"SQ_WAVES":        func(b float64) float64 { return overEngines(b, 4) },
	"TCC_HIT":         func(b float64) float64 { return overL2Slices(b, 17) },
	"L2CacheHit":      func(float64) float64 { return 100 * 18. / (18 + 20) },
	"FETCH_SIZE":      func(b float64) float64 { return (64*overL2Slices(b, 38) - 32*overL2Slices(b, 39)) / 1024 },
	"WRITE_SIZE":      func(b float64) float64 { return 32 * (overL2Slices(b, 26) + overL2Slices(b, 27)) / 1024 },
	"MemUnitBusy":     func(b float64) float64 { return 100 * (b*16*16 + 7) / (3 * b) },
	"VALUBusy":        func(b float64) float64 { return 100 * overEngines(b, 99) / (104 * 3 * b) },
}

// checkCounts checks each value against its own kernel's grid, and returns how often each was counted on the kernels.
func checkCounts(t *testing.T, kernels []*record.Event) map[string]int {
	t.Helper()
	seen := map[string]int{}
	for _, e := range kernels {
		blocks, _, _ := e.Arg(record.ArgGrid).Dim3()
		for _, arg := range e.Args {
			name, ok := strings.CutPrefix(arg.Name, "counter.")
			if !ok {
				continue
			}
			if want := knownCounts[name](float64(blocks)); math.Abs(arg.Value.Float()-want) > 1e-9*want || !e.Arg("serialised").Bool() {
				t.Fatalf("%s of %d blocks: %s is %v, want %v; %v", e.Name, blocks, name, arg.Value, want, e.Args)
			}
			seen[name]++
		}
	}
	return seen
}

func TestCountersReachTheirKernelsWithSeveralQueuesBusy(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		job := countingJob(t, "--vgpu=2", "--counters", "SQ_WAVES,TCC_HIT,GRBM_GUI_ACTIVE,L2CacheHit,FETCH_SIZE,WRITE_SIZE,MemUnitBusy,VALUBusy",
			"--counter-kernels", "^void model::spin_(gemm|conv)<float>")
		run := job.Run(t, r.Build(t, "testdata/counted.hip"), "4", "50", "50000")
		trace := run.CheckKernels()
		gemms, queues := trace.Of(record.Kernel, "void model::spin_gemm"), map[[2]int64]bool{}
		for _, e := range gemms {
			queues[[2]int64{e.Arg(record.ArgDevice).Int(), e.Arg(record.ArgQueue).Int()}] = true
		}
		// WRITE_SIZE does not fit beside the other L2 counters, so it has every second launch.
		seen := checkCounts(t, gemms)
		for name := range knownCounts {
			if seen[name] != 102 || len(gemms) != 204 || len(queues) < 4 {
				t.Fatalf("%s is on %d of %d kernels in %d queues\n%s", name, seen[name], len(gemms), len(queues), run.Stderr)
			}
		}
		if others := trace.Of(record.Kernel, "model::spin_other"); len(others) != 200 || len(checkCounts(t, others)) > 0 {
			t.Errorf("%d other kernels, with counters %v", len(others), checkCounts(t, others))
		}
		mustSay(t, strings.Join(trace.Notes, "\n"), "experimental", "serialised", "2 passes")
		checkPacketOrder(t, run.Truth())

		if r != rocmtest.Newest {
			return
		}
		tables := perfettotest.Query(t, run.TracePath,
			`select count(*) from counter c join counter_track t on t.id = c.track_id join slice s on s.ts = c.ts
			 where t.name like '%SQ_WAVES' and c.value = extract_arg(s.arg_set_id, 'debug.counter_SQ_WAVES')`)
		if got := tables[0].Int(); got != 102 {
			t.Errorf("Perfetto shows %d values both on a kernel and on the track", got)
		}
		table := filepath.Join(run.Dir, "counter_collection.csv")
		rocmtest.Job{Untraced: true, NoGPU: true}.Run(t, rocmtest.Gotrace(t), "convert", run.TracePath, "-o", table)
		if rows, _ := os.ReadFile(table); strings.Count(string(rows), "WRITE_SIZE") != 102 {
			t.Errorf("the CSV file: %.500s", rows)
		}
		for _, k := range summaryOfFile(t, run.TracePath).Kernels.ByName {
			if rate := k.Counters["L2CacheHit"]; strings.Contains(k.Name, "gemm") != (math.Abs(rate-knownCounts["L2CacheHit"](0)) < 1e-9) {
				t.Errorf("summary: %+v", k)
			}
		}
	})
}

// checkPacketOrder checks that each counted kernel ran between its start and its read and stop, alone on its GPU.
func checkPacketOrder(t *testing.T, log []rocmtest.Packet) {
	t.Helper()
	for _, p := range log {
		if !strings.Contains(p.Name, "spin_gemm") {
			continue
		}
		around := map[int64]rocmtest.Packet{}
		for _, other := range log {
			if other.Queue == p.Queue && other.Kind == "pm4_ib" {
				around[other.Index-p.Index] = other
			}
		}
		start, read, stop := around[-1], around[1], around[2]
		if start.Kind == "" || read.Kind == "" || stop.Kind == "" {
			t.Fatalf("%+v has %+v around it", p, []rocmtest.Packet{start, read, stop})
		}
		for _, other := range log {
			if other != p && other.GPU == p.GPU && other.Kind == "dispatch" && other.Name[0] != '<' && other.Begin < stop.End && other.End > start.Begin {
				t.Fatalf("%+v ran beside %+v", other, p)
			}
		}
	}
}

func TestCountersThroughAFullQueueAndWindows(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		job := countingJob(t, "--counters", "SQ_WAVES", "--paused")
		job.Env = append(job.Env, "ROC_AQL_QUEUE_SIZE=64")
		s := steer(t, r, job)
		s.do("launch 5", "sync", "resume", "launch 500 1000", "sync", "pause", "launch 500 1", "sync", "resume", "launch 5", "sync")
		if trace := s.quit(); !trace.Complete() || checkCounts(t, trace.Of(record.Kernel))["SQ_WAVES"] != 505 {
			t.Errorf("%v\n%s", checkCounts(t, trace.Of(record.Kernel)), s.Stderr)
		}
	})
}

func TestCountersOfAProgramThatEndsWithoutWaiting(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		job := countingJob(t, "--counters", "SQ_WAVES")
		job.Stdin = "launch 1\nsync\nforks 2\nlaunch 20 100000\n"
		run := job.Run(t, steeredProgram(t, r))
		trace, finished := run.Trace(), 0
		for _, e := range trace.Of(record.Kernel) {
			if e.Flags&record.Unfinished == 0 {
				finished++
			}
		}
		// HIP 5 abandons what is queued, so the last to end may not have been read.
		if counted := checkCounts(t, trace.Of(record.Kernel))["SQ_WAVES"]; counted == 0 || int64(finished-counted) != trace.TotalDropped() || len(launchNumbers(trace)) != 21 {
			t.Errorf("%d finished and %d counted\n%s", finished, counted, run.Stderr)
		}
	})
}

func TestCountersOfKernelsWithTheirOwnSignals(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		const programs = "../vgpu/testdata/"
		run := countingJob(t, "--counters", "SQ_WAVES").Run(t, r.Build(t, programs+"hsa_plain.c"), rocmtest.CodeObject(t, programs+"module.hip"))
		kernels := run.CheckKernels().Of(record.Kernel)
		if counted := checkCounts(t, kernels)["SQ_WAVES"]; counted == 0 || counted != len(kernels)-1 { // the last never ends
			t.Errorf("%d of %d kernels were counted\n%s", counted, len(kernels), run.Stderr)
		}
	})
}

func TestAKernelThatCannotRunAloneHasNoCounters(t *testing.T) {
	t.Parallel()
	job := countingJob(t, "--counters", "SQ_WAVES")
	run := job.Run(t, rocmtest.Newest.Build(t, "testdata/counted.hip"), "2", "0", "2500000000")
	trace := run.Trace()
	if kernels := trace.Of(record.Kernel); len(kernels) != 2 || kernels[1].Start > kernels[0].End || len(checkCounts(t, kernels)) > 0 || trace.TotalDropped() != 2 {
		t.Errorf("%d kernels, with %v\n%s", len(kernels), checkCounts(t, kernels), run.Stderr)
	}
	mustSay(t, run.Stderr, "could not run alone")
}

func TestCountersThatFailLateAreAGapAndSpareTheProgram(t *testing.T) {
	t.Parallel()
	notALibrary, definitions := t.TempDir(), filepath.Join(t.TempDir(), "counter_defs.yaml")
	if os.WriteFile(filepath.Join(notALibrary, counters.Library), nil, 0o600) != nil ||
		os.WriteFile(definitions, []byte("SQ_WAVES: {architectures: {gfx90a: {block: GL2C, event: 1}}}"), 0o600) != nil {
		t.Fatal("cannot write")
	}
	for setting, says := range map[string]string{
		"VGPU_PROFILER_BUSY=1":                    "another process is counting",
		"LD_LIBRARY_PATH=" + notALibrary:          "cannot load libhsa-amd-aqlprofile64.so",
		"ROCPROFILER_METRICS_PATH=" + definitions: "lacks one of their blocks",
	} {
		job := countingJob(t, "--counters", "SQ_WAVES")
		job.Env, job.Stdin = append(job.Env, setting), "launch 3\nsync\n"
		run := job.Run(t, steeredProgram(t, rocmtest.Newest))
		if trace := run.Trace(); trace.Complete() || len(launchNumbers(trace)) != 3 || len(checkCounts(t, trace.Of(record.Kernel))) > 0 {
			t.Errorf("%s:\n%s", setting, run.Stderr)
		}
		mustSay(t, run.Stderr, "hardware counters are missing on GPU 0", says)
	}
}

func TestCountersAreRefusedBeforeTheProgramStarts(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	for _, c := range []struct{ flags, setting, says string }{
		{"--vgpu --counters SQ_WAVES", "ROCM_PATH=" + empty, "libhsa-amd-aqlprofile64.so"},
		{"--counters SQ_WAVES", "GOTRACE_SYSFS=" + empty, "lists none"},
		{"--vgpu --counters sq_waves", "", "try SQ_WAVES"},
		{"--vgpu --counters GL2C_HIT", "", `gfx90a has no counter "GL2C_HIT"`},
		{"--vgpu --counters=", "", "takes names"},
		{"--vgpu --counters SQ_WAVES --trace hip", "", "trace gpu too"},
		{"--vgpu --counter-kernels gemm", "", "goes with --counters"},
		{`--vgpu --counters SQ_WAVES --counter-kernels \d`, "", "grep -E"},
		{"--trace +telemetry", "GOTRACE_SYSFS=" + empty, "needs the amdgpu driver"},
		{"--vgpu --trace +telemetry", "", "has no sensors"},
	} {
		job := countingJob(t, strings.Fields(c.flags)...)
		job.NoGPU, job.Status, job.Env = true, 125, append(job.Env, strings.Fields(c.setting)...)
		run := job.Run(t, "touch", "started")
		if left, _ := os.ReadDir(run.Dir); len(left) > 0 {
			t.Errorf("%s left %v", c.flags, left)
		}
		mustSay(t, run.Stderr, c.says)
	}
}

func TestCountersList(t *testing.T) {
	t.Parallel()
	list := exec.Command(rocmtest.Gotrace(t), "record", "--vgpu=2", "--counters", "list")
	list.Env = slices.Concat(os.Environ(), countingJob(t).Env)
	out, err := list.Output()
	if text := strings.Join(strings.Fields(string(out)), " "); err != nil || strings.Count(text, "gfx90a:") != 1 || strings.Contains(text, "GL2C") {
		t.Errorf("%v\n%s", err, out)
	} else {
		mustSay(t, text, "experimental", "SQ_WAVES SQ Waves started", "L2CacheHit derived")
	}
}
