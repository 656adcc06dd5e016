package summary_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gotrace/analysis/summary"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	process = &record.Process{PID: 7, Rank: record.NoRank}
	thread  = &record.Track{Process: process, ID: 7}
	stream  = &record.Track{Kind: record.StreamTrack, Process: process, Device: &record.Device{Index: 1}, ID: 3}
)

// event takes arguments as pairs of a name and an int, a string or a Value.
func event(c record.Category, name string, start, end record.Time, args ...any) record.Event {
	e := record.Event{Category: c, Name: name, Track: thread, Start: start, End: end}
	if c.IsGPUWork() {
		e.Track = stream
	}
	for pair := range slices.Chunk(args, 2) {
		v, _ := pair[1].(record.Value)
		switch x := pair[1].(type) {
		case int:
			v = record.Int(int64(x))
		case string:
			v = record.String(x)
		}
		e.Args = append(e.Args, record.Arg{Name: pair[0].(string), Value: v})
	}
	return e
}

func flagged(flags record.Flags, e record.Event) record.Event {
	e.Flags = flags
	return e
}

func summarise(events ...record.Event) *summary.Result {
	s := summary.New()
	_ = tracetest.Events(events).Send(s)
	return s.Result(&record.Run{})
}

func check(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTotals(t *testing.T) {
	r := summarise(
		event(record.Kernel, "a", 0, 10, "vgprs", 8, "occupancy", 8, "occupancy_limit", "waves", "counter.W", 2),
		event(record.Kernel, "a", 20, 50, "vgprs", 8, "lds", 64, "occupancy", 4, "occupancy_limit", "LDS", "counter.W", 4),
		event(record.Kernel, "ncclDevKernel(int)", 40, 70),
		event(record.Copy, record.CopyHtoD, 60, 90, "bytes", 100),
		event(record.Fill, record.FillName, 95, 100, "bytes", 5),
		event(record.Barrier, "wait", 0, 100),
		event(record.HIP, "hipFree", 0, 5), event(record.HSA, "hsa_init", 0, 1),
		flagged(record.Failed, event(record.HIP, "hipMalloc", 6, 7, "result", "hipErrorOutOfMemory")),
		event(record.Marker, "ProfilerStep#1", 0, 10), event(record.Marker, "ProfilerStep#2", 10, 20),
	)
	check(t, []int64{r.Kernels.Count, r.Kernels.TotalNS, r.Copies.Count, r.Copies.Bytes, r.Fills.Bytes, r.Calls.Count, r.Calls.ByCategory["hsa"], r.Ranges[0].Count},
		[]int64{3, 70, 1, 100, 5, 2, 1, 2})
	g, a := r.GPUs[0], r.Kernels.ByName[0]
	check(t, []int64{g.SpanNS, g.BusyNS, g.ComputeNS, g.CollectiveNS, g.CopyNS}, []int64{100, 85, 40, 20, 25})
	check(t, a.Resources, summary.Resources{VGPRs: 8, LDS: 64, Occupancy: 4, OccupancyLimit: "LDS"})
	check(t, a.Counters, map[string]float64{"W": 3})
	check(t, r.Failed, []summary.Failure{{Name: "hipMalloc", Result: "hipErrorOutOfMemory", Count: 1, First: 6}})
}

func TestSumsUseRawTimesAndLeaveOutSuspectOnes(t *testing.T) {
	trimmed := flagged(record.Repaired, event(record.Kernel, "k", 10, 20))
	trimmed.RawStart, trimmed.RawEnd = 8, 20
	suspect := flagged(record.Repaired|record.Suspect, event(record.Kernel, "k", 20, 30))
	suspect.RawStart, suspect.RawEnd = 20, 1.6e9
	r := summarise(event(record.Kernel, "k", 0, 10), trimmed, suspect)
	check(t, []int64{r.Kernels.Count, r.Kernels.TotalNS, r.Repaired, r.Suspect, r.GPUs[0].BusyNS, r.WallNS}, []int64{3, 22, 2, 1, 30, 30})
}

func TestInFlight(t *testing.T) {
	events := []record.Event{
		flagged(record.Unfinished, event(record.HIP, "hipDeviceSynchronize", 60, 900)),
		flagged(record.Unfinished, event(record.Marker, "step", 0, 900)),
	}
	for i := 50; i > 0; i-- {
		e := event(record.Kernel, fmt.Sprint("k", i), record.Time(i), record.Time(i+1), "queue", 2)
		if i > 36 {
			e = flagged(record.Unfinished, event(record.Kernel, e.Name, 37, 900, "queue", 2, "position", i-37))
		}
		events = append(events, e)
	}
	for i, name := range []string{"x", "y", "z"} {
		events = append(events, flagged(record.Unfinished, event(record.Kernel, name, 0, 900, "queue", 5, "position", i, "candidate", record.Bool(i < 2))))
	}
	r := summarise(events...)
	known, batch := r.Queues[0], r.Queues[1]
	check(t, []any{r.Kernels.Count, known.LastFinished.Name, known.FirstUnfinished.Name, known.Behind}, []any{int64(36), "k36", "k37", int64(13)})
	check(t, []any{batch.FirstUnfinished == nil, len(batch.Candidates), batch.Behind}, []any{true, 2, int64(1)})
	check(t, []any{len(r.InFlight), r.InFlight[0].Name, r.InFlight[1].Name, r.InFlight[2].Name}, []any{19, "step", "hipDeviceSynchronize", "k37"})
}

func TestGraphs(t *testing.T) {
	var events []record.Event
	for replay := range 20 {
		for node := range 3 {
			start := record.Time(1000*replay + 20*node)
			e := event(record.Kernel, "k", start, start+record.Time(10+node), "graph", 12, "node", node, "captured_in", "layer0")
			e.Correlation = record.CorrelationID(replay + 1)
			events = append(events, e)
		}
	}
	r := summarise(events...)
	g := r.Graphs[0]
	check(t, []any{g.ID, g.Replays, g.OnGPU.MedianNS, g.OnGPU.Count, len(g.Nodes), g.Nodes[0].ID, g.Nodes[0].CapturedIn, r.Kernels.ByName[0].Count},
		[]any{int64(12), int64(20), int64(52), int64(20), 3, int64(2), "layer0", int64(60)})
}

func TestPeakMemoryInAnyOrder(t *testing.T) {
	r := summarise(
		event(record.Memory, record.FreeName, 3, 3, "bytes", 100, "device", 0),
		event(record.Memory, record.AllocName, 4, 4, "bytes", 30, "device", 0),
		event(record.Memory, record.AllocName, 1, 1, "bytes", 100, "device", 0),
		event(record.Memory, record.AllocName, 2, 2, "bytes", 20, "device", 0),
		event(record.Memory, record.AllocName, 2, 2, "bytes", 7),
	)
	owner := summary.OwnerOf(process)
	check(t, r.Memory, []summary.Memory{{owner, summary.Host, 1, 7, 7, 7}, {owner, 0, 3, 150, 120, 50}})
}

func TestBusyTimeAndQuantilesAgreeWithBruteForce(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		var events []record.Event
		var durations []int64
		covered, scale := map[int]bool{}, rapid.Int64Range(1, 1e7).Draw(t, "scale")
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			start, length := rapid.IntRange(-200, 200).Draw(t, "start"), rapid.IntRange(0, 30).Draw(t, "length")
			for i := range length {
				covered[start+i] = true
			}
			durations = append(durations, int64(length)*scale)
			events = append(events, event(record.Kernel, "k", record.Time(int64(start)*scale), record.Time(int64(start+length)*scale)))
		}
		slices.Sort(durations)
		r, median := summarise(events...), durations[(len(durations)-1)/2]
		if busy := r.GPUs[0].BusyNS; busy != int64(len(covered))*scale {
			t.Errorf("busy for %d, want %d", busy, int64(len(covered))*scale)
		}
		if got := r.Kernels.ByName[0].MedianNS; math.Abs(float64(got-median)) > 0.02*float64(median) {
			t.Errorf("median %d, want %d", got, median)
		}
	})
}

