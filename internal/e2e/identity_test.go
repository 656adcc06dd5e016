//go:build linux && amd64

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/internal/kernelname"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func summaryOf(trace *rocmtest.Trace) *summary.Result {
	s := summary.New()
	for _, e := range trace.Events {
		_ = s.Write(e)
	}
	return s.Result(trace.Run)
}

func TestDevicesHaveHIPsIndexAndTheirAddress(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for _, visible := range []string{"HIP_VISIBLE_DEVICES=3,1", "ROCR_VISIBLE_DEVICES=2,0"} {
			job := rocmtest.Job{Flags: []string{"--vgpu=4"}, Env: []string{visible}}
			if r == rocmtest.Newest { // 5.2.3 wants a NUMA node of the host for each
				job.Env = append(job.Env, "VGPU_CPUS=2")
			}
			run := job.Run(t, work(t, r, "devices")...)
			addresses, kernels := strings.Fields(run.Stdout), run.Check().Of(record.Kernel, "spin")
			if len(addresses) != 2 || len(kernels) != 2 {
				t.Fatalf("%s: devices %v ran %d kernels, want 2", visible, addresses, len(kernels))
			}
			for _, k := range kernels {
				index := gridX(k) - 1
				if d := k.Track.Device; d.Index != index || d.PCI != addresses[index] || d.Arch != "gfx90a" || d.MemoryBytes != 4<<30 {
					t.Errorf("%s: HIP's device %d at %s is shown as %+v", visible, index, addresses[index], d)
				}
			}
		}
	})
}

func TestWorkIsOnItsStreamThoughQueuesAndHandlesAreShared(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		trace := rocmtest.Job{}.Run(t, work(t, r, "streams", 8, 5)...).Check()
		handles, queues := map[record.Value]bool{}, map[record.Value]bool{}
		for _, call := range trace.Of(record.HIP, "hipStreamCreate") {
			handles[call.Arg("stream")] = true
		}
		for _, k := range trace.Of(record.Kernel, "spin") {
			if queues[k.Arg(record.ArgQueue)] = true; k.Track.ID != int64(gridX(k)) {
				t.Errorf("the kernel of stream %d is on stream %d", gridX(k), k.Track.ID)
			}
		}
		copies := trace.Of(record.Copy)
		for _, c := range copies {
			if stream := c.Arg(record.ArgBytes).Int() / 256; c.Track.ID != stream {
				t.Errorf("the copy of stream %d is on stream %d", stream, c.Track.ID)
			}
		}
		if len(copies) != 40 || len(handles) == 40 || len(queues) > 4*5 {
			t.Errorf("%d copies, %d handles, %d queues; want 40 copies, with handles reused and queues shared", len(copies), len(handles), len(queues))
		}
	})
}

func TestHundredsOfStreamsStayReadable(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{}.Run(t, work(t, rocmtest.Newest, "streams", 500, 1)...)
	run.Check()
	got := perfettotest.Query(t, run.TracePath,
		"select count(*), count(distinct track.name) from slice join track on track.id = track_id where category = 'kernel' and slice.name like 'spin%'")
	if kernels, rows := got[0][0][0].(int64), got[0][0][1].(int64); kernels != 500 || rows > 33 {
		t.Errorf("%d kernels on %d rows, want 500 on at most 33", kernels, rows)
	}
}

func TestCopiesHaveTheirDirectionAndBytesOnce(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		for _, engines := range []string{"HSA_ENABLE_SDMA=1", "HSA_ENABLE_SDMA=0"} {
			run := rocmtest.Job{Flags: []string{"--vgpu=2"}, Env: []string{engines}}.Run(t, work(t, r, "copies")...)
			trace := run.Check()
			transfers := slices.Concat(trace.Of(record.Copy), trace.Of(record.Fill))
			var got strings.Builder
			for _, call := range trace.Of(record.HIP, "hipMemcpy", "hipMemset") {
				if call.Correlation == 0 {
					continue // HIP called its own export
				}
				var names []string
				var bytes int64
				for _, e := range transfers {
					if e.Correlation == call.Correlation {
						names, bytes = append(names, e.Name), bytes+e.Arg(record.ArgBytes).Int()
					}
				}
				fmt.Fprintln(&got, strings.Join(slices.Compact(names), "+"), bytes)
			}
			if got.String() != run.Stdout {
				t.Errorf("%s: the trace has\n%sbut the program did\n%s", engines, &got, run.Stdout)
			}
		}
	})
}

