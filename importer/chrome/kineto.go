package chrome

import (
	"fmt"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/build"
	"gotrace/importer/internal/jsonstream"
	"gotrace/record"
)

// kineto is what has been learnt of a Kineto trace.
type kineto struct {
	rank    int
	devices map[int]record.Device
	// ranks holds the process of each rank in a merged trace.
	ranks map[int64]*record.Process
	// On AMD, sizes are on the call and often not on its GPU work. Kineto
	// writes the two close together, so a table by id of recent calls will do.
	recent []launch
}

type launch struct {
	id                      record.CorrelationID
	bytes, grid, block, lds record.Value
}

const (
	recentLaunches = 1 << 14
	maxDevices     = 1 << 10
)

// describe looks a device up. AMD's events number devices from the first CPU,
// unlike their list, so on a machine of one model any entry will serve.
func (k *kineto) describe(index int) record.Device {
	if d, ok := k.devices[index]; ok {
		return d
	}
	for _, d := range k.devices {
		if d != k.devices[0] {
			return record.Device{}
		}
	}
	return k.devices[0]
}

// header reads a top-level member other than the events.
func (r *reader) header(key string) error {
	switch next, _ := r.json.Peek(); {
	case key == "gotrace":
		return r.ownHeader()
	case key == "deviceProperties" && next == '[':
		r.kineto.devices = map[int]record.Device{}
		return r.json.Elements(func(v *fastjson.Value) error {
			if len(r.kineto.devices) < maxDevices {
				r.kineto.devices[int(jsonstream.Int(v, "id"))] = record.Device{
					Model: jsonstream.String(v, "name"), ComputeUnits: int(jsonstream.Int(v, "numSms")), MemoryBytes: jsonstream.Int(v, "totalGlobalMem"),
				}
			}
			return nil
		})
	case key == "distributedInfo" && next == '{':
		return r.json.Members(r.scalar)
	case key == "baseTimeNanoseconds", key == "host_name", strings.HasSuffix(key, "_runtime_version"):
		return r.scalar(key)
	}
	return r.json.Skip()
}

func (r *reader) scalar(key string) error {
	if next, _ := r.json.Peek(); next == '{' || next == '[' {
		return r.json.Skip()
	}
	v, err := r.json.Value()
	if err != nil {
		return err
	}
	n, ok := r.integer(v)
	switch {
	case key == "host_name":
		r.Run.Host = jsonstream.String(v)
	case !ok || n < 0:
	case key == "rank":
		r.kineto.rank = int(n)
	case key == "world_size":
		r.Run.WorldSize = int(n)
	case key == "baseTimeNanoseconds":
		r.Run.UnixOffset = n
	case key == "hip_runtime_version":
		r.Run.Libraries = append(r.Run.Libraries, record.Library{Name: "HIP", Version: fmt.Sprintf("%d.%d.%d", n/1e7, n/1e5%100, n%1e5)})
	case key == "cuda_runtime_version":
		r.Run.Libraries = append(r.Run.Libraries, record.Library{Name: "CUDA", Version: fmt.Sprintf("%d.%d", n/1000, n%1000/10)})
	}
	return nil
}

// kinetoCategory maps Kineto's categories; the capitalised ones are from
// before PyTorch 1.13. CUDA stands for any call.
func kinetoCategory(name []byte) (record.Category, bool) {
	switch string(name) {
	case "cpu_op", "python_function", "Operator":
		return record.Operator, true
	case "cuda_runtime", "cuda_driver", "Runtime", "hip_runtime":
		return record.CUDA, true
	case "kernel", "Kernel":
		return record.Kernel, true
	case "gpu_memcpy", "Memcpy":
		return record.Copy, true
	case "gpu_memset", "Memset":
		return record.Fill, true
	case "cuda_sync":
		return record.Barrier, true
	case "user_annotation":
		return record.Marker, true
	case "gpu_user_annotation":
		return record.GPUMarker, true
	case "cpu_instant_event":
		return record.Memory, true
	case "overhead":
		return record.Other, true
	}
	return record.Other, false
}

