//go:build linux && amd64

package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gotrace/internal/report"
	"gotrace/record"
)

const (
	// tolerance covers HIP's milliseconds as a float, its own conversion of the
	// GPU's clock, and the overlap that firmware gives neighbouring kernels.
	tolerance = 5 * time.Microsecond
	// Some releases time a kernel from a packet ahead of it, so it seems longer to them.
	mostShorter = 50 * time.Microsecond
)

// An account is what the workload says that it did on one GPU. It numbers its
// launches from 1: the timed ones, a burst on each of two streams, a graph's nodes.
type account struct {
	Device int         `json:"device"`
	Before record.Time `json:"before_ns"`
	After  record.Time `json:"after_ns"`
	Timed  []timing    `json:"timed"`
	Burst  int         `json:"burst"`
	Nodes  int         `json:"nodes"`
	// Replays is 0 if HIP ran the nodes once instead of capturing them.
	Replays   int   `json:"replays"`
	Computed  bool  `json:"computed"`
	Copied    bool  `json:"copied"`
	CopyBytes int64 `json:"copy_bytes"`
}

type timing struct {
	Duration time.Duration `json:"duration_ns"`
	// NextEvent is from the event before the first kernel to the one after this.
	NextEvent time.Duration `json:"next_event_ns"`
}

// A comparison is an account beside the part of the trace that is about it.
type comparison struct {
	account
	kernels map[int][]*record.Event // by the number of their launch
	calls   map[record.CorrelationID]*record.Event
	copies  map[string]int64 // bytes, by direction
}

func (a account) compare(events []*record.Event, simulated bool) []report.Check {
	c := comparison{a, map[int][]*record.Event{}, map[record.CorrelationID]*record.Event{}, map[string]int64{}}
	for _, e := range events {
		switch {
		case e.Category.IsCall():
			c.calls[e.Correlation] = e
		case e.Track.Device == nil || e.Track.Device.Index != a.Device || e.Flags&record.Unfinished != 0:
		case e.Category == record.Kernel && e.Name == "self_test_spin":
			number, _, _ := e.Arg(record.ArgGrid).Dim3()
			c.kernels[int(number)] = append(c.kernels[int(number)], e)
		case e.Category == record.Copy:
			c.copies[e.Name] += e.Arg(record.ArgBytes).Int()
		}
	}
	delete(c.calls, 0)
	checks := []report.Check{c.counts()}
	if checks[0].Verdict == report.OK {
		checks = append(checks, c.arrows(), c.order(), c.durations(), c.spacing(), c.hostClock())
	}
	return append(checks, c.transfers(), c.results(simulated))
}

func (s subject) failed(format string, args ...any) report.Check {
	return s.is(report.Fail, fmt.Sprintf(format, args...), reportThis)
}

func (c comparison) direct() int { return len(c.Timed) + 2*c.Burst }

// times returns those of a direct launch's kernel, as measured.
func (c comparison) times(number int) (start, end record.Time) { return c.kernels[number][0].Raw() }

func (c comparison) counts() report.Check {
	const s = subject("counts")
	left := maps.Clone(c.kernels)
	for number := 1; number <= c.direct()+c.Nodes; number++ {
		want := 1
		if number > c.direct() {
			want = max(c.Replays, 1)
		}
		if got := len(left[number]); got != want {
			return s.failed("launch %d has %d kernels in the trace, not %d", number, got, want)
		}
		delete(left, number)
	}
	if len(left) > 0 {
		return s.failed("the trace has kernels of %d launches that were never made", len(left))
	}
	if c.Replays == 0 {
		return s.ok("each of %d launches has one kernel; this HIP put none in the graph", c.direct()+c.Nodes)
	}
	return s.ok("each of %d launches has one kernel, and each of %d graph nodes has %d", c.direct(), c.Nodes, c.Replays)
}

func (c comparison) arrows() report.Check {
	const s = subject("arrows")
	for number := 1; number <= len(c.kernels); number++ {
		for _, kernel := range c.kernels[number] {
			call := c.calls[kernel.Correlation]
			if call == nil {
				return s.failed("the kernel of launch %d has no call", number)
			}
			launched := cmp.Or(call.Arg("gridDimX").Int(), call.Arg("globalWorkSizeX").Int())
			if replayed := number > c.direct() && c.Replays > 0; replayed && call.Name != "hipGraphLaunch" || !replayed && launched != int64(number) {
				return s.failed("the kernel of launch %d is joined to the wrong call, a %s", number, call.Name)
			}
			if start, _ := kernel.Raw(); call.Start.Sub(start) > tolerance {
				return s.failed("the kernel of launch %d starts %v before its call", number, call.Start.Sub(start))
			}
		}
	}
	return s.ok("every kernel is joined to its own call, and starts after it")
}

