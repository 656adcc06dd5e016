//go:build linux

package correlate

import (
	"strings"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// A Clock converts the times in a process's records.
type Clock interface {
	Time(ticks uint64) record.Time
}

// The causes of loss, as the trace names them.
const (
	lostToMemory = "rings were full"
	lostToDamage = "the program overwrote its rings"
	lostToDepth  = "calls nested too deeply"
	lostUntimed  = "no memory to time GPU work"
)

// A Process is the state of one traced process, or of one program that it ran.
type Process struct {
	*Session
	run     *record.Run // of its rank
	tally   tally
	reader  *ringbuf.Reader
	clock   Clock
	info    *record.Process
	started record.Time // no record can be earlier
	drained record.Time // all records up to here have been seen
	now     record.Time

	named     bool // its first record has come
	ignored   bool // its rank was not asked for
	open      bool
	opened    int  // how often its window has opened
	hooked    bool // the HSA runtime has loaded the agent
	hipLoaded bool
	texts     api.Interner

	calls
	markers
	streams
	graphs
	hardware
	memory
	queues
	counting
	cuda *cudaState // nil until the process uses CUDA
}

// NewProcess starts on the segment of the process with that id.
func (s *Session) NewProcess(reader *ringbuf.Reader, clock Clock, pid int, started, now record.Time) *Process {
	p := &Process{
		Session: s, run: s.runOf(record.NoRank), reader: reader, clock: clock, started: started, drained: started, now: now,
		info: &record.Process{PID: pid, Host: s.options.Host, Rank: record.NoRank},
	}
	p.calls.init()
	p.markers.init()
	p.streams.init()
	p.graphs.init()
	p.hardware.init()
	p.memory.init()
	p.queues.init()
	if reader.StartedOpen() != s.open {
		reader.SetOpen(s.open)
	}
	p.setOpen(s.open)
	s.processes[p] = true
	s.updateWindows(now)
	return p
}

// Info returns who the process is.
func (p *Process) Info() record.Process { return *p.info }

func (p *Process) setOpen(open bool) {
	if open && !p.open {
		p.opened++
	}
	p.open = open
}

// Drain takes up to limit records from before cut, which is the process's
// clock at time now, and writes the GPU work that has ended. It returns how
// many of each that were.
func (p *Process) Drain(cut uint64, now record.Time, limit int) (records, operations int) {
	p.now = now
	taken, upTo := p.reader.Drain(cut, limit, p)
	p.drained = max(p.drained, min(p.clock.Time(upTo), now))
	return taken, p.collect(false)
}

// Tidy does the work that is due about once a second.
func (p *Process) Tidy() {
	p.collect(true)
	p.forgetStaleCauses()
	p.tidyCUDA()
	p.writeProjections()
}

// Finish writes all that is left of a drained process, as unfinished if it was.
func (p *Process) Finish(now record.Time) {
	p.now, p.drained = now, now
	p.reader.TakeFolds(p)
	p.settle()
	p.settleCUDA()
	for _, c := range p.causes {
		p.retire(c)
	}
	p.WriteUnfinished(record.SinkFunc(func(e *record.Event) error { p.write(e); return nil }), now)
	p.abandonRanges()
	p.writeProjections()
	p.explainLaunches()
	p.addTotals(p.run)
	delete(p.processes, p)
	if len(p.processes) > 0 || !p.Session.open {
		p.updateWindows(now)
	}
}

// WriteUnfinished writes the open calls and ranges and the unfinished GPU
// work to sink, as ending at time now. It changes nothing.
func (p *Process) WriteUnfinished(sink record.Sink, now record.Time) {
	if p.ignored {
		return
	}
	write := func(e *record.Event) {
		e.Flags |= record.Unfinished
		_ = sink.Write(e) // a sink reports its error again when it is finished
	}
	for ring := range p.reader.Rings {
		p.openCalls(p.threadOf(ring), ring, now, write)
		p.openRanges(p.threadOf(ring), now, write)
	}
	p.openProcessRanges(now, write)
	p.unfinishedCUDA(sink, now)
	for _, q := range p.queueList {
		p.unfinishedWork(q, now, write)
	}
}

func (p *Process) write(e *record.Event) {
	if !p.ignored {
		p.Session.write(e)
	}
}

// time converts a record's time. ok is false if no record can have it.
func (p *Process) time(ticks uint64) (t record.Time, ok bool) {
	const slack = 1_000_000_000
	t = p.clock.Time(ticks)
	return t, t >= p.started && t <= p.now+slack
}

// A thread is the state of one ring.
type thread struct {
	track     *record.Track
	latest    record.Time // the time of its latest record
	lastStart uint64      // the Start of its latest call
	threadCalls
	threadRanges
}

func (p *Process) threadOf(ring *ringbuf.Ring) *thread {
	t, ok := ring.State.(*thread)
	if !ok {
		t = &thread{latest: p.drained, track: &record.Track{
			Kind: record.ThreadTrack, Process: p.info, ID: int64(ring.Thread), Name: ring.Name, Nested: true,
		}}
		ring.State = t
	}
	return t
}

// Record implements [ringbuf.Consumer].
func (p *Process) Record(ring *ringbuf.Ring, b []byte) {
	header := *wire.View[wire.Header](b)
	at, ok := p.time(header.Time)
	if !ok {
		p.Damaged()
		return
	}
	t := p.threadOf(ring)
	t.latest = max(t.latest, at)
	r := incoming{Header: header, bytes: b, at: at, thread: t}
	if int(header.Kind) >= len(handlers) || handlers[header.Kind] == nil || !handlers[header.Kind](p, r) {
		p.Damaged()
	}
}

// An incoming is a record with its header read and its time converted.
type incoming struct {
	wire.Header
	bytes  []byte
	at     record.Time
	thread *thread
}

func (r *incoming) paused() bool { return r.Flags&wire.FlagPaused != 0 }

// on makes a handler of a method that takes a record of type T.
func on[T any](handle func(*Process, incoming, *T)) func(*Process, incoming) bool {
	return func(p *Process, r incoming) bool {
		view := wire.View[T](r.bytes)
		if view != nil {
			handle(p, r, view)
		}
		return view != nil
	}
}

// handlers has the method for each kind of record. One returns false for a
// record that the agent cannot have written.
var handlers = [...]func(*Process, incoming) bool{
	wire.KindCall:             (*Process).onCall,
	wire.KindEnter:            (*Process).onEnter,
	wire.KindPacket:           (*Process).onPacket,
	wire.KindCopy:             (*Process).onCopy,
	wire.KindProcess:          on((*Process).onProcess),
	wire.KindLibrary:          on((*Process).onLibrary),
	wire.KindStall:            on((*Process).onStall),
	wire.KindNotice:           on((*Process).onNotice),
	wire.KindWindow:           on((*Process).onWindow),
	wire.KindMark:             on((*Process).onMark),
	wire.KindPush:             on((*Process).onPush),
	wire.KindPop:              on((*Process).onPop),
	wire.KindRangeStart:       on((*Process).onRangeStart),
	wire.KindRangeStop:        on((*Process).onRangeStop),
	wire.KindNameThread:       on((*Process).onNameThread),
	wire.KindNameStream:       on((*Process).onNameStream),
	wire.KindDevice:           on((*Process).onDevice),
	wire.KindPool:             on((*Process).onPool),
	wire.KindAnchor:           on((*Process).onAnchor),
	wire.KindQueue:            on((*Process).onQueue),
	wire.KindQueueEnd:         on((*Process).onQueueEnd),
	wire.KindCodeLoad:         on((*Process).onCodeLoad),
	wire.KindCodeUnload:       on((*Process).onCodeUnload),
	wire.KindSymbol:           on((*Process).onSymbol),
	wire.KindAllocate:         on((*Process).onAllocate),
	wire.KindAllocatePhysical: on((*Process).onAllocate),
	wire.KindMap:              on((*Process).onMap),
	wire.KindFree:             on((*Process).onFree),
	wire.KindCounters:         on((*Process).onCounters),
	wire.KindScratch:          on((*Process).onScratch),
	wire.KindCUDAStatus:       onCUDA((*Process).onCUDAStatus),
	wire.KindCUDAContext:      onCUDA((*Process).onCUDAContext),
	wire.KindCUDAFunction:     onCUDA((*Process).onCUDAFunction),
	wire.KindCUDASymbol:       onCUDA((*Process).onCUDASymbol),
	wire.KindCUDANode:         onCUDA((*Process).onCUDANode),
	wire.KindCUDAKernel:       onCUDA((*Process).onCUDAKernel),
	wire.KindCUDACopy:         onCUDA((*Process).onCUDACopy),
	wire.KindCUDAFill:         onCUDA((*Process).onCUDAFill),
	wire.KindCUDANameStream:   onCUDA((*Process).onCUDANameStream),
	wire.KindCUDAPopWithin:    on((*Process).onPopWithin),
}

// Dropped implements [ringbuf.Consumer].
func (p *Process) Dropped(ring *ringbuf.Ring, n uint64) {
	p.run.Dropped[lostToMemory] += int64(n)
	if ring != nil {
		e := p.begin(record.Instant, record.Recorder, "Events dropped", p.threadOf(ring).track, p.now, p.now)
		addArg(e, "count", record.Uint(n))
		p.write(e)
	}
}

// Damaged implements [ringbuf.Consumer].
func (p *Process) Damaged() { p.run.Dropped[lostToDamage]++ }

// Closed implements [ringbuf.Consumer].
func (p *Process) Closed(ring *ringbuf.Ring) {
	t := p.threadOf(ring)
	write := func(e *record.Event) {
		e.Flags |= record.Unfinished
		p.write(e)
	}
	p.openCalls(t, ring, t.latest, write)
	p.openRanges(t, t.latest, write)
	p.releaseRanges(t, 0)
}

func (p *Process) onProcess(r incoming, info *wire.ProcessInfo) {
	if p.named {
		return
	}
	p.named = true
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(wire.Tail[wire.ProcessInfo](r.bytes, info.Length)), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	// Another thread's record may have come first, and its track keeps the old description.
	named, keep := *p.info, true
	named.Name = wire.CString(info.Name[:])
	if p.options.Identify != nil {
		named.Rank, keep = p.options.Identify(env)
	}
	p.info, p.run = &named, p.runOf(named.Rank)
	for other := range p.processes { // a Go program has the agent and the marker package
		if *other.info == named {
			p.info = other.info
		}
	}
	track := *r.thread.track
	track.Process = p.info
	r.thread.track = &track
	if p.ignored = !keep; p.ignored {
		p.reader.SetOpen(false)
		return
	}
	addOnce(&p.run.Processes, named)
}

func (p *Process) onStall(r incoming, stall *wire.Stall) {
	if start, ok := p.time(stall.Start); ok && start <= r.at {
		p.tally.stalledNS += int64(r.at - start)
		p.write(p.begin(record.Span, record.Recorder, "Waiting for gotrace", r.thread.track, start, r.at))
	}
}

func (p *Process) onWindow(r incoming, _ *wire.Header) {
	p.setOpen(r.ID != 0)
	p.updateWindows(r.at)
}
