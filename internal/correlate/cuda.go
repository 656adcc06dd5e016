//go:build linux

package correlate

import (
	"fmt"
	"slices"
	"strconv"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/cuda"
)

// cudaState is a process's state for CUDA. Its calls come as they return, and
// its GPU work comes complete, a tenth of a second or two after it has ended.
type cudaState struct {
	// stopped is set once CUPTI has failed or gone to another client.
	stopped  bool
	lossy    bool        // CUPTI has dropped records
	faulted  bool        // a kernel has failed, and CUPTI has lost the times of the latest work with it
	exitedAt record.Time // when CUPTI last handed over all that it had

	decoder     api.Decoder
	functions   map[uint32]*cudaFunction
	gpus        map[uint32]*device
	contexts    map[uint32]*cudaContext
	streams     map[cudaStreamID]*cudaStream
	streamNames map[uint64]string  // by handle
	symbols     map[uint64]*kernel // by the address of the name
	kernels     map[string]*kernel
	capturedIn  map[uint64]string // by node
	allocations map[uint64]region
	replayed    map[uint64]uint32 // how many operations each graph had when last launched

	numbered uint64
	requests map[uint32]*request // by CUPTI's correlation id
	spare    []*request
	early    []cudaWork // whose call has not come
	running  []cudaWork // when the process exited
}

type cudaContext struct {
	device *device
	lanes  map[laneID]*lane
	done   record.Time // what was asked for before this has ended
}

// cudaStreamID is a stream as CUPTI numbers it.
type cudaStreamID struct{ device, number uint32 }

// A cudaStream is its own queue: the driver's are not visible.
type cudaStream struct {
	stream
	last     done
	finished int64
}

// More causes of loss.
const (
	lostUnreported = "the process ended before CUPTI reported them"
	lostByCUPTI    = "CUPTI dropped them"
)

// onCUDA makes a handler that needs the state, which most processes never have.
func onCUDA[T any](handle func(*Process, incoming, *T)) func(*Process, incoming) bool {
	return on(func(p *Process, r incoming, view *T) {
		p.useCUDA()
		handle(p, r, view)
	})
}

func (p *Process) useCUDA() {
	if p.cuda == nil {
		p.cuda = &cudaState{
			functions: map[uint32]*cudaFunction{}, gpus: map[uint32]*device{}, contexts: map[uint32]*cudaContext{},
			streams: map[cudaStreamID]*cudaStream{}, streamNames: map[uint64]string{}, symbols: map[uint64]*kernel{},
			kernels: map[string]*kernel{}, capturedIn: map[uint64]string{}, allocations: map[uint64]region{},
			replayed: map[uint64]uint32{}, requests: map[uint32]*request{},
		}
	}
}

func (p *Process) onCUDAStatus(r incoming, status *wire.CUDAStatus) {
	value, text := status.Value, string(wire.Tail[wire.CUDAStatus](r.bytes, status.Length))
	switch r.ID {
	case wire.CUDAAttached:
		addOnce(&p.run.Libraries, record.Library{Name: "CUDA", Version: cuda.DriverVersion(value)})
	case wire.CUDAMissing:
		p.Gap("CUDA is not recorded, because CUPTI is missing (%s); install it with the CUDA toolkit or as the "+
			"wheel nvidia-cuda-cupti, and name libcupti.so in GOTRACE_CUPTI if it is not found", text)
	case wire.CUDAUnsupported:
		p.Gap("CUDA is not recorded, because %s is CUPTI %s, and gotrace reads the records of 12 and 13; "+
			"use one of those, through GOTRACE_CUPTI if the program has none of its own", text, cuda.CUPTIVersion(value))
	case wire.CUDARefused:
		if text == "" {
			text = "error " + strconv.FormatUint(value, 10)
		}
		p.cuda.stopped = true
		p.Gap("CUDA is not recorded in full, because CUPTI failed with %s; "+
			"check that it suits this driver and GPU, and name another in GOTRACE_CUPTI if not", text)
	case wire.CUDAYielded:
		p.cuda.stopped = true
		p.Gap("another profiler, such as the program's own, wanted CUPTI, which serves one at a time; gotrace left " +
			"it to that one, and CUDA is not recorded from then on; turn it off, or record with --trace -cuda")
	case wire.CUDADropped:
		p.cuda.lossy = true
		p.run.Dropped[lostByCUPTI] += int64(min(value, 1<<40))
	case wire.CUDAExiting:
		p.cuda.exitedAt = r.at
	default:
		p.Damaged()
	}
}

