//go:build linux

package correlate

import (
	"unsafe"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/cuda"
)

const cudaArgsOffset = api.ArgsOffset + int(unsafe.Sizeof(wire.CUDACall{}))

// A cudaFunction is a function of the runtime or the driver, with what it means to correlation.
type cudaFunction struct {
	cuda.Function
	name      string
	streamArg string
	work      work
	many      bool // it may cause any number of operations
	effect    func(p *Process, r incoming, f *cudaFunction, context *cudaContext, call *record.Event)
}

func (c *cudaState) function(number uint32) *cudaFunction {
	if f := c.functions[number]; f != nil {
		return f
	}
	description, described := cuda.Lookup(number)
	f := &cudaFunction{Function: description, name: description.Name, streamArg: description.Stream()}
	if !described {
		f.name = "(unknown CUDA function)"
	}
	switch {
	case f.Has("launch"):
		f.work = launchWork
	case f.Has("replay"):
		f.work, f.many = replayWork, true
	case f.Has("copy"), f.Has("batch"):
		f.work, f.many = copyWork, f.Has("batch")
	case f.Has("fill"):
		f.work = fillWork
	case f.Has("alloc"):
		f.effect = (*Process).cudaAllocated
	case f.Has("free"):
		f.effect = (*Process).cudaFreed
	case f.Has("destroy"):
		f.effect = (*Process).cudaStreamDestroyed
	case f.Tags["sync"] != "":
		f.effect = (*Process).cudaSynchronized
	}
	c.functions[number] = f
	return f
}

func (p *Process) onCUDAFunction(r incoming, text *wire.Text) {
	if r.ID < wire.CUDAFunctions {
		p.cuda.function(r.ID).name = string(wire.Tail[wire.Text](r.bytes, text.Length))
	}
}

// cudaFunctionOf returns the function of a Call's ID, or nil if it is not CUDA's.
func (p *Process) cudaFunctionOf(id uint32) *cudaFunction {
	number := id - wire.APICUDA<<wire.APIShift
	if number >= wire.CUDAFunctions {
		return nil
	}
	p.useCUDA()
	return p.cuda.function(number)
}

func (p *Process) onCUDACall(r incoming) bool {
	call, more := *wire.View[wire.Call](r.bytes), *wire.View[wire.CUDACall](r.bytes[api.ArgsOffset:])
	f, t := p.cudaFunctionOf(r.ID), r.thread
	start, ok := p.time(call.Start)
	if f == nil || !ok {
		return false
	}
	e := p.begin(record.Span, record.CUDA, f.name, t.track, start, max(start, r.at))
	if e.Args, ok = p.cuda.decoder.Returned(e.Args, f.Func, r.bytes[cudaArgsOffset:], call.Result); !ok {
		return false
	}
	t.lastStart = call.Start
	if f.Failed(call.Result) {
		e.Flags |= record.Failed
		p.cuda.faulted = p.cuda.faulted || cuda.IsFault(call.Result)
	}
	if r.Flags&wire.FlagFolded != 0 {
		addArg(e, "repeats", record.Uint(call.Cause))
	}
	succeeded, held := f.Succeeded(call.Result), false
	if !r.paused() {
		p.tally.calls++
		// A graph's first launch may add nodes of the driver's own.
		if f.work != otherWork && succeeded && (more.Captured == 0 || f.work == replayWork) && p.options.Layers["gpu"] {
			held = p.request(uint32(call.Cause), f, &more, t, e)
		}
		if !held {
			p.write(e)
		}
	}
	if f.effect != nil && succeeded {
		f.effect(p, r, f, p.cuda.context(more.Context), e)
	}
	return true
}

// openCUDACall writes a frame's call if that is CUDA's.
func (p *Process) openCUDACall(t *thread, frame []byte, now record.Time, write func(*record.Event)) {
	call := wire.View[wire.Call](frame)
	f := p.cudaFunctionOf(call.Header.ID)
	start, ok := p.time(call.Start)
	// Without CUPTI, the agent does not see a call return.
	if f == nil || !ok || call.Start == t.lastStart || p.cuda.stopped || call.Header.Flags&wire.FlagPaused != 0 {
		return
	}
	e := p.begin(record.Span, record.CUDA, f.name, t.track, start, max(start, now))
	e.Args, _ = p.cuda.decoder.Passed(e.Args, f.Func, frame[cudaArgsOffset:])
	write(e)
}

// A lane is a stream as the program's calls name it. Its work tells which of
// CUPTI's streams that is.
type lane struct {
	handle uint64
	stream *cudaStream // nil until then
	done   record.Time // what was asked for before this has ended
}

type laneID struct {
	handle uint64
	thread *thread // for a thread's own stream
}

func (c *cudaContext) laneOf(f *cudaFunction, t *thread, call *record.Event) *lane {
	var id laneID
	if f.streamArg != "" {
		id.handle = call.Arg(f.streamArg).Uint()
	}
	if id.handle == perThreadStream || id.handle == nullStream && f.PerThread {
		id = laneID{perThreadStream, t}
	} else if id.handle == legacyStream {
		id.handle = nullStream
	}
	l := c.lanes[id]
	if l == nil {
		l = &lane{handle: id.handle}
		c.lanes[id] = l
	}
	return l
}

func (p *Process) cudaSynchronized(r incoming, f *cudaFunction, context *cudaContext, call *record.Event) {
	done := &context.done
	if f.streamArg != "" {
		done = &context.laneOf(f, r.thread, call).done
	}
	*done = max(*done, call.Start)
}

func (p *Process) cudaStreamDestroyed(_ incoming, _ *cudaFunction, _ *cudaContext, call *record.Event) {
	handle := call.Args[0].Value.Uint()
	delete(p.cuda.streamNames, handle)
	for _, context := range p.cuda.contexts {
		delete(context.lanes, laneID{handle: handle})
	}
}

func (p *Process) cudaAllocated(r incoming, f *cudaFunction, context *cudaContext, call *record.Event) {
	allocated := region{address: call.Args[0].Value.Uint(), bytes: f.Bytes(call), pool: pool{context.device, f.Tags["alloc"]}}
	const onDevice = 1 // CU_MEM_LOCATION_TYPE_DEVICE
	if place := call.Arg("prop.location.type"); place.Int() == onDevice {
		allocated.device = p.cuda.gpu(uint32(call.Arg("prop.location.id").Uint()))
	} else if place.Type() != record.TypeNone {
		allocated.kind = "pinned"
	}
	if allocated.kind == "pinned" {
		allocated.device = nil
	}
	if allocated.address == 0 {
		return
	}
	// A reset, or a graph, frees memory without a call of its own.
	p.cudaRelease(r, allocated.address)
	p.cuda.allocations[allocated.address] = allocated
	p.account(r, record.AllocName, allocated)
}

func (p *Process) cudaFreed(r incoming, _ *cudaFunction, _ *cudaContext, call *record.Event) {
	p.cudaRelease(r, call.Args[0].Value.Uint())
}

func (p *Process) cudaRelease(r incoming, address uint64) {
	if freed, ok := p.cuda.allocations[address]; ok {
		delete(p.cuda.allocations, address)
		p.account(r, record.FreeName, freed)
	}
}
