//go:build linux

package correlate

import (
	"fmt"
	"math"
	"strings"

	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
)

// finish writes an operation that has ended. Unless forced, it returns false
// and does nothing while a later record would make the operation more exact.
func (p *Process) finish(q *queue, at int, force bool) bool {
	op := &q.pending[at]
	c := op.cause
	if op.cell.Outcome == wire.CellRefused || op.hidden {
		p.discard(op)
		return true
	}
	if !force && c != nil && c.end == 0 && c.needsItsReturn() && p.drained-op.submitted < longCall {
		return false
	}
	if !force && op.reading != nil && !op.reading.come {
		return false
	}
	times, ready := p.timesOf(q, at, force)
	if !ready {
		return false
	}
	e := p.operationEvent(q, op, times.start, times.end)
	if times.fault != "" {
		e.Flags |= record.Repaired | times.flags
		e.RawStart, e.RawEnd = times.rawStart, times.rawEnd
		p.run.Repairs[times.fault]++
	}
	if (e.Category == record.Copy || e.Category == record.Fill) && e.End > e.Start {
		if n := e.Arg(record.ArgBytes).Float(); n > 0 {
			addArg(e, record.ArgBandwidth, record.Float(math.Round(n/float64(e.End-e.Start)*100)/100))
		}
	}
	if op.reading != nil {
		p.addCounters(e, op)
	}
	p.write(e)
	if c != nil && c.within != nil && e.Category != record.Barrier {
		c.within.cover(p.rowsOf(op.stream, op.device).ranges, e.Start, e.End)
	}
	if c != nil {
		c.engineBytes += op.bytes
	}
	if q.finished++; e.End >= q.lastEnd {
		q.lastEnd = e.End
		q.lastDone = done{e.Category, e.Name, e.Track, e.Start, e.End}
	}
	p.discard(op)
	return true
}

// longCall is how long GPU work waits for the arguments of a call that has not returned.
const longCall = 1_000_000_000

// needsItsReturn reports whether the call's work is described by arguments
// that are read only when it returns.
func (c *cause) needsItsReturn() bool {
	return c.fn.transfer != nil || c.fn.work == launchWork && c.fn.streamAt < 0
}

// done is what is remembered of a queue's last finished operation.
type done struct {
	category   record.Category
	name       string
	track      *record.Track
	start, end record.Time
}

// WriteLastFinished writes each queue's last finished operation to sink again,
// with how many have finished there as its argument "finished".
func (p *Process) WriteLastFinished(sink record.Sink) {
	p.lastFinishedCUDA(sink)
	for _, q := range p.queueList {
		if d := q.lastDone; d.track != nil {
			e := p.begin(record.Span, d.category, d.name, d.track, d.start, d.end)
			addPlace(e, q)
			addArg(e, "finished", record.Int(q.finished))
			_ = sink.Write(e) // a sink reports its error again when it is finished
		}
	}
}

func addPlace(e *record.Event, q *queue) {
	addArg(e, record.ArgDevice, record.Int(int64(e.Track.Device.Index)))
	addArg(e, record.ArgStream, record.Int(e.Track.ID))
	addArg(e, record.ArgQueue, record.Int(int64(q.number)))
}

func (p *Process) operationEvent(q *queue, op *operation, start, end record.Time) *record.Event {
	c := op.cause
	if c != nil && c.stream != nil {
		op.stream = c.stream
	}
	e := p.begin(record.Span, record.Barrier, op.kind.String(), p.rowsOf(op.stream, op.device).work, start, end)
	switch {
	case op.kind == hsa.Unknown:
		transfer := op.transfer()
		addArg(e, record.ArgBytes, record.Uint(op.bytes))
		p.describeCopy(e, op.source.orStated(transfer.Source.Side, op.device), op.target.orStated(transfer.Target.Side, op.device))
	case op.kind != hsa.Dispatch:
		addArg(e, "waits_for", record.String(op.waitsFor))
	case op.kernel.category == record.Kernel:
		describeKernel(e, op)
	default:
		p.describeBlit(e, op)
	}
	addPlace(e, q)
	if c == nil {
		return e
	}
	e.Correlation, e.Ordinal = c.correlation, op.ordinal
	if c.pageable && e.Category == record.Copy {
		addArg(e, record.ArgPageable, record.Bool(true))
	}
	if c.replay != nil && e.Category != record.Barrier {
		addArg(e, record.ArgGraph, record.Int(c.replay.number))
		addArg(e, record.ArgNode, record.Int(int64(op.number)))
		if op.node != nil && op.node.capturedIn != "" {
			addArg(e, record.ArgCapturedIn, record.String(op.node.capturedIn))
		}
	}
	if collective := c.collective; collective != nil && e.Category == record.Kernel {
		addArg(e, record.ArgCollective, record.String(collective.Name))
		addArg(e, record.ArgBytes, record.Uint(collective.Bytes))
		addArg(e, "datatype", record.String(collective.Type))
		addArg(e, record.ArgCommunicator, record.Pointer(collective.Communicator))
	}
	return e
}

