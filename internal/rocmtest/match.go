package rocmtest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gotrace/record"
)

// Tolerance is how far a recorded time may be from the true one.
const Tolerance = time.Microsecond

// match pairs each finished event with a packet of its process that ran at the
// same time and passes the test. It returns the packets that are left over.
func (r *Run) match(what string, events []*record.Event, want []Packet, fits func(Packet, *record.Event) bool) []Packet {
	r.t.Helper()
	slices.SortFunc(want, func(a, b Packet) int { return cmp.Compare(a.Begin, b.Begin) })
	matched := make([]bool, len(want))
	var worst time.Duration
	for _, e := range events {
		if e.Flags&record.Unfinished != 0 {
			continue
		}
		start, end := e.Raw()
		i, _ := slices.BinarySearchFunc(want, start-record.Time(Tolerance), func(p Packet, t record.Time) int { return cmp.Compare(p.Begin, t) })
		best, bestError := -1, Tolerance+1
		for ; i < len(want) && want[i].Begin.Sub(start) <= Tolerance; i++ {
			p := want[i]
			off := max(p.Begin.Sub(start).Abs(), p.End.Sub(end).Abs())
			if !matched[i] && off < bestError && p.PID == e.Track.Process.PID && fits(p, e) {
				best, bestError = i, off
			}
		}
		if best < 0 {
			r.t.Fatalf("the log has nothing within %v of %s at %d-%d, %v\n%s", Tolerance, e.Name, start, end, e.Args, r.Stderr)
		}
		matched[best], worst = true, max(worst, bestError)
	}
	var left []Packet
	for i, p := range want {
		if !matched[i] {
			left = append(left, p)
		}
	}
	r.t.Logf("%d %s match the log, at worst by %v", len(want)-len(left), what, worst)
	return left
}

// CheckKernels fails the test unless the trace is complete, and has each kernel
// of the log once, with its process, shape and times. It returns the trace.
func (r *Run) CheckKernels() *Trace {
	r.t.Helper()
	trace := r.Trace()
	if !trace.Complete() {
		r.t.Errorf("the trace is incomplete:\n%s", r.Stderr)
	}
	r.checkKernels(trace)
	return trace
}

func (r *Run) checkKernels(trace *Trace) {
	r.t.Helper()
	kernels := slices.DeleteFunc(trace.Of(record.Kernel), func(e *record.Event) bool {
		return strings.HasPrefix(e.Arg(record.ArgSymbol).String(), blitPrefix)
	})
	want := slices.DeleteFunc(r.Truth(), func(p Packet) bool { return !p.IsKernel() })
	left := r.match("kernels", kernels, want, func(p Packet, e *record.Event) bool {
		blocks := func(i int) uint32 { return (p.Grid[i] + p.Workgroup[i] - 1) / p.Workgroup[i] }
		return e.Arg(record.ArgSymbol).String() == p.Name &&
			e.Arg(record.ArgBlock).String() == record.Dim3(p.Workgroup[0], p.Workgroup[1], p.Workgroup[2]).String() &&
			e.Arg(record.ArgGrid).String() == record.Dim3(blocks(0), blocks(1), blocks(2)).String()
	})
	if len(left) > 0 {
		r.t.Fatalf("the trace lacks %d kernels, the first %+v\n%s", len(left), left[0], r.Stderr)
	}
}

// Check is CheckKernels for copies and fills too.
func (r *Run) Check() *Trace {
	r.t.Helper()
	trace := r.CheckKernels()
	r.checkCopies(trace)
	return trace
}

// CheckTrace compares another reading of the run's file with the log.
func (r *Run) CheckTrace(trace *Trace) {
	r.t.Helper()
	r.checkKernels(trace)
	r.checkCopies(trace)
}

func (r *Run) checkCopies(trace *Trace) {
	r.t.Helper()
	events := slices.Concat(trace.Of(record.Copy), trace.Of(record.Fill), trace.Of(record.Kernel, blitPrefix))
	left := r.match("copies and fills", events, transfers(r.Truth()), func(p Packet, e *record.Event) bool {
		if strings.HasPrefix(p.Name, blitPrefix) {
			return e.Arg(record.ArgSymbol).String() == p.Name
		}
		return e.Arg(record.ArgBytes).Uint() == p.Bytes
	})
	// ROCr's own shaders also load code, which is not the program's work.
	if left = slices.DeleteFunc(left, func(p Packet) bool { return strings.HasPrefix(p.Name, "<") }); len(left) > 0 {
		r.t.Fatalf("the trace lacks %d copies and fills, the first %+v\n%s", len(left), left[0], r.Stderr)
	}
}

// transfers returns the runtimes' own kernels, and what each engine did
// between a pair of timestamps as one packet. ROCr may split a copy over a gang
// of engines, of which only the first is timed, and waits for the rest.
func transfers(log []Packet) (list []Packet) {
	open, closed, ganged := map[[2]int]*Packet{}, map[[2]int]int{}, map[int]uint64{}
	for _, p := range log {
		engine := [2]int{p.PID, p.Queue}
		switch copying := open[engine]; {
		case p.Kind == "dispatch" && !p.IsKernel():
			list = append(list, p)
		case p.Kind == "sdma_timestamp" && copying == nil:
			open[engine] = &p
		case p.Kind == "sdma_timestamp":
			copying.End = p.Begin
			closed[engine], list = len(list), append(list, *copying)
			delete(open, engine)
		case copying != nil:
			copying.Bytes += p.Bytes
		case p.Kind == "sdma_copy":
			ganged[p.PID] += p.Bytes
		case p.Kind == "sdma_atomic":
			if i, leads := closed[engine]; leads {
				list[i].Bytes, ganged[p.PID] = list[i].Bytes+ganged[p.PID], 0
			}
		case p.Kind == "sdma_trap":
			delete(closed, engine)
		}
	}
	return list
}