func TestGraphNodesKeepTheirNumberAndRange(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		trace := rocmtest.Job{}.Run(t, work(t, r, "graph", 64, 8)...).Check()
		kernels, causes := trace.Of(record.Kernel, "spin"), trace.Causes()
		for _, k := range kernels {
			node := gridX(k) - 1
			if k.Arg(record.ArgGraph).Int() != 1 || k.Arg(record.ArgNode).Int() != int64(node) ||
				k.Arg(record.ArgCapturedIn).String() != fmt.Sprint("layer ", node/8) || causes[k.Correlation].Name != "hipGraphLaunch" {
				t.Fatalf("node %d has %v", node, k.Args)
			}
		}
		s := summaryOf(trace)
		if len(kernels) != 512 || trace.Launches != 512 || len(s.Graphs) != 1 || s.Graphs[0].Replays != 8 {
			t.Errorf("%d kernels of %d launched, in %+v; want 512 in 8 replays", len(kernels), trace.Launches, s.Graphs)
		}
	})
}

func TestALongNameHasThreeFormsAndVariantsStayApart(t *testing.T) {
	t.Parallel()
	kernels := rocmtest.Job{}.Run(t, work(t, rocmtest.Newest, "names")...).Check().Of(record.Kernel, "void generic<")
	if len(kernels) != 2 {
		t.Fatalf("%d kernels, want 2", len(kernels))
	}
	short := kernelname.Distinct([]string{kernels[0].Name, kernels[1].Name}, 80)
	for i, k := range kernels {
		if len(k.Name) < 5000 || !strings.Contains(k.Name, fmt.Sprintf("1099>, %d>(", i+1)) ||
			!strings.HasPrefix(k.Arg(record.ArgSymbol).String(), "_Z7generic") || len(short[k.Name]) > 100 {
			t.Errorf("name %.60s… of %d bytes, symbol %.20s…, short form %q", k.Name, len(k.Name), k.Arg(record.ArgSymbol), short[k.Name])
		}
	}
	if first := short[kernels[0].Name]; first == short[kernels[1].Name] {
		t.Errorf("both are shortened to %q", first)
	}
}

func TestRuntimeEvents(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		trace := rocmtest.Job{Env: []string{"VGPU_SCRATCH=1"}}.Run(t, work(t, r, "memory")...).Check()
		const mib, slack = 1 << 20, 40 << 20 // the runtime allocates a little for itself
		memory := summaryOf(trace).Memory
		i := slices.IndexFunc(memory, func(m summary.Memory) bool { return m.Device == 0 })
		if i < 0 || memory[i].PeakBytes/slack != 320*mib/slack || (memory[i].UnfreedBytes-64*mib)/slack != 0 {
			t.Errorf("memory is %+v, want a GPU's peak of 320 MiB with 64 MiB unfreed", memory)
		}
		k := trace.Of(record.Kernel, "hungry")[0]
		if k.Arg(record.ArgLDS).Int() != 1024+512 || k.Arg(record.ArgScratch).Int() < 4096 || k.Arg(record.ArgWavefront).Int() != 64 ||
			k.Arg(record.ArgKernarg).Int() < 12 || k.Arg(record.ArgVGPRs).Int() == 0 || k.Arg(record.ArgSGPRs).Int() == 0 {
			t.Errorf("the kernel's resources are %v", k.Args)
		}
		want := []string{"Queue created", "Code object loaded"}
		if r.Release != "5.2.3" && r.Release != "6.0.2" { // their ROCr has no way to tell a tool
			want = append(want, "Scratch requested", "Scratch allocated")
		}
		for _, name := range want {
			if len(trace.Of(record.Runtime, name)) == 0 {
				t.Errorf("no event %q", name)
			}
		}
	})
}
