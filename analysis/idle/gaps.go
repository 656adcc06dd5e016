package idle

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"gotrace/internal/callname"
	"gotrace/record"
)

// What launching normally costs, in nanoseconds. On MI300 a launch call takes
// 3 to 5 µs and 19 at p99, and a queued kernel starts within about 10.
const (
	launchCall    = 50_000 // a longer call is a cause of its own
	launchLatency = 50_000 // from the call's return to the kernel's start
	betweenCalls  = 20_000 // of the host's own work before the next launch
)

// A launch is a call that may have caused GPU work.
type launch struct {
	span
	thread *thread
}

// A host is a process made ready for looking things up.
type host struct {
	*Analysis
	*process
	byID   []launch
	byTime []launch // for recorders that do not join calls to kernels
	// anyRange covers the ranges of all threads that launch, and of none.
	anyRange    layer
	counts      map[string]int64 // of calls
	waitsOnGPUs bool             // whether a stream ever waits for another
}

func (a *Analysis) newHost(p *process) *host {
	h := &host{Analysis: a, process: p, counts: map[string]int64{}}
	ranges, joined := p.shared, false
	for _, d := range p.devices {
		joined = joined || slices.ContainsFunc(d.kernels, func(s span) bool { return s.id != 0 })
		d.busy = flatten(slices.Concat(d.kernels, d.copies))
		d.copies, d.barriers = flatten(d.copies), flatten(d.barriers)
		slices.SortFunc(d.kernels, byStart)
	}
	for _, id := range slices.Sorted(maps.Keys(p.threads)) {
		t, launches := p.threads[id], false
		for _, call := range t.calls {
			n := &a.names[call.name]
			h.counts[n.text]++
			h.waitsOnGPUs = h.waitsOnGPUs || n.kind == callname.WaitEvent
			launches = launches || n.kind == callname.Launch
			if joined && call.id != 0 {
				h.byID = append(h.byID, launch{call, t})
			} else if !joined && n.kind == callname.Launch {
				h.byTime = append(h.byTime, launch{call, t})
			}
		}
		if launches {
			ranges = append(ranges, t.ranges...)
		}
		t.calls, t.ranges, t.offCPU = flatten(t.calls), flatten(t.ranges), flatten(t.offCPU)
	}
	h.anyRange = flatten(ranges)
	slices.SortFunc(h.byID, func(a, b launch) int { return cmp.Or(cmp.Compare(a.id, b.id), byStart(a.span, b.span)) })
	slices.SortFunc(h.byTime, func(a, b launch) int { return byStart(a.span, b.span) })
	return h
}

// launchOf finds the call that caused a kernel. Without ids, it takes the
// first launch since the GPU fell idle.
func (h *host) launchOf(kernel span, idleSince record.Time) (launch, bool) {
	if i, ok := slices.BinarySearchFunc(h.byID, kernel.id, func(l launch, id record.CorrelationID) int { return cmp.Compare(l.id, id) }); ok {
		return h.byID[i], true
	}
	i := sort.Search(len(h.byTime), func(i int) bool { return h.byTime[i].start >= idleSince })
	if i < len(h.byTime) && h.byTime[i].start < kernel.start {
		return h.byTime[i], true
	}
	return launch{}, false
}

// A walk goes through one device's gaps.
type walk struct {
	*host
	device *device
	causes causes

	// Of the current gap: the threads that launched the kernels on each side,
	// and the call, if any, that waited for the GPU to run dry.
	next, previous *thread
	drain          *name
}

func (h *host) explain(d *device) Breakdown {
	w := &walk{host: h, device: d, causes: causes{}}
	var b Breakdown
	latest := d.kernels[0] // of those so far, the last to end
	for _, k := range d.kernels[1:] {
		if k.start > latest.end {
			gap := Stretch{latest.end, int64(k.start - latest.end)}
			b.IdleNS, b.Longest = b.IdleNS+gap.NS, longer(b.Longest, gap)
			w.gap(latest, k)
		}
		if k.end >= latest.end {
			latest = k
		}
	}
	b.SpanNS = int64(latest.end - d.kernels[0].start)
	b.Causes = w.causes.list(b.IdleNS)
	w.tinyKernels()
	return b
}

