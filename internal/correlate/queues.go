//go:build linux

package correlate

import (
	"slices"

	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
	"gotrace/tracer/hsa"
)

// copyQueue is the number under which copy engines' work is queued. Hardware
// queues count from 1.
const copyQueue = 0

// queues is a process's state for GPU work that has been submitted.
type queues struct {
	byNumber   map[uint32]*queue
	queueList  []*queue
	signallers map[uint64]signaller // what last used each of the program's signals
}

func (s *queues) init() {
	engines := &queue{number: copyQueue}
	s.byNumber, s.queueList = map[uint32]*queue{copyQueue: engines}, []*queue{engines}
	s.signallers = map[uint64]signaller{}
}

type queue struct {
	number  uint32
	device  *device // nil for the copy engines
	own     *stream // see queueStream
	latest  *stream // of its latest work that had one
	pending []operation
	first   int // pending[:first] are done with

	lastEnd  record.Time // of the last operation written
	lastDone done
	finished int64
}

// An operation is a kernel, copy, fill or barrier that waits for its times.
type operation struct {
	cell      *wire.Cell
	cellID    uint32
	ordinal   uint32
	submitted record.Time
	cause     *cause // nil if not known
	device    *device
	stream    *stream
	kind      hsa.PacketKind // Unknown for a copy engine's work
	ordered   bool
	hidden    bool // it was submitted outside any window

	kernel  *kernel
	launch  hsa.Launch
	reading *reading // nil unless it is counted
	node    *node
	number  uint32 // within a graph's replay

	waitsFor       string // a barrier's
	bytes          uint64 // a copy engine's
	source, target place
}

func (p *Process) onQueue(r incoming, w *wire.Queue) {
	d := p.device(w.Device)
	if d == nil || p.byNumber[r.ID] != nil {
		return
	}
	q := &queue{number: r.ID, device: d}
	p.byNumber[r.ID], p.queueList = q, append(p.queueList, q)
	if !p.ignored {
		addOnce(&p.run.Devices, *p.deviceInfo(d))
	}
	e := p.queueEvent(r, q, "Queue created")
	addArg(e, "packets", record.Uint(uint64(w.Size)))
	p.writeUnlessPaused(r, e)
}

func (p *Process) onQueueEnd(r incoming, _ *wire.Queue) {
	q := p.byNumber[r.ID]
	if q == nil || q.device == nil {
		return
	}
	p.settleQueue(q)
	p.unfinishedWork(q, r.at, func(e *record.Event) {
		e.Flags |= record.Unfinished
		p.write(e)
	})
	for i := range q.pending[q.first:] {
		p.discard(&q.pending[q.first+i])
	}
	delete(p.byNumber, r.ID)
	p.queueList = slices.DeleteFunc(p.queueList, func(other *queue) bool { return other == q })
	p.writeUnlessPaused(r, p.queueEvent(r, q, "Queue destroyed"))
}

func (p *Process) queueEvent(r incoming, q *queue, name string) *record.Event {
	e := p.instant(r, record.Runtime, name)
	addArg(e, record.ArgQueue, record.Int(int64(q.number)))
	addArg(e, record.ArgDevice, record.Int(int64(p.deviceInfo(q.device).Index)))
	return e
}

