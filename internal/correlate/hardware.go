//go:build linux

package correlate

import (
	"fmt"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"gotrace/internal/clock"
	"gotrace/internal/occupancy"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
)

// hardware is a process's state for its GPUs and the code loaded on them.
type hardware struct {
	devices []*device // in the HSA runtime's order
	visible string
	kernels map[uint64]*kernel  // by descriptor address
	loaded  map[uint64][]uint64 // those addresses, by executable
}

func (h *hardware) init() { h.kernels, h.loaded = map[uint64]*kernel{}, map[uint64][]uint64{} }

type device struct {
	info     record.Device
	numbered bool // info.Index is final
	agent    uint64
	uuid     string
	clock    clock.Map

	inUse         usage
	queued, shown int
	queuedTrack   *record.Track
}

// A kernel is a function that is loaded on a GPU.
type kernel struct {
	symbol    string
	name      string // demangled on first use
	key       nodeKey
	category  record.Category
	own       bool
	resources hsa.Resources
	described bool
	occupancy *occupancy.Kernel // nil if it is not known
}

var unknownKernel = &kernel{name: "(unknown kernel)", category: record.Kernel, own: true}

func (p *Process) device(ordinal uint32) *device {
	if ordinal >= uint32(len(p.devices)) {
		return nil
	}
	return p.devices[ordinal]
}

func (p *Process) deviceOfAgent(agent uint64) *device {
	for _, d := range p.devices {
		if d.agent == agent {
			return d
		}
	}
	return nil
}

// deviceInfo returns a device's description. Its index is settled on first
// use, by when the runtime has listed them all.
func (p *Process) deviceInfo(d *device) *record.Device {
	if !d.numbered {
		var uuids []string
		for _, other := range p.devices {
			uuids = append(uuids, other.uuid)
		}
		for i, index := range hip.DeviceIndexes(uuids, p.visible) {
			if p.devices[i] == d {
				d.info.Index = index
			}
		}
		d.numbered = true
	}
	return &d.info
}

func (p *Process) onDevice(r incoming, w *wire.Device) {
	if d := p.device(r.ID); d != nil {
		d.agent = w.Agent // the runtime has restarted
		return
	}
	if int(r.ID) != len(p.devices) {
		return
	}
	p.visible = string(wire.Tail[wire.Device](r.bytes, w.Length))
	p.devices = append(p.devices, &device{agent: w.Agent, uuid: wire.CString(w.UUID[:]), info: record.Device{
		Model: wire.CString(w.Model[:]), Arch: wire.CString(w.Arch[:]),
		PCI:          fmt.Sprintf("%04x:%02x:%02x.%x", w.Domain, w.BDF>>8&0xff, w.BDF>>3&0x1f, w.BDF&7),
		ComputeUnits: int(w.ComputeUnits), ClockMHz: int(w.ClockMHz), MemoryBytes: int64(w.MemoryBytes),
	}})
}

func (p *Process) onAnchor(r incoming, anchor *wire.Anchor) {
	if d := p.device(r.ID); d != nil {
		d.clock.Add(anchor.GPU, record.Time(anchor.Host))
	}
}

func (p *Process) onSymbol(r incoming, w *wire.Symbol) {
	k := &kernel{symbol: strings.TrimSuffix(string(wire.Tail[wire.Symbol](r.bytes, w.Length)), ".kd")}
	k.category, k.own = hsa.Role(k.symbol)
	if d := p.device(r.ID); d != nil {
		k.resources, k.described = hsa.ReadDescriptor(&w.Descriptor, d.info.Arch)
		if k.described {
			k.occupancy = occupancy.Of(d.info.Arch, k.resources)
		}
	}
	object, executable := w.Object, w.Executable
	p.kernels[object] = k
	p.loaded[executable] = append(p.loaded[executable], object)
}

// kernelAt returns the kernel with that descriptor, ready to be shown.
func (p *Process) kernelAt(object uint64) *kernel {
	k := p.kernels[object]
	if k == nil {
		return unknownKernel
	}
	if k.name == "" {
		k.name, k.key = Demangle(k.symbol), keyOf(k.symbol)
		switch k.category {
		case record.Copy:
			k.key = copyKey
		case record.Fill:
			k.key = fillKey
		}
	}
	return k
}

// Demangle returns a kernel's name as its source has it, or the symbol itself.
func Demangle(symbol string) string {
	const longest = 20 // as a power of two: a short symbol can stand for a vast name
	return demangle.Filter(symbol, demangle.NoRust, demangle.MaxLength(longest))
}

// instant returns an event of the runtime's on the thread that it happened on.
func (p *Process) instant(r incoming, category record.Category, name string) *record.Event {
	return p.begin(record.Instant, category, name, r.thread.track, r.at, r.at)
}

func (p *Process) writeUnlessPaused(r incoming, e *record.Event) {
	if !r.paused() {
		p.write(e)
	}
}

func (p *Process) onCodeLoad(r incoming, code *wire.Code) {
	e := p.instant(r, record.Runtime, "Code object loaded")
	addArg(e, "executable", record.Pointer(code.Executable))
	addArg(e, record.ArgBytes, record.Uint(code.Bytes))
	addArg(e, "uri", record.String(wire.CString(wire.Tail[wire.Code](r.bytes, code.Length))))
	p.writeUnlessPaused(r, e)
}

func (p *Process) onCodeUnload(r incoming, code *wire.Code) {
	executable := code.Executable
	for _, object := range p.loaded[executable] {
		delete(p.kernels, object)
	}
	e := p.instant(r, record.Runtime, "Code object unloaded")
	addArg(e, "executable", record.Pointer(executable))
	addArg(e, "kernels", record.Int(int64(len(p.loaded[executable]))))
	delete(p.loaded, executable)
	p.writeUnlessPaused(r, e)
}

var scratchNames = [...]string{
	1: "Scratch requested", 2: "Scratch allocated", 3: "Scratch being freed", 4: "Scratch freed",
	5: "Scratch being reclaimed", 6: "Scratch reclaimed",
}

func (p *Process) onScratch(r incoming, scratch *wire.Scratch) {
	if r.ID == 0 || r.ID >= uint32(len(scratchNames)) {
		return
	}
	e := p.instant(r, record.Runtime, scratchNames[r.ID])
	addArg(e, record.ArgQueue, record.Int(int64(scratch.Queue)))
	addArg(e, "single_use", record.Bool(scratch.Flags&1 != 0))
	if scratch.Bytes != 0 {
		addArg(e, record.ArgBytes, record.Uint(scratch.Bytes))
	}
	p.writeUnlessPaused(r, e)
}