func TestBusyTimeBeyondTheWindow(t *testing.T) {
	const pairs = 200_000
	var events []record.Event
	for i := range record.Time(pairs) { // each pair covers 15 of 20
		events = append(events, event(record.Kernel, "k", 20*i+5, 20*i+15), event(record.Kernel, "k", 20*i, 20*i+10))
	}
	if g := summarise(events...).GPUs[0]; g.BusyNS != 15*pairs || g.UpperBound {
		t.Errorf("nearly in order: %+v", g)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	if g := summarise(events...).GPUs[0]; g.BusyNS < 15*pairs || g.BusyNS > g.SpanNS || !g.UpperBound {
		t.Errorf("shuffled: %+v", g)
	}
}

func TestEndlessNamesAreBounded(t *testing.T) {
	var events []record.Event
	for i := range 50_000 {
		events = append(events, event(record.Marker, fmt.Sprint("request ", i), 0, 1))
	}
	if ranges := summarise(events...).Ranges; len(ranges) > 40_000 || ranges[0].Name != summary.Others || int(ranges[0].Count)+len(ranges)-1 != len(events) {
		t.Errorf("%d names, the first %+v", len(ranges), ranges[0])
	}
}

func TestAnyEventsGiveJSON(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		text, err := json.Marshal(summarise(tracetest.Any().Draw(t, "events")...))
		if err != nil || strings.Contains(string(text), `"in_flight":null`) || strings.Contains(string(text), `"by_name":null`) {
			t.Fatalf("%s, %v", text, err)
		}
	})
}

func TestWriteDoesNotAllocate(t *testing.T) {
	var events tracetest.Events
	_ = tracetest.Launches(1000, &events)
	s := summary.New()
	_ = tracetest.Launches(200_000, s)
	if n := testing.AllocsPerRun(200, func() { _ = events.Send(s) }); n > 0 {
		t.Errorf("%v allocations for %d events", n, len(events))
	}
}

// BenchmarkWrite gives the CPU time of an event beyond that of making it.
func BenchmarkWrite(b *testing.B) {
	const launches = 500_000
	cost := func(sink record.Sink) float64 {
		began := tracetest.CPUTime()
		_ = tracetest.Launches(launches, sink)
		return float64(tracetest.CPUTime()-began) / launches / tracetest.EventsPerLaunch
	}
	var floor, total float64
	for b.Loop() {
		floor += cost(record.SinkFunc(func(*record.Event) error { return nil }))
		total += cost(summary.New())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((total-floor)/float64(b.N), "CPU-ns/event")
	b.ReportMetric(total/floor, "x-discarding")
}
