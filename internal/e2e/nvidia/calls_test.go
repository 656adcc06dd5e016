//go:build linux && amd64

package nvidia

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gotrace/analysis/summary"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// A scene is one program of calls.cu, with what its trace must hold.
type scene struct {
	name   string
	paused bool
	status int
	check  func(*testing.T, *rocmtest.Trace)
}

var scenes = []scene{
	{name: "tour", check: checkTour},
	{name: "hang", status: 137, check: checkHang},
	{name: "fault", check: checkFault},
	{name: "leave", check: checkLeave},
	{name: "window", paused: true, check: checkWindow},
}

// releases returns the environment that selects each CUPTI.
func releases() map[string][]string {
	all := map[string][]string{"13": nil}
	if *cupti12 != "" {
		all["12"] = []string{"GOTRACE_CUPTI=" + *cupti12}
	}
	return all
}

func TestScenes(t *testing.T) {
	program := calls(t)
	for release, env := range releases() {
		for _, s := range scenes {
			t.Run(s.name+"-"+release, func(t *testing.T) {
				j := job{env: env, status: s.status}
				if s.paused {
					j.flags = []string{"--paused"}
				}
				r := j.run(t, program, s.name)
				t.Log(r.Stderr)
				if s.name == "tour" && r.Stdout != "8\n" {
					t.Errorf("the program printed %q, want 8", r.Stdout)
				}
				s.check(t, r.Trace())
			})
		}
	}
}

func TestThreadsAndReset(t *testing.T) {
	for release, env := range releases() {
		t.Run(release, func(t *testing.T) {
			trace := job{env: env}.run(t, calls(t), "threads").Trace()
			wantComplete(t, trace)
			equal(t, "work", workByCall(t, trace), map[string]int{
				"cudaLaunchKernel → on_thread()": 200_000, "cudaLaunchKernel → queued()": 1,
			})
			t.Log("repairs:", trace.Repairs)
		})
	}
}

func TestProgramRunsWithoutCUPTI(t *testing.T) {
	r := job{env: []string{"GOTRACE_CUPTI=/nowhere/libcupti.so"}}.run(t, calls(t), "tour")
	equal(t, "output", r.Stdout, "8\n")
	wantGap(t, r.Trace(), "CUPTI is missing")
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// workByCall counts GPU work by the call that its arrow comes from, and checks every arrow.
func workByCall(t *testing.T, trace *rocmtest.Trace) map[string]int {
	t.Helper()
	counts, causes, arrows := map[string]int{}, trace.Causes(), map[*record.Event][]uint32{}
	for _, e := range trace.Events {
		if !e.Category.IsGPUWork() {
			continue
		}
		call := causes[e.Correlation]
		if call == nil {
			counts["→ "+e.Name]++
			continue
		}
		if e.Start <= call.Start {
			t.Fatalf("%s starts %v before its %s", e.Name, call.Start.Sub(e.Start), call.Name)
		}
		counts[call.Name+" → "+e.Name]++
		arrows[call] = append(arrows[call], e.Ordinal)
	}
	for call, ordinals := range arrows {
		slices.Sort(ordinals)
		if len(slices.Compact(ordinals)) != int(call.Caused) || ordinals[call.Caused-1] != call.Caused-1 {
			t.Fatalf("%s starts %d arrows, and its work ends %v", call.Name, call.Caused, ordinals)
		}
	}
	return counts
}

// wantArgs checks that some event of that name has these arguments, and returns it.
func wantArgs(t *testing.T, trace *rocmtest.Trace, category record.Category, name string, args ...string) *record.Event {
	t.Helper()
	var seen [][]string
	for _, e := range trace.Of(category, name) {
		var has []string
		for _, arg := range e.Args {
			has = append(has, arg.Name+"="+arg.Value.String())
		}
		if !slices.ContainsFunc(args, func(arg string) bool { return !slices.Contains(has, arg) }) {
			return e
		}
		seen = append(seen, has)
	}
	t.Fatalf("no %s has %v; there are %v", name, args, seen)
	return nil
}

func checkTour(t *testing.T, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "work", workByCall(t, trace), map[string]int{
		"cudaMemcpy → Copy HtoD": 1, "cudaMemsetAsync → Fill": 1, "cudaMemcpyAsync → Copy DtoH": 1,
		"cudaLaunchKernel → add(float*, float)": 1, "cudaLaunchKernel → spin(long)": 1, "cudaLaunchKernel → on_thread()": 1,
		"cudaLaunchKernelExC → clustered()": 1, "cuLaunchKernel → by_driver()": 1,
		"cudaGraphLaunch → captured(float*)": 3, "cudaGraphLaunch → Copy DtoD": 3,
	})
	equal(t, "launches", trace.Launched, 8)
	equal(t, "unfinished", inFlight(trace), nil)
	equal(t, "calls of the driver's launch, which the runtime's must not add to", len(trace.Of(record.CUDA, "cuLaunchKernel")), 1)
	if len(trace.Devices) != 1 || !strings.HasPrefix(trace.Devices[0].Model, "NVIDIA") || trace.Devices[0].ComputeUnits == 0 {
		t.Errorf("the devices are %+v", trace.Devices)
	}

	wantArgs(t, trace, record.CUDA, "cudaLaunchKernel", "gridDim=4,1,1", "blockDim=256,1,1", "sharedMem=128", "result=cudaSuccess")
	wantArgs(t, trace, record.CUDA, "cudaLaunchKernelExC", "config.gridDim=2,3,1")
	wantArgs(t, trace, record.CUDA, "cuLaunchKernel", "gridDimX=5", "blockDimX=64", "result=CUDA_SUCCESS")
	wantArgs(t, trace, record.CUDA, "cudaMemcpy", "count=4096", "kind=cudaMemcpyHostToDevice")
	wantArgs(t, trace, record.CUDA, "cudaGetFuncBySymbol", "result=cudaSuccess") // one that is not described
	if e := wantArgs(t, trace, record.CUDA, "cudaSetDevice", "device=1000", "result=cudaErrorInvalidDevice"); e.Flags&record.Failed == 0 {
		t.Error("cudaSetDevice is not marked as failed")
	}
	if e := wantArgs(t, trace, record.CUDA, "cudaStreamQuery", "result=cudaErrorNotReady"); e.Flags != 0 || e.Arg("repeats").Uint() < 2 {
		t.Errorf("the polls are not folded into one call that has not failed: %+v", e)
	}

	add := wantArgs(t, trace, record.Kernel, "add", "symbol=_Z3addPff", "grid=4,1,1", "block=256,1,1", "lds=128", "device=0")
	equal(t, "the stream's name", add.Track.Name, "compute")
	spin := wantArgs(t, trace, record.Kernel, "spin")
	if d := spin.Duration(); d < 19900*time.Microsecond || d > 22*time.Millisecond {
		t.Errorf("a kernel of 20 ms took %v", d)
	}
	// The two clocks agree if the polls stop when the kernel does.
	if late := wantArgs(t, trace, record.CUDA, "cudaStreamQuery", "result=cudaSuccess").End.Sub(spin.End); late < -100*time.Microsecond || late > 5*time.Millisecond {
		t.Errorf("the host saw the kernel end %v after it did", late)
	}
	wantArgs(t, trace, record.Kernel, "captured", "node=0", "captured_in=capture")
	wantArgs(t, trace, record.Copy, record.CopyDtoD, "node=1", "bytes=4096", "src_device=0", "dst_device=0")
	wantArgs(t, trace, record.Copy, record.CopyHtoD, "bytes=4096", "src_memory=pageable", "dst_memory=device")
	wantArgs(t, trace, record.Copy, record.CopyDtoH, "dst_memory=pinned")
	wantArgs(t, trace, record.Fill, record.FillName, "bytes=8192")
	if !slices.ContainsFunc(trace.Of(record.GPUMarker, "work"), func(e *record.Event) bool {
		return e.Track.ID == spin.Track.ID && e.Start <= add.Start && e.End == spin.End
	}) {
		t.Error("the range is not drawn over its kernels")
	}

	address := wantArgs(t, trace, record.CUDA, "cudaMalloc", "size=8192").Arg("devPtr").String()
	wantArgs(t, trace, record.Memory, record.FreeName, "address="+address, "bytes=8192", "pool=device")
	inUse := map[string][]float64{}
	for _, e := range trace.Of(record.Memory) {
		if e.Kind == record.Counter {
			inUse[e.Track.Name] = append(inUse[e.Track.Name], e.Value)
		}
	}
	equal(t, "memory", inUse, map[string][]float64{"Memory in use": {4096, 12288, 4096}, "Pinned host memory": {4096, 0}})
}