func (r *reader) kinetoEvent(start, end int64) (handled bool, err error) {
	f := &r.event
	category, ok := kinetoCategory(f.category)
	if !ok {
		return false, nil
	}
	r.Run.Recorder = "kineto"
	onGPU := category.IsGPUWork() || category == record.GPUMarker
	var p *record.Process
	rank, merged := r.integer(f.args.Get("rank"))
	switch {
	case merged && rank >= 0 && (r.kineto.rank == record.NoRank || f.args.Exists("pid_raw")):
		p = r.rankProcess(rank, onGPU)
	case onGPU || category == record.Other:
		p = r.gpuOwner()
	default:
		if p, err = r.hostProcess(); err != nil {
			return true, err
		}
	}
	if onGPU {
		r.kinetoGPU(category, p, start, end)
	} else {
		r.kinetoHost(category, p, start, end)
	}
	return true, r.emitGPU()
}

// rankProcess returns the process of a rank in a file that merges several.
func (r *reader) rankProcess(rank int64, onGPU bool) *record.Process {
	p := r.kineto.ranks[rank]
	if p == nil {
		if r.kineto.ranks == nil {
			r.kineto.ranks = map[int64]*record.Process{}
		}
		p = r.Process(-1 - int(rank)) // a key that no real process has
		p.PID, p.Rank = int(rank)+1, int(rank)
		if !onGPU {
			p.PID = int(r.id(r.event.pid))
		}
		r.kineto.ranks[rank] = p
	}
	return p
}

// correlate reads a correlation id and returns its place among the recent.
func (r *reader) correlate(v *fastjson.Value) *launch {
	id, _ := r.integer(v)
	owner := 0
	if p := r.Event.Track.Process; r.kineto.ranks != nil {
		owner = p.Rank + 1
	} else if p != r.host {
		owner = p.PID
	}
	r.Event.Correlation = build.Correlation(owner, id)
	if r.kineto.recent == nil {
		r.kineto.recent = make([]launch, recentLaunches)
	}
	return &r.kineto.recent[uint64(id)%recentLaunches]
}

// bookkeeping reports whether an argument only numbers Kineto's own records.
// Being unique to each event, these would swell every file and viewer.
func bookkeeping(key []byte) bool {
	switch string(key) {
	case "External id", "external id", "Ev Idx", "Record function id", "Python id", "Python parent id",
		"cid", "cbid", "queued", "rank", "pid_raw", "correlation_raw", "correlation":
		return true
	}
	return false
}

func dim3(v *fastjson.Value) record.Value {
	sizes := [3]uint32{1, 1, 1}
	for i, size := range v.GetArray() {
		if i < len(sizes) {
			sizes[i] = uint32(jsonstream.Int(size))
		}
	}
	return record.Dim3(sizes[0], sizes[1], sizes[2])
}

func (r *reader) kinetoHost(category record.Category, p *record.Process, start, end int64) {
	f := &r.event
	name := r.Intern(f.name)
	if category == record.Memory && name == "[memory]" {
		r.kinetoMemory(p, start)
		return
	}
	if category == record.CUDA && strings.HasPrefix(strings.TrimLeft(name, "_"), "hip") {
		category = record.HIP
	} else if category == record.Operator && strings.HasPrefix(name, "ProfilerStep#") {
		category = record.Marker
	}
	e := r.Span(category, name, r.thread(p), start, end)
	if f.phase != 'X' {
		e.Kind = record.Instant
	}
	var sizes launch
	f.args.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		if bookkeeping(key) {
			return
		}
		if !category.IsCall() {
			r.copyArg(key, v)
			return
		}
		switch string(key) {
		case "kernel": // the kernel's own event has the name
		case "bytes", "size":
			n, _ := r.integer(v)
			sizes.bytes = record.Int(n)
			r.Arg(record.ArgBytes, sizes.bytes)
		case "grid":
			sizes.grid = dim3(v)
		case "block":
			sizes.block = dim3(v)
		case "shared memory":
			sizes.lds = r.value(v)
		default:
			r.copyArg(key, v)
		}
	})
	if category.IsCall() {
		slot := r.correlate(f.args.Get("correlation"))
		sizes.id = e.Correlation
		*slot = sizes
	}
}

