//go:build linux

package correlate

import (
	"cmp"
	"maps"
	"slices"

	"gotrace/record"
	"gotrace/record/wire"
)

// A request is a CUDA call whose GPU work has not all been reported.
type request struct {
	id          uint32 // CUPTI's
	fn          *cudaFunction
	correlation record.CorrelationID
	start, end  record.Time
	context     *cudaContext
	lane        *lane
	kernel      *kernel // a launch's
	within      *span

	// Only its work tells how many arrows start at a call such as a graph's
	// launch. So that call alone is held back, until no more work comes.
	call     *record.Event
	seen     uint32
	lastSeen record.Time // when that was counted, or the work was found to have ended
}

const (
	// reportDelay is two of the agent's flushes, within which it reports work that has ended.
	reportDelay = 250_000_000
	// reportPatience is far more than lies between the reports of work that
	// ended together, or between one and the return of a call that waited for it.
	reportPatience = 500_000_000
	// lossPatience is how long after it has ended work may still be reported.
	lossPatience = 10_000_000_000
	// cuptiCostNS is about what CUPTI adds to a launch, as docs/guide/nvidia.md measures it.
	cuptiCostNS = 3000
)

// request notes a call that asked for GPU work, and reports whether it holds it back.
func (p *Process) request(id uint32, f *cudaFunction, more *wire.CUDACall, t *thread, call *record.Event) (held bool) {
	const apartFromHIP = 1 << 40
	c := p.cuda
	var q *request
	if n := len(c.spare); n > 0 {
		q, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		q = new(request)
	}
	c.numbered++
	p.run.OverheadNS += cuptiCostNS
	context := c.context(more.Context)
	*q = request{
		id: id, fn: f, correlation: p.correlation(apartFromHIP + c.numbered), start: call.Start, end: call.End,
		context: context, lane: context.laneOf(f, t, call), within: t.innermost().hold(),
	}
	if f.work == launchWork {
		q.kernel = c.kernelAt(more.Symbol)
	}
	call.Correlation, call.Caused = q.correlation, 1
	if f.many {
		q.call = new(call.Clone())
	}
	if old := c.requests[id]; old != nil { // the ids have wrapped around; its call is in the event being built
		p.releaseSpan(old.within)
	}
	c.requests[id] = q
	return f.many
}

// ended reports whether the request's work is known to have run.
func (q *request) ended() bool { return q.end <= max(q.lane.done, q.context.done) }

// graph returns the handle of the graph that the request launched, or 0.
func (q *request) graph() uint64 {
	if q.fn.work != replayWork {
		return 0
	}
	return q.call.Args[0].Value.Uint()
}

// heldCall returns the call that was held back, with the work that has come.
func (p *Process) heldCall(q *request, caused uint32) *record.Event {
	e := p.begin(record.Span, record.CUDA, q.call.Name, q.call.Track, q.start, q.end)
	if e.Args = append(e.Args, q.call.Args...); caused > 0 {
		e.Correlation, e.Caused = q.correlation, caused
	}
	return e
}

// conclude stops waiting for a request's work.
func (p *Process) conclude(q *request) {
	c := p.cuda
	delete(c.requests, q.id)
	if q.call != nil {
		p.write(p.heldCall(q, q.seen))
	}
	p.releaseSpan(q.within)
	if len(c.spare) < maxSpareCauses {
		c.spare = append(c.spare, q)
	}
}

func (c *cudaState) oldestFirst() []*request {
	return slices.SortedFunc(maps.Values(c.requests), func(a, b *request) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.id, b.id))
	})
}

// partly reports whether a graph has had less work than on its last launch, and may still run.
func (c *cudaState) partly(q *request) bool { return q.seen < c.replayed[q.graph()] && !q.ended() }

// tidyCUDA lets go of what has waited long enough.
func (p *Process) tidyCUDA() {
	const mostGraphs = 1 << 16
	c := p.cuda
	if c == nil {
		return
	}
	p.matchEarly(p.drained - reportPatience)
	lossy := c.lossy || p.run.Dropped[lostToMemory] > 0
	if len(c.replayed) > mostGraphs {
		clear(c.replayed)
	}
	for _, q := range c.oldestFirst() {
		switch waited := p.drained - q.lastSeen; {
		case q.seen > 0:
			if waited > reportPatience && !c.partly(q) {
				if q.graph() != 0 {
					c.replayed[q.graph()] = q.seen
				}
				p.conclude(q)
			}
		case !q.ended():
		case q.lastSeen == 0:
			q.lastSeen = p.drained
		case waited > lossPatience && (q.kernel == nil || lossy): // an empty copy or graph has no work
			p.countLaunch(q.kernel != nil, false)
			p.conclude(q)
		}
	}
}

