//go:build linux

package correlate

import (
	"encoding/binary"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
	"gotrace/tracer/hip"
	"gotrace/tracer/rccl"
)

// calls is a process's state for calls, and for joining them to GPU work.
type calls struct {
	tables   [describedAPIs][]function
	decoders [describedAPIs]api.Decoder
	wanted   [describedAPIs]bool
	usesHIP  bool
	launches launches

	causes      map[uint64]*cause // calls that have not returned or whose work has not all come
	spareCauses []*cause
	idBlocks    map[uint64]uint64 // the session's block of correlation ids for each of the agent's
}

func (c *calls) init() {
	c.causes, c.idBlocks = map[uint64]*cause{}, map[uint64]uint64{}
}

// threadCalls is what a thread's earlier calls mean for its later ones.
type threadCalls struct {
	ownStream  *stream // hipStreamPerThread
	configured uint64  // the stream that hipConfigureCall chose for hipLaunchByPtr
	groupDepth int
	// collectives are those asked for in the current RCCL call or group.
	collectives []rccl.Collective
	inRCCL      bool
}

// A cause is a call that asked for GPU work.
type cause struct {
	number      uint64
	fn          *function
	correlation record.CorrelationID
	start, end  record.Time // end is 0 until the call has returned
	paused      bool
	succeeded   bool
	stream      *stream // nil if the call names none
	within      *span   // the innermost range around the call
	collective  *rccl.Collective
	replay      *replay
	transfer    hip.Transfer
	pageable    bool // an end of the transfer is host memory that is not pinned

	caused, seen uint32 // operations that it asked for, and those that have come
	kernels      int64
	engineBytes  uint64 // of its transfer, moved by copy engines
	mainBlit     uint32 // the ordinal of its largest copy or fill kernel
	mainBlitSize uint64
	holders      int // operations that wait, and one until it is retired
}

func (p *Process) function(id uint32) *function {
	which, index := id>>wire.APIShift, int(uint16(id))
	if which >= uint32(len(p.tables)) {
		return nil
	}
	if p.tables[which] == nil {
		p.tables[which] = functions[which]()
		p.wanted[which] = p.options.Layers[p.tables[which][0].category.String()]
		p.usesHIP = p.usesHIP || which == wire.APIHIP
	}
	if index >= len(p.tables[which]) {
		return nil
	}
	return &p.tables[which][index]
}

func (p *Process) onCall(r incoming) bool {
	if r.ID>>wire.APIShift == wire.APICUDA {
		return p.onCUDACall(r)
	}
	call, f := *wire.View[wire.Call](r.bytes), p.function(r.ID)
	start, ok := p.time(call.Start)
	if f == nil || !ok {
		return false
	}
	which, t := r.ID>>wire.APIShift, r.thread
	e := p.begin(record.Span, f.category, f.Name, t.track, start, max(start, r.at))
	if e.Args, ok = p.decoders[which].Returned(e.Args, f.Func, r.bytes[api.ArgsOffset:], call.Result); !ok {
		return false
	}
	t.lastStart = call.Start
	succeeded := f.Succeeded(call.Result)
	if !succeeded && f.Failed(call.Result) {
		e.Flags |= record.Failed
	}
	var c *cause
	switch {
	case r.Flags&wire.FlagFolded != 0:
		addArg(e, "repeats", record.Uint(call.Cause))
	case call.Cause >= 1<<wire.CauseShift:
		c = p.causes[call.Cause>>wire.CauseShift]
	}
	if c != nil {
		p.returned(c, uint32(call.Cause%(1<<wire.CauseShift)), succeeded, e)
	} else if f.work != otherWork && succeeded {
		p.returnedWithoutWork(t, f, e, r.paused())
	}
	if f.category == record.RCCL {
		p.collectiveReturned(t, f, e)
	}
	if f.effect != nil && (succeeded || f.Has("after")) {
		f.effect(p, t, f, e)
	}
	if !r.paused() {
		p.tally.calls++
		if p.wanted[which] {
			p.write(e)
		}
	}
	if c != nil && c.seen >= c.caused {
		p.retire(c)
	}
	return true
}

