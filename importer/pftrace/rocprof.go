package pftrace

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gotrace/record"
)

// rocmCategories are those of rocprofv3 and rocpd, and with the prefix "rocm_"
// those of rocprofiler-systems.
var rocmCategories = map[string]record.Category{
	"hip_api": record.HIP, "hsa_api": record.HSA, "rccl_api": record.RCCL, "marker_api": record.Marker,
	"kernel_dispatch": record.Kernel, "memory_copy": record.Copy,
}

var (
	threadName = regexp.MustCompile(`^THREAD \d+ \((\d+)\)$`)
	agentName  = regexp.MustCompile(`AGENT \[\D*(\d+)`)
	streamName = regexp.MustCompile(`(?:STREAM|QUEUE) \[\D*(\d+)`)
)

func numberIn(pattern *regexp.Regexp, name string) (int64, bool) {
	m := pattern.FindStringSubmatch(name)
	if m == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	return n, err == nil
}

// threadInName finds the thread id in the name of one of rocprofv3's tracks.
func threadInName(name string) (int64, bool) { return numberIn(threadName, name) }

// take removes the arguments with any of the given names, and returns the
// value of the one whose name comes first.
func take(e *record.Event, names ...string) (v record.Value) {
	for _, name := range names {
		v = cmp.Or(v, e.Arg(name))
	}
	e.Args = slices.DeleteFunc(e.Args, func(a record.Arg) bool { return slices.Contains(names, a.Name) })
	if v.Type() == record.TypeString { // such as "Agent 1"
		text := v.String()
		if n, err := strconv.ParseInt(text[strings.LastIndexByte(text, ' ')+1:], 10, 64); err == nil {
			return record.Int(n)
		}
	}
	return v
}

// classify gives a slice its category and, if it is a call or GPU work, the
// model's names, arguments and track.
func (d *foreignTrace) classify(s *slice) {
	e := &s.Event
	category, rocm := rocmCategories[strings.TrimPrefix(strings.ToLower(s.category), "rocm_")]
	if !rocm {
		if category = record.ParseCategory(s.category); category == record.Other && s.category != "" {
			e.Args = append(e.Args, record.Arg{Name: "category", Value: record.String(s.category)})
		}
	}
	e.Category = category
	if category.IsCall() || category.IsGPUWork() {
		e.Correlation = record.CorrelationID(s.flow)
	}
	if rocm {
		d.rocprofv3 = true
		// The slice of a kernel that overlaps the next is shortened; these are not.
		begin, end := take(e, "begin_ns").Int(), take(e, "end_ns").Int()
		if category.IsGPUWork() && begin > 0 && end >= begin && e.Kind == record.Span && e.Flags == 0 && e.Start.Sub(record.Time(begin)).Abs().Seconds() < 1 {
			e.Start, e.End = record.Time(begin), record.Time(end)
		}
		take(e, "delta_ns", "kind", "operation", "tid")
		if id := take(e, "corr_id", "correlation_id", "stack_id").Uint(); id != 0 && category != record.Marker {
			e.Correlation = record.CorrelationID(id + (d.processes[e.Track.Process]-1)<<36)
		}
	}
	if category.IsGPUWork() {
		d.placeOnGPU(e)
	}
}

func (d *foreignTrace) placeOnGPU(e *record.Event) {
	add := func(name string, v record.Value) {
		if v.Type() != record.TypeNone {
			e.Args = append(e.Args, record.Arg{Name: name, Value: v})
		}
	}
	device := take(e, "agent", record.ArgDevice)
	stream, queue := take(e, "stream_ID", "stream_id", record.ArgStream), take(e, record.ArgQueue)
	t := record.Track{Kind: record.StreamTrack, Process: e.Track.Process, ID: cmp.Or(stream, queue).Int()}
	switch e.Category {
	case record.Kernel:
		// Only the products of the dimensions are in the file, in work-items.
		if threads, block := take(e, "grid_size").Uint(), take(e, "workgroup_size").Uint(); block > 0 {
			add(record.ArgGrid, record.Dim3(uint32((threads+block-1)/block), 1, 1))
			add(record.ArgBlock, record.Dim3(uint32(block), 1, 1))
		}
		add(record.ArgLDS, take(e, "group_segment_size", "lds_size"))
		add(record.ArgScratch, take(e, "private_segment_size", "scratch_size"))
	case record.Copy:
		source, target := take(e, "src_agent"), take(e, "dst_agent")
		switch strings.TrimPrefix(e.Name, "MEMORY_COPY_") {
		case "HOST_TO_DEVICE":
			e.Name, source = record.CopyHtoD, record.Value{}
		case "DEVICE_TO_HOST":
			e.Name, target = record.CopyDtoH, record.Value{}
		case "HOST_TO_HOST":
			e.Name, source, target = record.CopyHtoH, record.Value{}, record.Value{}
		case "DEVICE_TO_DEVICE":
			if e.Name = record.CopyDtoD; source != target {
				e.Name = record.CopyPtoP
			}
		}
		device = cmp.Or(device, source, target)
		add(record.ArgBytes, take(e, "copy_bytes", "size", record.ArgBytes))
		add(record.ArgSource, source)
		add(record.ArgTarget, target)
	}
	if device.Type() == record.TypeNone {
		n, _ := numberIn(agentName, e.Track.Name)
		device = record.Int(n)
	}
	if stream.Type() == record.TypeNone {
		var named bool
		switch {
		case queue.Type() != record.TypeNone:
			t.Name = "Queue " + strconv.FormatInt(t.ID, 10)
		case e.Category == record.Copy:
			t.Name = "Copies"
		default:
			if t.ID, named = numberIn(streamName, e.Track.Name); !named {
				t.Name = e.Track.Name
			}
		}
	}
	t.Device = &record.Device{Index: int(device.Int())}
	add(record.ArgDevice, record.Int(device.Int()))
	add(record.ArgStream, stream)
	add(record.ArgQueue, queue)
	before := d.distinct.Len()
	e.Track = d.distinct.Get(t)
	d.held += (d.distinct.Len() - before) * 4 * entryCost
	if !d.devices[t.Device.Index] {
		d.devices[t.Device.Index] = true
		d.run.Devices = append(d.run.Devices, *t.Device)
	}
}
