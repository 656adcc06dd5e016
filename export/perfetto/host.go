package perfetto

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// maxCPUs is the most that older releases of Perfetto accept.
const maxCPUs = 1024

// A hostWriter shows scheduler states and stack samples in Perfetto's own
// forms, which give the CPU tracks, the thread states and the flame graph. Each
// packet also holds its event in a field that only gotrace reads.
type hostWriter struct {
	lane lane // all these packets are one sequence
	// Perfetto has one set of CPUs, which goes to the first host.
	host     *string
	lastStop [maxCPUs]record.Time

	// What follows lasts as long as the sequence.
	threads                 map[*track]*hostThread
	stacks                  map[stackKey]uint64
	frames, modules         map[string]uint64
	native, event, contents []byte
}

type hostThread struct {
	pid, tid, shift int64
	name            string
}

type stackKey struct {
	lines    string
	cutShort bool
}

// write encodes an event of a CPUTrack. It returns false if the event does not
// fit Perfetto's forms, and must be an ordinary slice.
func (h *hostWriter) write(w *Writer, t *track, e *record.Event) bool {
	cpu := e.Arg(record.ArgCPU).Uint()
	isState := e.Kind == record.Span && e.Category == record.Sched
	isSample := e.Kind == record.Instant && e.Category == record.Sample && e.Start == e.End
	if !isState && !isSample || e.Flags&^record.Clipped != 0 || e.Correlation != 0 || e.Caused != 0 || e.Ordinal != 0 ||
		e.Start < 0 || e.End < e.Start || e.End > maxTime || cpu >= maxCPUs {
		return false
	}
	if isState && h.host == nil {
		h.host = &e.Track.Process.Host
	}
	if isState && *h.host != e.Track.Process.Host {
		return false
	}
	if h.lane.sequence == nil {
		h.lane.uuid = w.process(e).uuid
		w.startSequence(&h.lane, t, e.End)
		h.threads, h.stacks, h.frames, h.modules = map[*track]*hostThread{}, map[stackKey]uint64{}, map[string]uint64{}, map[string]uint64{}
	}
	thread := h.thread(w, t, e)
	if thread == nil {
		return false
	}
	s := h.lane.sequence
	b, kind := h.contents[:0], byte(pb.TypeBegin)
	if isSample {
		b, kind = appendBytes(b, pb.PacketSample, h.sample(w, thread, cpu, e)), pb.TypeInstant
	} else if bundle := h.bundle(thread, cpu, e); bundle != nil {
		b = appendBytes(b, pb.PacketFtrace, bundle)
	}
	shape := w.shape(s, e)
	b = append(append(appendLength(b, pb.PacketHidden, len(shape)+2), shape...), pb.EventType<<3, kind)
	w.detail = appendDetail(appendUint(w.detail[:0], pb.DetailTrack, t.id), e, e.End, e.End, true)
	h.contents = s.appendTime(append(appendBytes(b, pb.PacketDetail, w.detail), s.header...), e.End)
	w.buf = appendBytes(w.buf, pb.TracePacketField, h.contents)
	return true
}

func appendBytes[T string | []byte](b []byte, field protowire.Number, contents T) []byte {
	return append(appendLength(b, field, len(contents)), contents...)
}

// thread tells Perfetto whose a new thread is. A second track descriptor would
// make it think that the thread's id had been reused.
func (h *hostWriter) thread(w *Writer, t *track, e *record.Event) *hostThread {
	if known := h.threads[t]; known != nil {
		return known
	}
	const longestName = 64
	p, name := w.process(e), e.Track.Name
	thread := &hostThread{int64(p.pid), e.Track.ID + p.shift, p.shift, layout.Shown(name[:min(len(name), longestName)])}
	if e.Track.ID <= 0 || thread.tid <= 0 || thread.tid > math.MaxInt32 {
		return nil
	}
	h.threads[t] = thread
	w.packet(&pb.TracePacket{Timestamp: new(uint64(e.Start)), ProcessTree: &pb.ProcessTree{
		Threads: []*pb.ProcessTreeThread{{Tid: new(int32(thread.tid)), Tgid: &p.pid, Name: &thread.name}},
	}})
	return thread
}