func (p *Process) onEnter(r incoming) bool {
	call, f, t := *wire.View[wire.Call](r.bytes), p.function(r.ID), r.thread
	args := r.bytes[api.ArgsOffset:]
	if f == nil || len(args) < f.streamAt+8 {
		return false
	}
	if f.category == record.RCCL && call.Cause == 0 {
		p.collectiveEntered(t, f, args)
		return true
	}
	number := call.Cause >> wire.CauseShift
	if p.causes[number] != nil {
		return false
	}
	var c *cause
	if n := len(p.spareCauses); n > 0 {
		c, p.spareCauses = p.spareCauses[n-1], p.spareCauses[:n-1]
	} else {
		c = new(cause)
	}
	*c = cause{
		number: number, fn: f, correlation: p.correlation(number), start: r.at, paused: r.paused(),
		within: t.innermost().hold(), holders: 1,
	}
	p.causes[number] = c

	var handle uint64
	if f.streamAt >= 0 {
		handle = binary.LittleEndian.Uint64(args[f.streamAt:])
	} else if f.Name == "hipLaunchByPtr" {
		handle = t.configured
	}
	if f.category == record.HIP && (f.streamAt >= 0 || f.work != otherWork) {
		c.stream = p.streamOf(t, handle, f.perThread)
	}
	if f.work == replayWork {
		c.replay = p.startReplay(binary.LittleEndian.Uint64(args))
	}
	if f.work == copyWork { // its buffers may be freed before its kernel is written
		e := p.begin(record.Span, f.category, f.Name, t.track, 0, 0)
		e.Args, _ = p.decoders[wire.APIHIP].Passed(e.Args, f.Func, args)
		c.transfer = f.transfer.Read(e)
	}
	if t.inRCCL {
		c.collective = t.collectiveOn(handle)
	}
	return true
}

// correlation returns the session-wide id of a process's call.
func (p *Process) correlation(number uint64) record.CorrelationID {
	const blockBits = 16
	block, ok := p.idBlocks[number>>blockBits]
	if !ok {
		block = p.blocks
		p.blocks++
		p.idBlocks[number>>blockBits] = block
	}
	return record.CorrelationID(block<<blockBits | number%(1<<blockBits))
}

// returned notes the end of a call that caused GPU work.
func (p *Process) returned(c *cause, caused uint32, succeeded bool, e *record.Event) {
	// Other threads may still be handling a queue's worth of its packets, but no more.
	const mostUnseen = 1 << 17
	c.end, c.succeeded, c.caused = e.End, succeeded, min(caused, c.seen+mostUnseen)
	e.Correlation, e.Caused = c.correlation, c.caused
	if c.fn.transfer != nil {
		c.transfer = c.fn.transfer.Read(e)
		c.pageable = p.isPageable(c.transfer.Source) || p.isPageable(c.transfer.Target)
	} else if c.fn.streamAt < 0 && c.fn.Has("stream") {
		c.stream = p.streamOf(nil, e.Arg(c.fn.Tags["stream"]).Uint(), false)
	}
}

// returnedWithoutWork notes a call that asked for GPU work and submitted none.
func (p *Process) returnedWithoutWork(t *thread, f *function, e *record.Event, paused bool) {
	if p.captured(t, f, e) || paused || p.ignored || !p.options.Layers["gpu"] {
		return
	}
	switch f.work {
	case launchWork:
		p.launches.unlinked++
	case replayWork:
		p.launches.unlinked += p.startReplay(e.Args[0].Value.Uint()).expected()
	}
}

// retire stops expecting GPU work from a call.
func (p *Process) retire(c *cause) {
	delete(p.causes, c.number)
	if !c.paused && !p.ignored && (c.fn.work == launchWork || c.fn.work == replayWork) {
		var expected int64
		if c.succeeded {
			if expected = 1; c.replay != nil {
				expected = c.replay.expected()
			}
		}
		p.launches.asked += max(expected, c.kernels)
		p.launches.seen += c.kernels
	}
	p.release(c)
}

func (p *Process) release(c *cause) {
	if c.holders--; c.holders == 0 {
		p.releaseSpan(c.within)
		if len(p.spareCauses) < maxSpareCauses {
			p.spareCauses = append(p.spareCauses, c)
		}
	}
}

const maxSpareCauses = 1 << 16

// forgetStaleCauses retires calls whose remaining records were dropped.
func (p *Process) forgetStaleCauses() {
	const patience = 10_000_000_000
	for _, c := range p.causes {
		lost := c.end != 0 || p.run.Dropped[lostToMemory] > 0
		if lost && p.drained-max(c.start, c.end) > patience {
			c.end = max(c.start, c.end)
			p.retire(c)
		}
	}
}

// openCalls writes a thread's open calls, innermost first.
func (p *Process) openCalls(t *thread, ring *ringbuf.Ring, now record.Time, write func(*record.Event)) {
	frames := ring.OpenCalls()
	for i := len(frames) - 1; i >= 0; i-- {
		p.openCUDACall(t, frames[i], now, write)
		call := wire.View[wire.Call](frames[i])
		f, which := p.function(call.Header.ID), call.Header.ID>>wire.APIShift
		start, ok := p.time(call.Start)
		// A frame outlives its call's record by a few instructions.
		if f == nil || !ok || !p.wanted[which] || call.Start == t.lastStart {
			continue
		}
		e := p.begin(record.Span, f.category, f.Name, t.track, start, max(start, now))
		e.Args, _ = p.decoders[which].Passed(e.Args, f.Func, frames[i][api.ArgsOffset:])
		if call.Cause != 0 {
			e.Correlation = p.correlation(call.Cause >> wire.CauseShift)
			e.Caused = uint32(min(call.Cause%(1<<wire.CauseShift), 1<<17))
		}
		write(e)
	}
}