func (p *Process) onCUDAContext(r incoming, w *wire.CUDAContext) {
	c := *w
	if p.cuda.gpus[c.Device] == nil {
		p.cuda.gpus[c.Device] = &device{numbered: true, info: record.Device{
			Index: int(c.Device), Model: wire.CString(c.Model[:]), Arch: fmt.Sprintf("sm_%d%d", c.Major, c.Minor),
			PCI:          fmt.Sprintf("%04x:%02x:%02x.0", c.Domain, c.Bus, c.Slot),
			ComputeUnits: int(c.Multiprocessors), ClockMHz: int(c.Kilohertz / 1000), MemoryBytes: int64(c.MemoryBytes),
		}}
	}
	d := p.cuda.gpus[c.Device]
	p.cuda.contexts[r.ID] = &cudaContext{device: d, lanes: map[laneID]*lane{}}
	if !p.ignored {
		addOnce(&p.run.Devices, d.info)
	}
}

func (c *cudaState) gpu(index uint32) *device {
	d := c.gpus[index]
	if d == nil {
		d = &device{numbered: true, info: record.Device{Index: int(index)}}
		c.gpus[index] = d
	}
	return d
}

// context returns a context. One that was never announced is taken to be on the first GPU.
func (c *cudaState) context(id uint32) *cudaContext {
	context := c.contexts[id]
	if context == nil {
		context = &cudaContext{device: c.gpu(0), lanes: map[laneID]*lane{}}
		c.contexts[id] = context
	}
	return context
}

func (p *Process) onCUDASymbol(r incoming, m *wire.Marker) {
	text := wire.Tail[wire.Marker](r.bytes, m.Length)
	k := p.cuda.kernels[string(text)]
	if k == nil {
		k = &kernel{symbol: string(text)}
		k.name, p.cuda.kernels[k.symbol] = Demangle(k.symbol), k
	}
	p.cuda.symbols[m.Range] = k
}

func (c *cudaState) kernelAt(address uint64) *kernel {
	if k := c.symbols[address]; k != nil {
		return k
	}
	return unknownKernel
}

// onCUDANode notes the ranges that a node was made in. Launches run a copy of it.
func (p *Process) onCUDANode(r incoming, w *wire.CUDANode) {
	const most = 1 << 20
	if len(p.cuda.capturedIn) >= most {
		clear(p.cuda.capturedIn)
	}
	ranges := r.thread.innermost().fullName()
	if w.Original != 0 {
		ranges = p.cuda.capturedIn[w.Original]
	}
	if ranges == "" {
		delete(p.cuda.capturedIn, w.Node)
	} else {
		p.cuda.capturedIn[w.Node] = ranges
	}
}

func (p *Process) onCUDANameStream(r incoming, m *wire.Marker) {
	handle, name := m.Range, p.markerText(r, m)
	p.cuda.streamNames[handle] = name
	for _, context := range p.cuda.contexts {
		if l := context.lanes[laneID{handle: handle}]; l != nil && l.stream != nil {
			l.stream.name, l.stream.rows = name, nil
		}
	}
}

// onPopWithin ends an NVTX range before one of another domain that began
// inside it. The two cannot share a row.
func (p *Process) onPopWithin(r incoming, _ *wire.Marker) {
	p.tally.markers++
	t := r.thread
	i := slices.IndexFunc(t.ranges, func(s *span) bool { return s.depth == r.ID })
	if i < 0 {
		return
	}
	s := t.ranges[i]
	if p.rangeTrack == nil {
		p.rangeTrack = &record.Track{Kind: record.RangeTrack, Process: p.info, Name: "Ranges"}
	}
	if e := p.rangeEvent(s, p.rangeTrack, r.at); e != nil {
		p.write(e)
	}
	t.ranges = slices.Delete(t.ranges, i, i+1)
	p.releaseSpan(s)
}
