//go:build linux && amd64

package attach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"gotrace/internal/api"
	"gotrace/internal/bpf"
	"gotrace/internal/symbols"
	"gotrace/record"
	"gotrace/record/wire"
)

// ArgKernel is the argument of a launch that has the name of its kernel.
const ArgKernel = "kernel"

// mostCached bounds each table of things that can come and go without end.
const mostCached = 1 << 14

// A decoder turns the kernel's records into events.
type decoder struct {
	sink    record.Sink
	process *record.Process
	api     api.Decoder
	event   record.Event
	args    []byte

	threads    map[uint32]*thread
	crossing   map[uint64]openRange // ranges that any thread may stop
	rangeTrack *record.Track

	// locate finds an address of the process.
	locate   func(address uint64) (symbols.Place, bool)
	byPlace  map[symbols.Place]string
	bySymbol map[string]string
	unnamed  bool // a launch's kernel was
}

type thread struct {
	track  *record.Track
	ranges []openRange
}

type openRange struct {
	name  string
	start record.Time
}

func newDecoder(sink record.Sink, process *record.Process, locate func(uint64) (symbols.Place, bool)) *decoder {
	return &decoder{
		sink: sink, process: process, locate: locate, rangeTrack: &record.Track{Kind: record.RangeTrack, Process: process, Name: "Ranges"},
		threads: map[uint32]*thread{}, crossing: map[uint64]openRange{}, byPlace: map[symbols.Place]string{}, bySymbol: map[string]string{},
	}
}

func (d *decoder) thread(call *probesCall) *thread {
	t := d.threads[call.Tid]
	if t == nil {
		if len(d.threads)%mostCached == 0 {
			maps.DeleteFunc(d.threads, func(_ uint32, t *thread) bool { return len(t.ranges) == 0 })
		}
		t = &thread{track: &record.Track{Process: d.process, ID: int64(call.Tid), Name: bpf.Name(call.Name), Nested: true}}
		d.threads[call.Tid] = t
	}
	return t
}

// returned writes a record of the ring, and returns its plan's number, or -1.
func (d *decoder) returned(b []byte) int {
	call := wire.View[probesCall](b)
	if call == nil || int(call.Plan) >= len(functions()) {
		return -1
	}
	f, t, e, captured := &functions()[call.Plan], d.thread(call), &d.event, captures(b[unsafe.Sizeof(*call):])
	*e = record.Event{Category: f.category, Name: f.Name, Track: t.track, Start: record.Time(call.Start), End: record.Time(call.End), Args: e.Args[:0]}
	var result uint64
	d.args, result = f.layOut(d.args, call, &captured)
	e.Args, _ = d.api.Returned(e.Args, f.Func, d.args, result)
	if f.category == record.Marker {
		d.marker(t, e)
		return int(call.Plan)
	}
	if f.Failed(result) {
		e.Flags = record.Failed
	}
	d.writeCall(f, call, captured)
	return int(call.Plan)
}

// unfinished writes a call that had not returned at time now.
func (d *decoder) unfinished(call *probesCall, now record.Time) {
	if int(call.Plan) >= len(functions()) || functions()[call.Plan].category == record.Marker {
		return
	}
	f, e, start := &functions()[call.Plan], &d.event, record.Time(call.Start)
	*e = record.Event{
		Category: f.category, Flags: record.Unfinished, Name: f.Name, Track: d.thread(call).track, Start: start, End: max(start, now), Args: e.Args[:0],
	}
	d.args, _ = f.layOut(d.args, call, new(captures))
	e.Args, _ = d.api.Passed(e.Args, f.Func, d.args)
	d.writeCall(f, call, nil)
}

func (d *decoder) writeCall(f *function, call *probesCall, rest captures) {
	e := &d.event
	if e.Args = f.withoutUnread(e.Args); f.kernel >= 0 {
		var name string
		if symbol, ok := rest.next(); ok {
			name = d.demangled(symbol)
		} else if !f.isHandle {
			name = d.kernelAt(call.Words[f.words[f.kernel]])
		}
		if name != "" {
			e.Args = append(e.Args, record.Arg{Name: ArgKernel, Value: record.String(name)})
		} else if e.Flags == 0 {
			d.unnamed = true
		}
	}
	d.write(e)
}

func (d *decoder) write(e *record.Event) {
	_ = d.sink.Write(e) // a sink reports its error again when it is finished
}

func (d *decoder) demangled(symbol []byte) string {
	name, ok := d.bySymbol[string(symbol)]
	if !ok {
		if len(d.bySymbol) == mostCached {
			clear(d.bySymbol)
		}
		name = symbols.Demangle(string(symbol))
		d.bySymbol[string(symbol)] = name
	}
	return name
}

// kernelAt names the kernel that the program knows by an address: that of a
// variable with the kernel's own symbol or, from older compilers, of its stub.
func (d *decoder) kernelAt(address uint64) string {
	place, ok := d.locate(address)
	if !ok {
		return ""
	}
	name, ok := d.byPlace[place]
	if !ok {
		if len(d.byPlace) == mostCached {
			clear(d.byPlace)
		}
		if name = strings.Replace(symbols.Demangle(place.Symbol()), "__device_stub__", "", 1); name == "" {
			name, d.unnamed = fmt.Sprintf("%s+%#x", place.File.Name, place.Offset), true
		}
		d.byPlace[place] = name
	}
	return name
}

// marker applies a call of ROCTx. A range that began before gotrace came has no name, and is left out.
func (d *decoder) marker(t *thread, call *record.Event) {
	begun := openRange{start: call.End}
	if message := call.Arg("message"); message.Type() == record.TypeString {
		begun.name = message.String()
	}
	switch call.Name {
	case "roctxMarkA":
		d.write(&record.Event{Kind: record.Instant, Category: record.Marker, Name: begun.name, Track: t.track, Start: call.Start, End: call.Start})
	case "roctxRangePushA":
		t.ranges = append(t.ranges, begun)
	case "roctxRangePop":
		if last := len(t.ranges) - 1; last >= 0 {
			d.writeRange(t.ranges[last], t.track, call.Start, 0)
			t.ranges = t.ranges[:last]
		}
	case "roctxRangeStartA":
		d.crossing[call.Arg(record.ArgResult).Uint()] = begun
	case "roctxRangeStop":
		id := call.Arg("id").Uint()
		if r, ok := d.crossing[id]; ok {
			d.writeRange(r, d.rangeTrack, call.Start, 0)
			delete(d.crossing, id)
		}
	}
}

func (d *decoder) writeRange(r openRange, track *record.Track, end record.Time, flags record.Flags) {
	d.event = record.Event{Category: record.Marker, Flags: flags, Name: r.name, Track: track, Start: r.start, End: max(r.start, end), Args: d.event.Args[:0]}
	d.write(&d.event)
}

func (d *decoder) writeOpenRanges(now record.Time) {
	for _, id := range slices.Sorted(maps.Keys(d.threads)) {
		for _, r := range slices.Backward(d.threads[id].ranges) {
			d.writeRange(r, d.threads[id].track, now, record.Unfinished)
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(d.crossing), func(a, b openRange) int { return cmp.Compare(a.start, b.start) }) {
		d.writeRange(r, d.rangeTrack, now, record.Unfinished)
	}
}