func (p *Process) countLaunch(asked, seen bool) {
	if asked && !p.ignored {
		if p.launches.asked++; seen {
			p.launches.seen++
		}
	}
}

// inFlight reports whether a request's work may still be queued or running.
func (c *cudaState) inFlight(q *request) bool {
	return !c.stopped && q.end > c.exitedAt && !q.ended() && (q.seen == 0 || c.partly(q))
}

// settleCUDA accounts for a process that has ended. What it leaves is unfinished.
func (p *Process) settleCUDA() {
	c := p.cuda
	if c == nil {
		return
	}
	p.matchEarly(p.drained + 1)
	for _, w := range c.running {
		p.countLaunch(w.category == record.Kernel, true)
	}
	for _, q := range c.oldestFirst() {
		switch {
		case c.inFlight(q):
			p.countLaunch(q.kernel != nil, true)
			p.releaseSpan(q.within)
			continue
		case q.seen > 0 || c.stopped || p.ignored:
		case q.end <= c.exitedAt:
			p.countLaunch(q.kernel != nil, false)
		default:
			p.run.Dropped[lostUnreported]++
		}
		p.conclude(q)
	}
}

// unfinishedCUDA writes what is held back, and the work that is in flight.
func (p *Process) unfinishedCUDA(sink record.Sink, now record.Time) {
	c := p.cuda
	if c == nil {
		return
	}
	write := func(e *record.Event) { _ = sink.Write(e) } // a sink reports its error again when it is finished
	for i := range c.early {
		if w := &c.early[i]; w.Running == 0 {
			write(p.timedWorkEvent(w))
		}
	}
	var streams []*record.Track
	waiting := map[*record.Track][]record.Event{}
	add := func(e *record.Event, since record.Time) {
		if e.Start = since; waiting[e.Track] == nil {
			streams = append(streams, e.Track)
		}
		waiting[e.Track] = append(waiting[e.Track], e.Clone())
	}
	for i := range c.running {
		w := &c.running[i]
		add(p.workEvent(w), max(w.earliest, c.streamOf(w).last.end))
	}
	for _, q := range c.oldestFirst() {
		caused := q.seen
		if c.inFlight(q) {
			caused++
			add(p.requestedEvent(q))
		}
		if q.call != nil {
			write(p.heldCall(q, caused))
		}
	}
	for _, track := range streams {
		// The first is the one that runs only if CUPTI would have reported its end.
		work := waiting[track]
		certain := !c.faulted && (c.exitedAt != 0 || now-work[0].Start > reportDelay)
		for position := range work {
			e := &work[position]
			if e.End = max(now, e.Start); position > 0 {
				e.Start = e.End
			}
			e.Flags |= record.Unfinished
			addArg(e, record.ArgPosition, record.Int(int64(position)))
			if !certain && len(work) > 1 {
				addArg(e, "candidate", record.Bool(true))
			}
			write(e)
		}
	}
}

// requestedEvent returns work of which only the call is known, and the earliest that it can have begun.
func (p *Process) requestedEvent(q *request) (*record.Event, record.Time) {
	if q.lane.stream == nil { // CUPTI has not said its number
		q.lane.stream = &cudaStream{stream: stream{name: p.cuda.nameOf(q.lane)}}
		if q.lane.handle != nullStream {
			p.numbered++
			q.lane.stream.number = unreportedStreams + p.numbered
		}
	}
	s := q.lane.stream
	e := p.begin(record.Span, record.Copy, record.CopyUnknown, p.rowsOf(&s.stream, q.context.device).work, 0, 0)
	switch q.fn.work {
	case launchWork:
		e.Category, e.Name = record.Kernel, q.kernel.name
		addArg(e, record.ArgSymbol, record.String(q.kernel.symbol))
	case replayWork:
		e.Category, e.Name = record.Kernel, "(the rest of a graph)"
	case fillWork:
		e.Category, e.Name = record.Fill, record.FillName
	}
	addStream(e)
	e.Correlation, e.Ordinal = q.correlation, q.seen
	return e, max(q.start+1, s.last.end)
}

// unreportedStreams is above the numbers that CUPTI gives in practice.
const unreportedStreams = 1_000_000