// inFlight returns what the summary lists as unfinished.
func inFlight(trace *rocmtest.Trace) (names []string) {
	s := summary.New()
	for _, e := range trace.Events {
		_ = s.Write(e)
	}
	for _, op := range s.Result(trace.Run).InFlight {
		if op.Candidate {
			op.Name += " perhaps"
		} else if op.Position != nil {
			op.Name = fmt.Sprint(op.Name, " at ", *op.Position)
		}
		names = append(names, op.Name)
	}
	slices.Sort(names)
	return names
}

func checkHang(t *testing.T, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "work", workByCall(t, trace), map[string]int{
		"cudaLaunchKernel → add(float*, float)": 5, "cudaLaunchKernel → spin(long)": 1, "cudaLaunchKernel → queued()": 1,
	})
	equal(t, "unfinished", inFlight(trace), []string{"cudaDeviceSynchronize", "queued() at 1", "spin(long) at 0"})
}

func checkFault(t *testing.T, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "work", workByCall(t, trace), map[string]int{"cudaLaunchKernel → add(float*, float)": 3, "cudaLaunchKernel → faulty()": 1})
	if e := trace.Of(record.CUDA, "cudaDeviceSynchronize")[0]; e.Flags&record.Failed == 0 {
		t.Errorf("the wait returned %v", e.Arg(record.ArgResult))
	}
	// The fault takes the times of the kernels before it along, and none of those may get the blame.
	if unfinished := inFlight(trace); !slices.Contains(unfinished, "faulty() perhaps") && !slices.Equal(unfinished, []string{"faulty() at 0"}) {
		t.Errorf("the unfinished work is %q", unfinished)
	}
}

func checkLeave(t *testing.T, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "work", workByCall(t, trace), map[string]int{"cudaLaunchKernel → spin(long)": 1})
	equal(t, "unfinished", inFlight(trace), []string{"spin(long) at 0"})
}

func checkWindow(t *testing.T, trace *rocmtest.Trace) {
	wantComplete(t, trace)
	equal(t, "work", workByCall(t, trace), map[string]int{"cudaLaunchKernel → add(float*, float)": 3})
	equal(t, "windows", len(trace.Windows), 1)
	names := map[string]bool{}
	for _, e := range trace.Of(record.CUDA, "cuda") {
		names[e.Name] = true
	}
	equal(t, "calls", slices.Sorted(maps.Keys(names)), []string{"cudaLaunchKernel", "cudaProfilerStart", "cudaProfilerStop"})
}
