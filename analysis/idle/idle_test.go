package idle_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gotrace/analysis/idle"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

const us = record.Time(1000)

// A program plays a host thread and two GPUs, and keeps their events.
type program struct {
	events  tracetest.Events
	thread  *record.Track
	streams [2]*record.Track
	now     record.Time
	free    [2]record.Time // when each GPU will have done its work
}

func newProgram() *program {
	p := &record.Process{Rank: record.NoRank}
	x := &program{thread: &record.Track{Process: p}}
	for i := range x.streams {
		x.streams[i] = &record.Track{Kind: record.StreamTrack, Process: p, Device: &record.Device{Index: i}}
	}
	return x
}

func (x *program) host(c record.Category, name string, length record.Time) record.CorrelationID {
	id := record.CorrelationID(len(x.events) + 1)
	x.events = append(x.events, record.Event{Category: c, Name: name, Track: x.thread, Start: x.now, End: x.now + length, Correlation: id})
	x.now += length
	return id
}

func (x *program) queue(gpu int, call string, c record.Category, name string, length record.Time, args ...record.Arg) {
	id := x.host(record.HIP, call, 4*us)
	start := max(x.free[gpu], x.now+3*us)
	x.free[gpu] = start + length
	x.events = append(x.events, record.Event{Category: c, Name: name, Track: x.streams[gpu], Start: start, End: start + length, Correlation: id, Args: args})
}

func (x *program) launch(length record.Time) {
	x.queue(0, "hipLaunchKernel", record.Kernel, "k", length)
}

// wait is a call that returns extra after the GPU has run dry.
func (x *program) wait(call string, extra record.Time) {
	x.host(record.HIP, call, max(x.free[0]-x.now, 0)+extra)
}

func explain(events tracetest.Events) *idle.Result {
	a := idle.New()
	_ = events.Send(a)
	return a.Result()
}

func TestPlantedCauses(t *testing.T) {
	for _, c := range []struct {
		step     func(*program)
		cause    string
		min, max float64
		finding  string
	}{
		{func(x *program) { x.launch(100 * us); x.wait("hipFree", 900*us) }, "call hipFree", 1, 1, "allocation hipFree"},
		{func(x *program) { x.launch(100 * us); x.wait("hipDeviceSynchronize", 10*us) }, "call hipDeviceSynchronize", 1, 1, "synchronisation hipDeviceSynchronize"},
		{func(x *program) { x.launch(us) }, "launch_bound ", 1, 1, "tiny_kernels k"},
		{func(x *program) { x.launch(10 * us); x.now += 1000 * us }, "host ", 0.99, 1, ""},
		{func(x *program) { x.launch(10 * us); x.host(record.Recorder, "stall", 1000*us) }, "recorder ", 0.99, 1, ""},
		{func(x *program) {
			x.launch(10 * us)
			x.host(record.HIP, "hipMalloc", 300*us)
			x.host(record.Marker, "load", 700*us)
		}, "range load", 0.69, 0.71, "allocation hipMalloc"},
		{func(x *program) {
			x.queue(0, "hipMemcpyAsync", record.Copy, record.CopyHtoD, 500*us, record.Arg{Name: "pageable", Value: record.Bool(true)})
			x.launch(100 * us)
		}, "copy Copy HtoD", 1, 1, "pageable_copies Copy HtoD"},
		{func(x *program) { // a copy that nothing waits for is not the cause
			x.launch(10 * us)
			x.events = append(x.events, record.Event{Category: record.Copy, Track: x.streams[0], Start: x.now, End: x.now + 900*us})
			x.host(record.Marker, "load", 1000*us)
		}, "range load", 0.99, 1, ""},
		{func(x *program) {
			x.queue(1, "hipLaunchKernel", record.Kernel, "producer", 1000*us)
			x.host(record.HIP, "hipStreamWaitEvent", us)
			x.free[0] = x.free[1]
			x.launch(100 * us)
		}, "stream ", 1, 1, ""},
		{func(x *program) { x.launch(100 * us); x.free[0] += 1000 * us }, "unexplained ", 1, 1, ""},
	} {
		x := newProgram()
		for range 200 {
			c.step(x)
		}
		slices.Reverse(x.events)
		r := explain(x.events)
		first, finding := r.GPUs[0].Causes[0], ""
		if len(r.Findings) > 0 {
			finding = fmt.Sprint(r.Findings[0].Pattern, " ", r.Findings[0].Name)
		}
		if got := fmt.Sprint(first.Kind, " ", first.Name); got != c.cause || first.Share < c.min || first.Share > c.max || finding != c.finding {
			t.Errorf("want %q and %q, got %+v and %q", c.cause, c.finding, r.GPUs[0].Causes, finding)
		}
	}
}

func TestCausesAddUpToTheIdleTime(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		x := newProgram()
		other := &record.Track{Process: x.thread.Process, ID: 1}
		running := map[int]bool{}
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			start, length := rapid.IntRange(0, 200).Draw(t, "start"), rapid.IntRange(1, 30).Draw(t, "length")
			e := record.Event{
				Category: rapid.SampledFrom([]record.Category{record.Kernel, record.HIP, record.HIP, record.Marker, record.Copy, record.Barrier}).Draw(t, "category"),
				Name:     rapid.SampledFrom([]string{"hipLaunchKernel", "hipFree", "hipMemcpy", "hipStreamWaitEvent"}).Draw(t, "name"),
				Track:    rapid.SampledFrom([]*record.Track{x.thread, other}).Draw(t, "thread"),
				Start:    record.Time(start) * 10 * us, End: record.Time(start+length) * 10 * us,
				Correlation: record.CorrelationID(rapid.IntRange(0, 5).Draw(t, "id")),
			}
			if e.Category.IsGPUWork() {
				e.Track = x.streams[0]
			}
			for i := 0; i < length && e.Category == record.Kernel; i++ {
				running[start+i] = true
			}
			x.events = append(x.events, e)
		}
		r := explain(x.events)
		var sum int64
		for _, c := range r.Causes {
			sum += c.NS
		}
		if want := r.SpanNS - int64(len(running))*int64(10*us); sum != want || r.IdleNS != want {
			t.Errorf("causes add up to %d and idle time is %d; want %d", sum, r.IdleNS, want)
		}
	})
}
