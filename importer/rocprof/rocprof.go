// Package rocprof reads the tables of rocprof, the first version of ROCm's
// profiler. Its SQLite, JSON and CSV files hold the same rows.
//
// It is not part of the promised Go API; use package importer.
package rocprof

import (
	"strings"

	"gotrace/importer/internal/build"
	"gotrace/record"
)

// Recorder is the name of the tool in a record.Run.
const Recorder = "rocprof"

// The tables of a rocprof database.
const (
	Markers    = "rocTX"
	HIPCalls   = "HIP"
	HSACalls   = "HSA"
	Kernels    = "KERN" // dispatches seen by HSA
	Operations = "OPS"  // GPU work seen by HIP
	Copies     = "COPY"
)

// copyLane keeps copies, which rocprof gives no queue, off the kernels' tracks.
const copyLane = 1 << 20

// Convert makes a row of the given table the builder's Event.
func Convert(b *build.Builder, table string, row build.Row) {
	pid := int(row.Int("pid"))
	p := b.Process(pid)
	start, end := row.Int("beginns"), row.Int("endns")
	name := b.Shared(row.Text("name"))
	switch table {
	case Kernels:
		kernel(b, p, row, start, end)
		return
	case Markers:
		if track := b.Thread(p, row.Int("tid")); end == start+1 { // how rocprof stores a mark
			b.Instant(record.Marker, name, track, start)
		} else {
			b.Span(record.Marker, name, track, start, end)
		}
		return
	case HIPCalls, HSACalls:
		category := record.HIP
		if table == HSACalls {
			category = record.HSA
		}
		b.Span(category, name, b.Thread(p, row.Int("tid")), start, end)
		if args := row.Text("args"); args != "" {
			b.Arg("args", record.String(args))
		}
	case Copies:
		device := b.Device(p, int(row.Int("dev-id")))
		track := b.Track(record.Track{Kind: record.StreamTrack, Process: p, Device: device, ID: copyLane, Name: "Copies"})
		if category, _ := build.Operation(name); category == record.Fill {
			b.Span(record.Fill, record.FillName, track, start, end)
		} else {
			b.Span(record.Copy, build.CopyName(name), track, start, end)
		}
		if size := row.Int("data"); size > 0 {
			b.Bytes(size)
		}
	case Operations:
		category, common := build.Operation(name)
		if category != record.Kernel {
			name = common
		}
		b.Span(category, name, b.Stream(p, int(row.Int("dev-id")), row.Int("queue-id")), start, end)
		b.Ints(row, record.ArgStream, "stream-id", record.ArgQueue, "queue-id")
	}
	// HSA numbers its calls and copies apart from HIP, so only HIP's are joined.
	if table != HSACalls && name != "async-copy" {
		b.Event.Correlation = build.Correlation(pid, row.Int("index"))
	}
}

func kernel(b *build.Builder, p *record.Process, row build.Row, start, end int64) {
	track := b.Stream(p, int(row.Int("gpu-id")), row.Int("queue-id"))
	b.Span(record.Kernel, b.Shared(row.Text("kernelname")), track, start, end)
	b.Launch([3]int64{row.Int("grd"), 1, 1}, [3]int64{row.Int("wgr"), 1, 1})
	b.Ints(row, record.ArgQueue, "queue-id", record.ArgLDS, "lds", record.ArgScratch, "scr",
		record.ArgVGPRs, "vgpr", record.ArgVGPRs, "arch_vgpr", record.ArgAGPRs, "accum_vgpr",
		record.ArgSGPRs, "sgpr", record.ArgWavefront, "wave_size")
}

// TableOfSection returns the table that a row of the JSON file came from,
// given the label of its section, or "" if the label is not rocprof's.
func TableOfSection(label string, row build.Row) string {
	switch {
	case row.Has("kernelname"):
		return Kernels
	case label == "CPU HIP API":
		return HIPCalls
	case label == "CPU HSA API":
		return HSACalls
	case label == "Markers and Ranges":
		return Markers
	case label == "COPY":
		return Copies
	case strings.HasPrefix(label, "GPU") || row.Has("dev-id"):
		return Operations
	}
	return ""
}
