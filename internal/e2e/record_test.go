//go:build linux && amd64

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
)

// work returns the command for a scenario of testdata/work.hip.
func work(t testing.TB, r rocmtest.Runtime, scenario ...any) []string {
	command := []string{r.Build(t, "testdata/work.hip")}
	for _, word := range scenario {
		command = append(command, fmt.Sprint(word))
	}
	return command
}

// ladder returns the path of one of the software GPU's own test programs.
func ladder(name string) string {
	return filepath.Join(testenv.Root(), "internal/vgpu/testdata", name)
}

func gridX(e *record.Event) int {
	x, _, _ := e.Arg(record.ArgGrid).Dim3()
	return int(x)
}

func wantInStderr(t testing.TB, run *rocmtest.Run, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(run.Stderr), " "), phrase) {
			t.Errorf("stderr lacks %q:\n%s", phrase, run.Stderr)
		}
	}
}

// asPerfettoReadsIt returns a trace's GPU work, by Perfetto's engine and not by our reader.
func asPerfettoReadsIt(t *testing.T, rows perfettotest.Table, pid int) *rocmtest.Trace {
	t.Helper()
	var trace rocmtest.Trace
	track := &record.Track{Process: &record.Process{PID: pid}}
	for _, row := range rows {
		e := &record.Event{Track: track, Category: record.ParseCategory(row[0].(string)), Name: row[1].(string)}
		e.Start = record.Time(row[2].(int64))
		e.End = e.Start + record.Time(row[3].(int64))
		for i, name := range []string{record.ArgSymbol, record.ArgGrid, record.ArgBlock} {
			e.Args = append(e.Args, record.Arg{Name: name, Value: record.String(fmt.Sprint(row[4+i]))})
		}
		bytes, _ := row[7].(int64)
		e.Args = append(e.Args, record.Arg{Name: record.ArgBytes, Value: record.Int(bytes)})
		trace.Events = append(trace.Events, e)
	}
	return &trace
}

func TestPerfettoSeesWhatRanWithEightThreadsUnderDrift(t *testing.T) {
	t.Parallel()
	const launches, copies = 8 * 500, 8 * 10
	formats := map[string]struct {
		prefix string
		dims   func(slice, name string) string
	}{
		"trace.pftrace": {"debug.", func(slice, name string) string {
			return fmt.Sprintf("extract_arg(%s.arg_set_id, 'debug.%s')", slice, name)
		}},
		"trace.json.gz": {"args.", func(slice, name string) string {
			part := fmt.Sprintf("cast(extract_arg(%s.arg_set_id, 'args.%s[%%d]') as int)", slice, name)
			return fmt.Sprintf(part+"||','||"+part+"||','||"+part, 0, 1, 2)
		}},
	}
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for output, f := range formats {
			arg := func(slice, name string) string {
				return fmt.Sprintf("extract_arg(%s.arg_set_id, '%s%s')", slice, f.prefix, name)
			}
			run := rocmtest.Job{Output: output, Env: []string{"VGPU_CLOCK_DRIFT_PPM=500"}}.Run(t, work(t, r, "threads", 500)...)
			arrows := "select count(*) from flow join slice c on c.id = slice_out join slice g on g.id = slice_in where "
			tables := perfettotest.Query(t, run.TracePath,
				"select replace(replace(category, 'gpu_memcpy', 'copy'), 'gpu_memset', 'fill') kind, name, ts, dur, "+
					arg("s", "symbol")+", "+f.dims("s", "grid")+", "+f.dims("s", "block")+", cast("+arg("s", "bytes")+" as int)"+
					" from slice s where kind in ('kernel', 'copy', 'fill')",
				arrows+"g.name like 'spin%'",
				arrows+"c.name = 'hipLaunchKernel' and "+f.dims("c", "numBlocks")+" = "+f.dims("g", "grid"),
				arrows+"c.name = 'hipMemcpyAsync' and g.name like '% HtoD%' and "+arg("c", "sizeBytes")+" = "+arg("g", "bytes"))
			run.CheckTrace(asPerfettoReadsIt(t, tables[0], run.Truth()[0].PID))
			if all, right := tables[1].Int(), tables[2].Int(); all != launches || right != launches {
				t.Errorf("%s: %d arrows reach a kernel, %d from its own launch; want %d", output, all, right, launches)
			}
			if right := tables[3].Int(); right != copies {
				t.Errorf("%s: %d arrows reach a copy from its own call, want %d", output, right, copies)
			}
		}
	})
}