func describeKernel(e *record.Event, op *operation) {
	k, l := op.kernel, &op.launch
	e.Category, e.Name = record.Kernel, k.name
	addArg(e, record.ArgSymbol, record.String(k.symbol))
	addArg(e, record.ArgGrid, record.Dim3(l.Grid[0], l.Grid[1], l.Grid[2]))
	addArg(e, record.ArgBlock, record.Dim3(l.Block[0], l.Block[1], l.Block[2]))
	addArg(e, record.ArgLDS, record.Int(int64(l.LDS)))
	addArg(e, record.ArgScratch, record.Int(int64(l.Scratch)))
	if r := &k.resources; k.described {
		addArg(e, record.ArgVGPRs, record.Int(int64(r.VGPRs)))
		addArg(e, record.ArgAGPRs, record.Int(int64(r.AGPRs)))
		addArg(e, record.ArgSGPRs, record.Int(int64(r.SGPRs)))
		addArg(e, record.ArgKernarg, record.Int(int64(r.Kernarg)))
		addArg(e, record.ArgWavefront, record.Int(int64(r.Wavefront)))
	}
	if k.occupancy != nil {
		waves, limit := k.occupancy.Launch(l.Block[0]*l.Block[1]*l.Block[2], l.LDS)
		addArg(e, record.ArgOccupancy, record.Int(int64(waves)))
		addArg(e, record.ArgOccupancyLimit, record.String(limit))
	}
}

// transfer returns the copy or fill that the operation is, or is part of.
func (op *operation) transfer() hip.Transfer {
	switch {
	case op.node != nil:
		return op.node.transfer
	case op.cause != nil:
		return op.cause.transfer
	}
	return hip.Transfer{}
}

// describeBlit describes a copy or fill that a kernel of the runtime did. Its
// packet has no size or addresses, so they come from the call. Where a call
// took several such kernels, the largest carries the bytes.
func (p *Process) describeBlit(e *record.Event, op *operation) {
	t := op.transfer()
	if t.Sized {
		if c := op.cause; op.node == nil && op.ordinal != c.mainBlit {
			t.Bytes = 0
		} else if op.node == nil {
			t.Bytes -= min(c.engineBytes, t.Bytes)
		}
		addArg(e, record.ArgBytes, record.Uint(t.Bytes))
	}
	switch {
	case op.kernel.category == record.Fill:
		e.Category, e.Name = record.Fill, record.FillName
	case t == hip.Transfer{}:
		e.Category, e.Name = record.Copy, record.CopyUnknown
	default:
		if !op.source.known && !op.target.known { // the addresses were in a struct
			op.source, op.target = p.locate(t.Source.Address, op.device), p.locate(t.Target.Address, op.device)
		}
		p.describeCopy(e, op.source.orStated(t.Source.Side, op.device), op.target.orStated(t.Target.Side, op.device))
	}
	addArg(e, record.ArgSymbol, record.String(op.kernel.symbol))
}

func (p *Process) describeCopy(e *record.Event, source, target *device) {
	e.Category, e.Name = record.Copy, copyName(source, target)
	if source != nil {
		addArg(e, record.ArgSource, record.Int(int64(p.deviceInfo(source).Index)))
	}
	if target != nil {
		addArg(e, record.ArgTarget, record.Int(int64(p.deviceInfo(target).Index)))
	}
}

// noteSignaller remembers what completes a signal, for barriers that wait on it.
func (p *Process) noteSignaller(signal uint64, op *operation) {
	const most = 1 << 16
	if len(p.signallers) > most {
		clear(p.signallers)
	}
	p.signallers[signal] = signaller{op.kernel, op.kind, op.stream}
}

type signaller struct {
	kernel *kernel
	kind   hsa.PacketKind
	stream *stream
}

func (p *Process) describeWait(barrier *hsa.Packet) string {
	var parts []string
	for _, signal := range barrier.Awaited() {
		if signal == 0 {
			continue
		}
		s, ok := p.signallers[signal]
		switch {
		case !ok:
			parts = append(parts, fmt.Sprintf("signal %#x", signal))
		case s.kind == hsa.Unknown:
			parts = append(parts, fmt.Sprint("a copy on stream ", s.stream.number))
		case s.kernel != nil:
			parts = append(parts, fmt.Sprint(s.kernel.name, " on stream ", s.stream.number))
		default:
			parts = append(parts, fmt.Sprint("stream ", s.stream.number))
		}
	}
	if parts == nil {
		return "earlier work in its queue"
	}
	return strings.Join(parts, ", ")
}

// unfinishedWork writes a queue's unfinished operations, oldest first.
func (p *Process) unfinishedWork(q *queue, now record.Time, write func(*record.Event)) {
	var waiting []*operation
	for i := range q.pending[q.first:] {
		if op := &q.pending[q.first+i]; op.cell != nil && !op.hidden {
			waiting = append(waiting, op)
		}
	}
	// The next one may have started too if it need not wait for this one, or if
	// this one may have ended without the agent having seen it.
	started := 1
	for started < len(waiting) {
		previous, next := waiting[started-1], waiting[started]
		concurrent := !next.ordered && (previous.kind == hsa.Dispatch || previous.kind == hsa.Unknown)
		if !concurrent && previous.cell.Outcome != wire.CellOnLoan {
			break
		}
		started++
	}
	for position, op := range waiting {
		start := max(now, op.submitted)
		if position == 0 {
			start = min(max(op.submitted, q.lastEnd), start)
		}
		e := p.operationEvent(q, op, start, max(start, now))
		addArg(e, record.ArgPosition, record.Int(int64(position)))
		if position < started && started > 1 {
			addArg(e, "candidate", record.Bool(true))
		}
		write(e)
	}
}