// enqueue adds an operation to its queue. It returns nil if the operation is
// not timed. Either way the caller must then call arrived.
func (p *Process) enqueue(r *incoming, q *queue, d *device, c *cause, causeWord uint64) *operation {
	cell := p.reader.Cell(r.ID)
	if cell == nil {
		return nil
	}
	if q.first > len(q.pending)/2 && len(q.pending) == cap(q.pending) {
		q.pending, q.first = q.pending[:copy(q.pending, q.pending[q.first:])], 0
	}
	q.pending = append(q.pending, operation{
		cell: cell, cellID: r.ID, ordinal: uint32(causeWord % (1 << wire.CauseShift)),
		submitted: r.at, cause: c, device: d, hidden: r.paused(),
	})
	op := &q.pending[len(q.pending)-1]
	d.queued++
	p.tally.operations++
	if c != nil {
		c.holders++
		op.hidden, op.stream = c.paused, c.stream
	}
	switch {
	case op.stream != nil:
		q.latest = op.stream
	case c != nil && c.fn.category == record.HIP && q.latest != nil:
		op.stream = q.latest // a call such as hipDeviceSynchronize, which works on each stream in turn
	case c != nil && c.fn.category == record.HIP:
		op.stream = p.byHandle[nullStream]
	default:
		op.stream = p.queueStream(q)
	}
	return op
}

// arrived counts one of the operations that a call caused.
func (p *Process) arrived(c *cause) {
	if c == nil {
		return
	}
	if c.seen++; c.end != 0 && c.seen >= c.caused {
		p.retire(c)
	}
}

func (p *Process) onPacket(r incoming) bool {
	w := wire.View[wire.Packet](r.bytes)
	if w == nil {
		return false
	}
	q, causeWord, packet := p.byNumber[w.Queue], w.Cause, hsa.Packet(w.AQL)
	if q == nil || q.device == nil {
		return false
	}
	c := p.causes[causeWord>>wire.CauseShift]
	defer p.arrived(c)
	kind := packet.Kind()
	if kind == hsa.Unknown {
		p.Gap("the program queued packets of a kind that gotrace does not know (type %d, format %d); "+
			"they ran untimed; upgrade gotrace", packet[0], packet[2])
	}
	if kind == hsa.Unknown || kind == hsa.Control {
		return true
	}
	op := p.enqueue(&r, q, q.device, c, causeWord)
	if op == nil {
		p.run.Dropped[lostUntimed]++
		return true
	}
	op.kind, op.ordered = kind, packet.Ordered()
	if kind == hsa.Dispatch {
		op.kernel, op.launch = p.kernelAt(packet.Object()), packet.Launch()
		p.dispatched(op, c)
		if ticket := w.Ticket; ticket != 0 && !op.hidden {
			op.reading = p.expectCounters(ticket)
		}
	} else {
		op.waitsFor = p.describeWait(&packet)
	}
	if signal := packet.Signal(); signal != 0 {
		p.noteSignaller(signal, op)
	}
	return true
}

func (p *Process) dispatched(op *operation, c *cause) {
	k := op.kernel
	if c == nil {
		if k.own && !op.hidden && !p.ignored {
			p.launches.orphans++
		}
		return
	}
	if k.own {
		c.kernels++
	}
	if c.replay != nil {
		op.number, op.node = c.replay.next(k.key)
	}
	if k.category == record.Copy {
		t := c.transfer
		if op.node != nil {
			t = op.node.transfer
		}
		op.source, op.target = p.locate(t.Source.Address, op.device), p.locate(t.Target.Address, op.device)
	}
	if k.category != record.Kernel {
		grid := op.launch.Grid
		if size := uint64(grid[0]) * uint64(grid[1]) * uint64(grid[2]) * uint64(op.launch.Block[0]); size > c.mainBlitSize {
			c.mainBlit, c.mainBlitSize = op.ordinal, size
		}
	}
}