// kinetoMemory reads a tensor's allocation from PyTorch's own allocator.
func (r *reader) kinetoMemory(p *record.Process, at int64) {
	args := r.event.args
	name, size := record.AllocName, jsonstream.Int(args, "Bytes")
	if size < 0 {
		name, size = record.FreeName, -size
	}
	r.Instant(record.Memory, name, r.thread(p), at)
	r.Int(record.ArgBytes, size)
	r.Arg(record.ArgAddress, record.Pointer(uint64(jsonstream.Int(args, "Addr"))))
	r.Arg(record.ArgPool, record.String("tensors"))
	if jsonstream.Int(args, "Device Type") != 0 {
		r.Int(record.ArgDevice, jsonstream.Int(args, "Device Id"))
	}
}

var elementSizes = map[string]int64{
	"Bool": 1, "Byte": 1, "Char": 1, "Float8_e4m3fn": 1, "Float8_e4m3fnuz": 1, "Float8_e5m2": 1,
	"Half": 2, "BFloat16": 2, "Short": 2, "Float": 4, "Int": 4, "Double": 8, "Long": 8,
}

func (r *reader) kinetoGPU(category record.Category, p *record.Process, start, end int64) {
	f := &r.event
	device, ok := r.integer(f.args.Get("device"))
	if !ok {
		if device, ok = r.integer(f.args.Get("pid_raw")); !ok {
			device = r.id(f.pid)
		}
	}
	stream, name := r.id(f.tid), r.Intern(f.name)
	if category == record.GPUMarker {
		track := record.Track{Kind: record.RangeTrack, Process: p, Device: r.Device(p, int(device)), ID: stream}
		r.Span(category, name, r.Track(track), start, end)
		return
	}
	e := r.Span(category, name, r.Stream(p, int(device), stream), start, end)
	r.Int(record.ArgStream, stream)
	switch category {
	case record.Copy:
		e.Name = build.CopyName(name)
		r.Arg(build.ArgKind, record.String(name))
	case record.Fill:
		e.Name = record.FillName
	}
	var sizes launch
	if slot := r.correlate(f.args.Get("correlation")); slot.id == e.Correlation && slot.id != 0 {
		sizes = *slot
	}
	f.args.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		switch string(key) {
		case "device", "stream", "kind", "memory bandwidth (GB/s)":
		case "bytes":
			n, _ := r.integer(v)
			sizes.bytes = record.Int(n)
		case "grid":
			sizes.grid = dim3(v)
		case "block":
			sizes.block = dim3(v)
		case "shared memory":
			sizes.lds = r.value(v)
		case "registers per thread":
			r.Arg(record.ArgVGPRs, r.value(v))
		case "Collective name":
			r.Arg(record.ArgCollective, r.value(v))
		case "Process Group Name":
			r.Arg(record.ArgCommunicator, record.String(r.Intern(r.text(v))))
		case "In msg nelems":
			if size := elementSizes[string(f.args.GetStringBytes("dtype"))]; size > 0 {
				r.Int(record.ArgBytes, size*jsonstream.Int(v))
			}
		case "graph id":
			if jsonstream.Int(v) != 0 {
				r.Arg(record.ArgGraph, r.value(v))
				r.Int(record.ArgNode, int64(uint32(jsonstream.Int(f.args, "graph node id"))))
			}
		case "graph node id":
		default:
			if !bookkeeping(key) {
				r.copyArg(key, v)
			}
		}
	})
	if category != record.Kernel {
		if sizes.bytes.Type() != record.TypeNone {
			r.Bytes(sizes.bytes.Int())
		}
		return
	}
	for _, arg := range []record.Arg{{Name: record.ArgGrid, Value: sizes.grid}, {Name: record.ArgBlock, Value: sizes.block}, {Name: record.ArgLDS, Value: sizes.lds}} {
		if arg.Value.Type() != record.TypeNone {
			e.Args = append(e.Args, arg)
		}
	}
}