func TestEveryReleaseMatchesTheLog(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		basic, more := r.Build(t, ladder("hip_basic.hip")), r.Build(t, ladder("hip_more.hip"))
		memory := r.Build(t, ladder("hip_memory.hip"))
		a, b := rocmtest.CodeObject(t, ladder("module.hip")), rocmtest.CodeObject(t, ladder("module.hip"), "-DNAME=module_spin_b")
		for name, c := range map[string]struct {
			env     string
			command []string
		}{
			"threads":          {"VGPU_CLOCK_DRIFT_PPM=-300", work(t, r, "threads", 100)},
			"runtime signals":  {"GOTRACE_SIGNALS=runtime", work(t, r, "threads", 100)},
			"no counter clock": {"GOTRACE_CLOCK=boottime", work(t, r, "launches", 100, 1000, 0)},
			"basic":            {"", []string{basic}},
			"no copy engines":  {"HSA_ENABLE_SDMA=0", []string{basic}},
			"graph":            {"", []string{more, "graph"}},
			"peer":             {"", []string{more, "peer"}},
			"module":           {"", []string{more, "module", a, b}},
			"forks":            {"", []string{more, "forks"}},
			"host callback":    {"", []string{more, "host_sync"}},
			"pool":             {"", []string{memory, "pool"}},
			"ipc":              {"", []string{memory, "ipc"}},
			"virtual memory":   {"", []string{memory, "vmm"}},
		} {
			t.Run(name, func(t *testing.T) {
				job := rocmtest.Job{Flags: []string{"--vgpu=2"}, Env: strings.Fields(c.env)}
				trace := job.Run(t, c.command...).Check()
				causes := trace.Causes()
				for _, kernel := range trace.Of(record.Kernel, "spin", "module_spin") {
					if call := causes[kernel.Correlation]; call == nil || !strings.Contains(call.Name, "Launch") {
						t.Fatalf("%s comes from %v, not from a launch", kernel.Name, call)
					}
				}
			})
		}
	})
}

func TestClosingLines(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{}.Run(t, work(t, rocmtest.Newest, "launches", 25, 100000, 0)...)
	library, _ := filepath.EvalSymlinks(rocmtest.Newest.HIP(t))
	wantInStderr(t, run, "HIP 6.3", library, "25 of 25 launches have a kernel", "0 events dropped",
		"GPU times are simulated", "GPU busy", "spin", "wrote "+run.TracePath)
}

func TestAnEmptyTraceHasAReason(t *testing.T) {
	t.Parallel()
	wantInStderr(t, rocmtest.Job{}.Run(t, "true"), "did not touch a GPU")
}

func TestEachLayerAloneGivesItsOwnEventsAndNoOthers(t *testing.T) {
	t.Parallel()
	layers := map[string]record.Category{"hip": record.HIP, "hsa": record.HSA, "gpu": record.Kernel, "marker": record.Marker}
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for layer := range layers {
			trace := rocmtest.Job{Flags: []string{"--strict", "--trace", layer}}.Run(t, example(t, r, "pipeline"), "1").Trace()
			for other, category := range layers {
				if n := len(trace.Of(category)); (n > 0) != (other == layer) {
					t.Errorf("--trace %s gives %d events of %s", layer, n, other)
				}
			}
		}
	})
}

func TestEachCompressionLoads(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"deflate", "none"} {
		run := rocmtest.Job{Flags: []string{"--compress", kind}}.Run(t, work(t, rocmtest.Oldest, "launches", 25, 1000, 0)...)
		if n := perfettotest.Query(t, run.TracePath, "select count(*) from slice where category = 'kernel'")[0].Int(); n != 25 {
			t.Errorf("%s: %d kernels, want 25", kind, n)
		}
	}
}