// gap shares out the time between two kernels. Until the second is launched
// the host is the cause; after that, whatever the kernel is queued behind.
func (w *walk) gap(before, after span) {
	from, to := before.end, after.start
	call, known := w.launchOf(after, from)
	w.drain = nil
	if !known {
		w.queued(from, to)
		return
	}
	w.next, w.previous = call.thread, call.thread
	if earlier, ok := w.launchOf(before, before.start); ok {
		w.previous = earlier.thread
	}
	began, returned := min(max(call.start, from), to), min(max(call.end, from), to)
	if began > from {
		w.findDrain(from, began, to)
	}
	w.onHost(from, began, began-from <= betweenCalls)
	w.device.copies.split(began, returned, w.blameCopy, func(from, to record.Time) {
		if call.length() <= launchCall {
			w.blameLaunch(from, to)
		} else {
			w.next.offCPU.split(from, to, w.blameScheduler, func(from, to record.Time) { w.inCall(span{from, to, 0, call.name}) })
		}
	})
	w.queued(returned, to)
}

func waits(kind callname.Kind) bool {
	return kind == callname.Synchronize || kind == callname.BlockingCopy || kind == callname.Free
}

// findDrain looks for a call that was waiting as the GPU fell idle, and
// returned before the next launch.
func (w *walk) findDrain(from, launched, to record.Time) {
	for _, t := range []*thread{w.next, w.previous} {
		if call, ok := t.calls.at(from); ok && waits(w.names[call.name].kind) && call.end <= launched {
			w.drain = &w.names[call.name]
			if w.drain.kind != callname.Free {
				w.find(Synchronisation, w.drain.text, span{start: from, end: to}, t)
			}
			return
		}
	}
}

// onHost blames what the launching thread was doing, or failing that the
// thread that launched the kernel before: PyTorch hands over between two.
func (w *walk) onHost(from, to record.Time, brief bool) {
	outside := func(from, to record.Time) {
		if brief {
			w.blameLaunch(from, to)
			return
		}
		inRange := func(s span) { w.blame(InRange, w.names[s.name].text, s.start, s.end) }
		w.next.ranges.split(from, to, inRange, func(from, to record.Time) {
			w.anyRange.split(from, to, inRange, func(from, to record.Time) { w.blame(Elsewhere, "", from, to) })
		})
	}
	inCall := func(s span) {
		switch kind := w.names[s.name].kind; {
		case waits(kind) || kind == callname.AsyncCopy:
			w.device.copies.split(s.start, s.end, w.blameCopy, func(from, to record.Time) { w.inCall(span{from, to, 0, s.name}) })
		case brief && kind != callname.Allocate:
			w.blameLaunch(s.start, s.end)
		default:
			w.inCall(s)
		}
	}
	w.next.offCPU.split(from, to, w.blameScheduler, func(from, to record.Time) {
		w.next.calls.split(from, to, inCall, func(from, to record.Time) { w.previous.calls.split(from, to, inCall, outside) })
	})
}

// queued blames a stretch in which the next kernel had been launched.
func (w *walk) queued(from, to record.Time) {
	w.device.copies.split(from, to, w.blameCopy, func(from, to record.Time) {
		if to-from <= launchLatency {
			w.blameLaunch(from, to)
			return
		}
		otherStream := func(s span) { w.blame(OtherStream, "", s.start, s.end) }
		rest := func(from, to record.Time) { w.blame(Unexplained, "", from, to) }
		for _, d := range w.devices {
			if further := rest; d != w.device && w.waitsOnGPUs {
				rest = func(from, to record.Time) { d.busy.split(from, to, otherStream, further) }
			}
		}
		w.device.barriers.split(from, to, otherStream, rest)
	})
}

func (w *walk) inCall(s span) {
	n := &w.names[s.name]
	if n.category == record.Recorder {
		w.blame(Recorder, "", s.start, s.end)
		return
	}
	w.blame(InCall, n.text, s.start, s.end)
	if n.kind == callname.Allocate || n.kind == callname.Free {
		w.find(Allocation, n.text, s, w.next)
	}
}

func (w *walk) blameScheduler(s span) { w.blame(OffCPU, "", s.start, s.end) }

func (w *walk) blameCopy(s span) {
	n := &w.names[s.name]
	w.blame(Copy, n.text, s.start, s.end)
	if n.pageable {
		w.find(PageableCopies, n.text, s, nil)
	}
}

// blameLaunch charges the cost of launching to a call that drained the GPU,
// since otherwise the launch would have been hidden behind running work.
func (w *walk) blameLaunch(from, to record.Time) {
	if w.drain != nil {
		w.blame(InCall, w.drain.text, from, to)
	} else {
		w.blame(LaunchBound, "", from, to)
	}
}

func (w *walk) blame(kind Kind, name string, from, to record.Time) {
	if to <= from {
		return
	}
	c := w.causes.of(kind, name)
	c.NS += int64(to - from)
	c.Longest = longer(c.Longest, Stretch{from, int64(to - from)})
	if kind == InCall {
		c.Calls = w.counts[name]
	}
}
