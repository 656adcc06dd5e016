//go:build linux

package correlate

import (
	"cmp"
	"slices"

	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
)

// memory is a process's state for what the runtime has allocated.
type memory struct {
	pools    map[uint64]pool
	regions  []region          // by address
	physical map[uint64]region // by handle
	onHost   usage
}

func (m *memory) init() { m.pools, m.physical = map[uint64]pool{}, map[uint64]region{} }

type pool struct {
	device *device // nil for the host
	kind   string
}

type region struct {
	address, bytes uint64
	pool
	counted bool // it is an allocation, not a view of one
}

// usage is a count of bytes in use, and its track.
type usage struct {
	bytes uint64
	track *record.Track
}

func (p *Process) onPool(r incoming, w *wire.Pool) {
	const kernarg, fine, coarse = 1, 2, 4
	kind := "extended fine-grained"
	switch {
	case w.Kind&kernarg != 0:
		kind = "kernel arguments"
	case w.Kind&fine != 0:
		kind = "fine-grained"
	case w.Kind&coarse != 0:
		kind = "coarse-grained"
	}
	p.pools[w.Handle] = pool{p.device(r.ID), kind}
}

func (m *memory) search(address uint64) (int, bool) {
	return slices.BinarySearchFunc(m.regions, address, func(r region, a uint64) int { return cmp.Compare(r.address, a) })
}

func (m *memory) insert(r region) {
	if i, found := m.search(r.address); found {
		m.regions[i] = r
	} else {
		m.regions = slices.Insert(m.regions, i, r)
	}
}

func (p *Process) onAllocate(r incoming, w *wire.Memory) {
	allocated := region{w.Address, w.Bytes, p.pools[w.Pool], true}
	if r.Kind == wire.KindAllocatePhysical {
		p.physical[allocated.address] = allocated
	} else {
		p.insert(allocated)
	}
	p.account(r, record.AllocName, allocated)
}

func (p *Process) onMap(_ incoming, w *wire.Memory) {
	mapped := region{address: w.Address, bytes: w.Bytes}
	if backing, ok := p.physical[w.Pool]; ok {
		mapped.pool = backing.pool
	} else {
		mapped.kind = anotherProcess
	}
	p.insert(mapped)
}

// anotherProcess is the kind of memory that is on a device, but not known to be on which.
const anotherProcess = "another process's"

func (p *Process) onFree(r incoming, w *wire.Memory) {
	address := w.Address
	freed := p.physical[address]
	delete(p.physical, address)
	if i, found := p.search(address); found {
		freed = p.regions[i]
		p.regions = slices.Delete(p.regions, i, i+1)
	}
	if freed.counted {
		p.account(r, record.FreeName, freed)
	}
}

// account writes an allocation or a free, and the memory then in use.
func (p *Process) account(r incoming, name string, changed region) {
	e := p.instant(r, record.Memory, name)
	addArg(e, record.ArgBytes, record.Uint(changed.bytes))
	addArg(e, record.ArgAddress, record.Pointer(changed.address))
	addArg(e, record.ArgPool, record.String(changed.kind))
	use, track := &p.onHost, record.Track{Kind: record.CounterTrack, Process: p.info, Name: "Pinned host memory", Unit: "bytes"}
	if d := changed.device; d != nil {
		use, track.Device, track.Name = &d.inUse, p.deviceInfo(d), "Memory in use"
		addArg(e, record.ArgDevice, record.Int(int64(d.info.Index)))
	}
	p.writeUnlessPaused(r, e)

	if use.track == nil {
		use.track = new(track)
	}
	if name == record.AllocName {
		use.bytes += changed.bytes
	} else {
		use.bytes -= changed.bytes
	}
	e = p.begin(record.Counter, record.Memory, use.track.Name, use.track, r.at, r.at)
	e.Value = float64(use.bytes)
	p.writeUnlessPaused(r, e)
}

// A place is where one end of a copy is.
type place struct {
	known  bool
	device *device // nil for the host
}

// locate returns where an address is, if the runtime allocated it. Memory of
// another process is taken to be on the device near.
func (m *memory) locate(address uint64, near *device) place {
	i, found := m.search(address)
	if !found {
		i--
	}
	switch {
	case i < 0 || address-m.regions[i].address >= m.regions[i].bytes:
		return place{}
	case m.regions[i].kind == anotherProcess:
		return place{true, near}
	}
	return place{true, m.regions[i].device}
}

// hostRegistered follows the memory that a program pins where it is.
func (p *Process) hostRegistered(_ *thread, f *function, call *record.Event) {
	address := call.Arg("hostPtr").Uint()
	if i, found := p.search(address); f.Name == "hipHostRegister" && !found {
		p.insert(region{address: address, bytes: call.Arg("sizeBytes").Uint()})
	} else if f.Name == "hipHostUnregister" && found && !p.regions[i].counted {
		p.regions = slices.Delete(p.regions, i, i+1)
	}
}

func (m *memory) isPageable(end hip.End) bool {
	return end.Address != 0 && end.Side != hip.Device && !m.locate(end.Address, nil).known
}

// orStated settles an unknown place by what the call said. Memory that the
// runtime did not allocate is a module's variable, or else pageable.
func (at place) orStated(side hip.Side, near *device) *device {
	switch {
	case at.known:
		return at.device
	case side == hip.Device:
		return near
	}
	return nil
}

func copyName(source, target *device) string {
	switch {
	case source == nil && target == nil:
		return record.CopyHtoH
	case source == nil:
		return record.CopyHtoD
	case target == nil:
		return record.CopyDtoH
	case source == target:
		return record.CopyDtoD
	}
	return record.CopyPtoP
}