// bundle returns the kernel's events from which Perfetto derives a state, or
// nil if those of the states around it imply it.
func (h *hostWriter) bundle(t *hostThread, cpu uint64, e *record.Event) []byte {
	h.native = appendUint(h.native[:0], pb.BundleCPU, cpu)
	var storage [128]byte
	switch {
	case e.Name == record.StateRunning:
		// Recorders of different ranks see the same switch a moment apart, and
		// Perfetto takes an overlap, or a tie in the wrong order, for lost data.
		start, stop := e.Start, max(e.Start, e.End-1)
		if last := h.lastStop[cpu]; start <= last && last < stop {
			start = last + 1
		}
		h.lastStop[cpu] = stop
		priority := e.Arg(record.ArgPriority).Uint()
		in := appendUint(appendBytes(storage[:0], pb.SwitchNextName, t.name), pb.SwitchNextThread, uint64(t.tid))
		h.addToBundle(start, 0, pb.FtraceSwitch, appendUint(in, pb.SwitchNextPriority, priority))
		out := appendUint(appendBytes(storage[:0], pb.SwitchPrevName, t.name), pb.SwitchPrevThread, uint64(t.tid))
		out = appendUint(appendUint(out, pb.SwitchPrevPriority, priority), pb.SwitchPrevState, taskState(e.Arg(record.ArgThen).String()))
		h.addToBundle(stop, t.tid, pb.FtraceSwitch, appendBytes(out, pb.SwitchNextName, "swapper"))
	case e.Name == record.StateRunnable && (e.Arg(record.ArgWokenBy).Type() != record.TypeNone || e.Flags != 0):
		var waker int64 // 0 is the idle thread, which stands for all that are not traced
		if id := e.Arg(record.ArgWaker).Int(); id > 0 && id <= math.MaxInt32-t.shift {
			waker = id + t.shift
		}
		waking := appendUint(appendBytes(storage[:0], pb.WakingName, t.name), pb.WakingThread, uint64(t.tid))
		h.addToBundle(e.Start, waker, pb.FtraceWaking, appendUint(waking, pb.WakingCPU, cpu))
	default:
		return nil
	}
	return h.native
}

func (h *hostWriter) addToBundle(at record.Time, thread int64, field protowire.Number, contents []byte) {
	b := appendUint(appendUint(h.event[:0], pb.FtraceTimestamp, uint64(at)), pb.FtraceThread, uint64(thread))
	h.event = appendBytes(b, field, contents)
	h.native = appendBytes(h.native, pb.BundleEvent, h.event)
}

// taskState returns Linux's number for a state. One that is not known, where a
// window ends, is shown as sleep, for which Perfetto draws nothing.
func taskState(name string) uint64 {
	switch name {
	case record.StateRunnable:
		return pb.TaskRunnable
	case record.StateBlocked:
		return pb.TaskBlocked
	case record.StateStopped:
		return pb.TaskStopped
	case record.StateExited:
		return pb.TaskDead
	}
	return pb.TaskSleeping
}

func (h *hostWriter) sample(w *Writer, t *hostThread, cpu uint64, e *record.Event) []byte {
	mode := uint64(pb.ModeUser)
	if e.Arg(record.ArgInKernel).Bool() {
		mode = pb.ModeKernel
	}
	stack := h.stack(w, stackKey{e.Arg(record.ArgStack).String(), e.Arg(record.ArgCutShort).Bool()})
	b := appendUint(appendUint(h.native[:0], pb.SampleCPU, cpu), pb.SampleProcess, uint64(t.pid))
	h.native = appendUint(appendUint(appendUint(b, pb.SampleThread, uint64(t.tid)), pb.SampleStack, stack), pb.SampleMode, mode)
	return h.native
}

// stack interns a call stack, with whichever of its frames and modules are new.
func (h *hostWriter) stack(w *Writer, key stackKey) uint64 {
	if id := h.stacks[key]; id != 0 {
		return id
	}
	s, lines := h.lane.sequence, strings.Split(key.lines, "\n")
	if key.cutShort {
		lines = append(lines, "[cut short]")
	}
	stack := &pb.Callstack{Iid: new(uint64(len(h.stacks) + 1))}
	interned := &pb.InternedData{Callstacks: []*pb.Callstack{stack}}
	for _, line := range slices.Backward(lines) {
		if h.frames[line] == 0 {
			function, module := line, "unknown"
			if at := strings.LastIndex(line, " in "); at >= 0 {
				function, module = line[:at], line[at+len(" in "):]
			}
			if h.modules[module] == 0 {
				id := uint64(len(h.modules) + 1)
				h.modules[module] = id
				w.intern(s, pb.InternedPaths, id, module)
				interned.Mappings = append(interned.Mappings, &pb.Mapping{Iid: &id, PathStringIds: []uint64{id}})
			}
			id := uint64(len(h.frames) + 1)
			h.frames[line] = id
			w.intern(s, pb.InternedFunctions, id, function)
			interned.Frames = append(interned.Frames, &pb.Frame{Iid: &id, FunctionNameId: &id, MappingId: new(h.modules[module])})
		}
		stack.FrameIds = append(stack.FrameIds, h.frames[line])
	}
	h.stacks[key] = stack.GetIid()
	w.held += entryCost
	w.packet(&pb.TracePacket{TrustedPacketSequenceId: &s.id, SequenceFlags: new(uint32(pb.StateNeeded)), InternedData: interned})
	return stack.GetIid()
}