func (c comparison) order() report.Check {
	const s = subject("order")
	var worst time.Duration
	for number := 2; number <= c.direct(); number++ {
		_, previous := c.times(number - 1)
		start, end := c.times(number)
		if worst = max(worst, previous.Sub(start)); worst > tolerance || end < start {
			return s.failed("the kernel of launch %d lasts %v, and starts %v after the end of the one before", number, end.Sub(start), start.Sub(previous))
		}
		if changed := c.kernels[number][0].Track.ID != c.kernels[number-1][0].Track.ID; changed != (number == c.direct()-c.Burst+1) {
			return s.failed("the kernel of launch %d is on the wrong stream", number)
		}
	}
	return s.ok("kernels follow each other on each stream and across a wait; the largest overlap is %v", worst)
}

func (c comparison) durations() report.Check {
	const s = subject("durations")
	var shorter []time.Duration
	for i, t := range c.Timed {
		start, end := c.times(i + 1)
		if shorter = append(shorter, t.Duration-end.Sub(start)); shorter[i] < -tolerance {
			return s.failed("a kernel lasts %v in the trace, and %v by HIP's events", end.Sub(start), t.Duration)
		}
	}
	slices.Sort(shorter)
	median := shorter[(len(shorter)-1)/2]
	text := fmt.Sprintf("for %d kernels of up to %v, HIP's events give %v more than the trace at the median (%v to %v)",
		len(shorter), c.Timed[len(shorter)-1].Duration.Round(time.Microsecond), median, shorter[0], shorter[len(shorter)-1])
	if median > mostShorter {
		return s.failed("%s", text)
	}
	return s.ok("%s", text)
}

// spacing checks that the events' clock can be laid on the trace's, so that
// each event falls after one kernel and before the next.
func (c comparison) spacing() report.Check {
	const s = subject("spacing")
	first, _ := c.times(1)
	earliest, latest := -time.Hour, time.Duration(0) // for the first event, from that kernel's start
	for i, t := range c.Timed {
		_, end := c.times(i + 1)
		next, _ := c.times(i + 2)
		earliest, latest = max(earliest, end.Sub(first)-t.NextEvent), min(latest, next.Sub(first)-t.NextEvent)
	}
	if earliest-latest > tolerance {
		return s.failed("the events that HIP recorded between the kernels miss the gaps by %v", earliest-latest)
	}
	return s.ok("%d events that HIP recorded between the kernels all fall in the gaps", len(c.Timed)+1)
}

func (c comparison) hostClock() report.Check {
	const s = subject("host clock")
	lead, lag := time.Hour, time.Hour
	for _, kernels := range c.kernels {
		for _, kernel := range kernels {
			start, end := kernel.Raw()
			lead, lag = min(lead, start.Sub(c.Before)), min(lag, c.After.Sub(end))
		}
	}
	text := fmt.Sprintf("the first kernel starts %v after the program's own reading, and the last ends %v before its next",
		lead.Round(time.Microsecond), lag.Round(time.Microsecond))
	if min(lead, lag) < -tolerance {
		return s.failed("%s", text)
	}
	return s.ok("%s", text)
}

func (c comparison) transfers() report.Check {
	const s = subject("copies")
	const small = 1 << 20 // the runtime's own, as of the kernel's code
	for _, direction := range []string{record.CopyHtoD, record.CopyDtoH} {
		if got := c.copies[direction]; got < c.CopyBytes || got > c.CopyBytes+small {
			return s.failed("the trace has %d bytes of %q, not %d", got, direction, c.CopyBytes)
		}
	}
	return s.ok("%d MiB each way", c.CopyBytes>>20)
}

func (c comparison) results(simulated bool) report.Check {
	const s = subject("results")
	switch {
	case !c.Copied:
		return s.failed("copied bytes came back changed")
	case simulated:
		return s.ok("copied bytes came back as they went; the software GPU computes nothing")
	case !c.Computed:
		return s.failed("the last kernel's value is not in memory")
	}
	return s.ok("the kernels' value and the copied bytes are right")
}