func (p *Process) onCopy(r incoming) bool {
	view := wire.View[wire.Copy](r.bytes)
	if view == nil || len(p.devices) == 0 {
		return false
	}
	w := *view
	c := p.causes[w.Cause>>wire.CauseShift]
	defer p.arrived(c)
	// HIP may name a GPU as the agent of host memory, so the allocations decide where they can.
	locate := func(address, agent uint64) (place, *device) {
		near := p.deviceOfAgent(agent)
		at := p.locate(address, near)
		if !at.known && (near == nil || c == nil || c.fn.category != record.HIP) {
			at = place{true, near}
		}
		return at, near
	}
	source, sourceAgent := locate(w.Source, w.SourceAgent)
	target, targetAgent := locate(w.Target, w.TargetAgent)
	d := p.devices[0]
	for _, candidate := range []*device{targetAgent, sourceAgent, target.device, source.device} {
		if candidate != nil {
			d = candidate
		}
	}
	if c != nil && c.stream != nil && c.stream.number != 0 && len(c.stream.rows) == 1 {
		d = p.deviceOfInfo(c.stream.rows[0].work.Device) // a stream stays on one GPU, whichever engine copies
	}
	op := p.enqueue(&r, p.byNumber[copyQueue], d, c, w.Cause)
	if op == nil {
		p.run.Dropped[lostUntimed]++
		return true
	}
	op.bytes, op.source, op.target = w.Bytes, source, target
	if c != nil && c.replay != nil {
		op.number, op.node = c.replay.next(copyKey)
	}
	p.noteSignaller(w.Signal, op)
	return true
}

func (p *Process) deviceOfInfo(info *record.Device) *device {
	return p.devices[slices.IndexFunc(p.devices, func(d *device) bool { return &d.info == info })]
}

// collect writes the operations that have ended, and returns their number.
// Unless it is thorough, it looks only a little way past those that have not.
func (p *Process) collect(thorough bool) (written int) {
	const lookAhead = 32
	for _, q := range p.queueList {
		waiting, at := 0, q.first
		for ; at < len(q.pending) && (thorough || waiting < lookAhead); at++ {
			op := &q.pending[at]
			if op.cell != nil && ringbuf.Completed(op.cell) && p.finish(q, at, false) {
				written++
			} else if op.cell != nil {
				// What follows cannot have ended either, or must be written after it.
				if waiting++; !thorough && at+1 < len(q.pending) && q.pending[at+1].ordered {
					break
				}
			}
			if waiting == 0 {
				q.first = at + 1
			}
		}
		if thorough && waiting > 0 {
			q.compact()
		} else if q.first == len(q.pending) {
			q.pending, q.first = q.pending[:0], 0
		}
	}
	p.writeQueued()
	return written
}

func (q *queue) compact() {
	q.pending, q.first = slices.DeleteFunc(q.pending, func(op operation) bool { return op.cell == nil }), 0
}

// settle writes all that has ended, whatever it still waits to know.
func (p *Process) settle() {
	for _, q := range p.queueList {
		p.settleQueue(q)
	}
	p.writeQueued()
}

func (p *Process) settleQueue(q *queue) {
	// An operation has ended if one that waited for it has, even if its times were never collected.
	ended := -1
	for at := q.first; at < len(q.pending); at++ {
		if op := &q.pending[at]; op.ordered && (op.cell == nil || ringbuf.Completed(op.cell)) {
			ended = at
		}
	}
	for at := q.first; at < len(q.pending); at++ {
		if op := &q.pending[at]; op.cell != nil && (at < ended || ringbuf.Completed(op.cell)) {
			p.finish(q, at, true)
		}
	}
	q.compact()
}

// discard lets go of an operation's cell and call.
func (p *Process) discard(op *operation) {
	p.reader.ReleaseCell(op.cellID)
	op.cell = nil
	op.device.queued--
	if op.cause != nil {
		p.release(op.cause)
	}
}

// writeQueued samples how much work waits on each GPU.
func (p *Process) writeQueued() {
	for _, d := range p.devices {
		if d.queued == d.shown || !p.open {
			continue
		}
		if d.queuedTrack == nil {
			d.queuedTrack = &record.Track{
				Kind: record.CounterTrack, Process: p.info, Device: p.deviceInfo(d), Name: "Queued work", Unit: "count",
			}
		}
		e := p.begin(record.Counter, record.Runtime, d.queuedTrack.Name, d.queuedTrack, p.drained, p.drained)
		e.Value, d.shown = float64(d.queued), d.queued
		p.write(e)
	}
}
