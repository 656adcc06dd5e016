//go:build linux && amd64

package host

import (
	"slices"
	"time"
	"unsafe"

	"gotrace/internal/symbols"
	"gotrace/record"
	"gotrace/record/wire"
)

// settling is how long a new thread's events wait, so that they get the name
// which it takes on and not its parent's.
const settling = 100 * time.Millisecond

// An entry is an event of the kernel's that is waiting to be written.
type entry struct {
	probesEvent
	thread *thread
	open   bool // the state had not ended
	frames []symbols.Place
}

// collect queues what is in the ring, and takes out of open the states that
// turn out to have ended.
func (t *Tracer) collect(now record.Time, open map[uint32]probesEvent) int {
	return t.ring.Drain(func(b []byte) {
		e := wire.View[probesEvent](b)
		if e == nil || e.Thread.Root != t.root {
			return
		}
		switch id := e.Thread.OuterTid; e.Kind {
		case probesKindKIND_EXEC:
			t.executed(&e.Thread, now)
		case probesKindKIND_STATE:
			if open != nil && e.Thread.Since >= open[id].Thread.Since {
				delete(open, id)
			}
			if t.options.States {
				t.enqueue(e, now)
			}
			if e.Then == probesStateEXITED && t.threads[id] != nil {
				t.forget(id)
			}
		default:
			sample := t.enqueue(e, now)
			sample.frames = t.locate(sample.thread.process, b[unsafe.Sizeof(*e):], record.Time(e.Now), now)
		}
	})
}

func (t *Tracer) enqueue(e *probesEvent, now record.Time) *entry {
	t.queue = append(t.queue, entry{probesEvent: *e, thread: t.threadOf(&e.Thread, now)})
	last := &t.queue[len(t.queue)-1]
	if waker := t.threads[e.Thread.Waker]; waker != nil {
		last.Thread.Waker = waker.id
	}
	t.refresh(last.thread.process, now)
	return last
}

// flush writes the queue in order, up to an entry that is not ready or, if all is set, whole.
func (t *Tracer) flush(now record.Time, all bool) {
	waiting := func(p symbols.Place) bool { return !p.Ready() }
	n := 0
	for ; n < len(t.queue); n++ {
		e := &t.queue[n]
		if !all && (now.Sub(e.thread.born) < settling || slices.ContainsFunc(e.frames, waiting)) {
			break
		}
		t.write(t.options.Sink, e)
	}
	t.queue = slices.Delete(t.queue, 0, n)
}

var (
	stateNames = [...]string{
		probesStateRUNNING: record.StateRunning, probesStateRUNNABLE: record.StateRunnable, probesStateSLEEPING: record.StateSleeping,
		probesStateBLOCKED: record.StateBlocked, probesStateSTOPPED: record.StateStopped, probesStateEXITED: record.StateExited,
	}
	wakerNames = [...]string{
		probesWakerBY_THREAD: record.WakerThread, probesWakerBY_INTERRUPT: record.WakerInterrupt,
		probesWakerBY_KERNEL: record.WakerKernel, probesWakerBY_OTHER: record.WakerOther,
	}
)

func (t *Tracer) write(sink record.Sink, e *entry) {
	if e.thread.process.info == nil {
		return
	}
	out, seen := &t.event, &e.Thread
	*out = record.Event{Category: record.Sched, Track: e.thread.currentTrack(), Args: out.Args[:0]}
	arg := func(name string, value record.Value) {
		out.Args = append(out.Args, record.Arg{Name: name, Value: value})
	}
	cpu, start := record.Uint(uint64(e.Cpu)), seen.Since
	switch {
	case e.Kind != probesKindKIND_STATE:
		out.Kind, out.Category, start = record.Instant, record.Sample, e.Now
		arg(record.ArgCPU, cpu)
		t.describeSample(out, e)
	case seen.State == probesStateRUNNING:
		out.Name = record.StateRunning
		if arg(record.ArgCPU, cpu); !e.open && (t.window.End == 0 || record.Time(e.Now) <= t.window.End) {
			arg(record.ArgPriority, record.Int(int64(e.Priority)))
			arg(record.ArgThen, record.String(stateNames[e.Then]))
		}
	default:
		if seen.State != probesStateRUNNABLE {
			out.Name = stateNames[seen.State]
			if seen.Woken == 0 {
				break
			}
			start = min(max(seen.Woken, start), e.Now)
			t.emit(sink, seen.Since, start, false)
		}
		out.Name = record.StateRunnable
		if arg(record.ArgCPU, cpu); seen.WokenBy != probesWakerNOBODY {
			arg(record.ArgWokenBy, record.String(wakerNames[seen.WokenBy]))
		}
		if seen.WokenBy == probesWakerBY_THREAD {
			arg(record.ArgWaker, record.Int(int64(seen.Waker)))
		}
	}
	t.emit(sink, start, e.Now, e.open)
}

// emit writes the part of t.event that lies in the window.
func (t *Tracer) emit(sink record.Sink, start, end uint64, open bool) {
	e := &t.event
	e.Start, e.End, e.Flags = max(record.Time(start), t.window.Start), record.Time(end), 0
	if t.window.End != 0 {
		e.End = min(e.End, t.window.End)
	}
	if open || e.Start != record.Time(start) || e.End != record.Time(end) {
		e.Flags = record.Clipped
	}
	if e.Start < e.End || e.Start == e.End && e.Kind == record.Instant {
		_ = sink.Write(e) // a sink reports its error again when it is finished
	}
}
