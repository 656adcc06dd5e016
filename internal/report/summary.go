package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gotrace/analysis/summary"
	"gotrace/internal/kernelname"
)

// Summary reports on one run, with up to top rows in each table; 0 is all.
func Summary(r *summary.Result, top int) *Document {
	d := &Document{}
	d.heading(strong, "%s", headline(r))
	d.status(r)
	d.overhead(r)
	d.inFlight(r, "when the trace ended", top)
	if len(r.Failed) > 0 {
		d.heading(caution, "Failed calls")
		d.failures(r, top)
	}
	d.gpus(r, top)
	if k := r.Kernels; k.Count > 0 {
		d.heading(strong, "Kernels: %s, %s", count(k.Count), duration(k.TotalNS))
		d.kernels(r, top)
		d.more(len(k.ByName), top, "kernel", "kernels")
		d.resources(r, top)
	}
	d.transfers(r)
	d.graphs(r, top)
	d.calls(r, top)
	d.ranges(r, top)
	d.memory(r, top)
	return d
}

func (d *Document) ranges(r *summary.Result, top int) {
	if len(r.Ranges) == 0 {
		return
	}
	d.heading(strong, "Ranges")
	t := d.table("rrrrrn", "on GPU", "on host", "count", "median", "p99", "range")
	for _, s := range first(r.Ranges, top) {
		onGPU := "-"
		if s.OnGPUNS > 0 {
			onGPU = duration(s.OnGPUNS)
		}
		t.row(append([]string{onGPU}, statCells(s.Stat)...)...)
	}
	if !slices.ContainsFunc(r.Ranges, func(s summary.Range) bool { return s.OnGPUNS > 0 }) {
		t.dropFirstColumn()
	}
	d.more(len(r.Ranges), top, "range", "ranges")
}

func statCells(s summary.Stat) []string {
	return []string{duration(s.TotalNS), count(s.Count), duration(s.MedianNS), duration(s.P99NS), kernelname.Clip(s.Name, nameWidth)}
}

func (d *Document) gpus(r *summary.Result, top int) {
	if len(r.GPUs) < 2 {
		return
	}
	d.heading(strong, "GPUs")
	t := d.table("rrrrrl", "span", "busy", "compute", "collectives", "copies", "GPU")
	for _, g := range first(r.GPUs, top) {
		t.row(duration(g.SpanNS), share(g.BusyNS, g.SpanNS), share(g.ComputeNS, g.SpanNS), share(g.CollectiveNS, g.SpanNS),
			share(g.CopyNS, g.SpanNS), join(", ", who(r.Run, g.Owner), fmt.Sprintf("GPU %d", g.Device.Index)+bracket(g.Device.PCI)))
	}
	d.more(len(r.GPUs), top, "GPU", "GPUs")
}

func (d *Document) resources(r *summary.Result, top int) {
	short := shortNames(r)
	var using, counted []summary.Kernel
	for _, k := range r.Kernels.ByName {
		if k.VGPRs > 0 || k.Occupancy > 0 {
			using = append(using, k)
		}
		if len(k.Counters) > 0 {
			counted = append(counted, k)
		}
	}
	if len(using) > 0 {
		d.heading(strong, "Kernel resources (occupancy in waves per SIMD, and what limits it)")
		t := d.table("rrrrrln", "VGPRs", "AGPRs", "SGPRs", "LDS", "scratch", "occupancy", "kernel")
		for _, k := range first(using, top) {
			t.row(count(k.VGPRs), count(k.AGPRs), count(k.SGPRs), size(k.LDS), size(k.Scratch), occupancy(k.Resources), short[k.Name])
		}
	}
	if len(counted) > 0 {
		d.heading(strong, "Hardware counters (mean of the launches measured)")
		t := d.table("rnn", "value", "counter", "kernel")
		for _, k := range first(counted, top) {
			for _, name := range slices.Sorted(maps.Keys(k.Counters)) {
				t.row(count(k.Counters[name]), name, short[k.Name])
			}
		}
	}
}

func occupancy(r summary.Resources) string {
	switch {
	case r.Occupancy == 0:
		return "-"
	case r.OccupancyLimit == "none":
		return count(r.Occupancy) + " (full)"
	}
	return count(r.Occupancy) + bracket(r.OccupancyLimit)
}

func (d *Document) transfers(r *summary.Result) {
	if r.Copies.Count+r.Fills.Count == 0 {
		return
	}
	moved := ""
	if r.Copies.Bytes > 0 {
		moved = size(r.Copies.Bytes)
	}
	d.heading(strong, "Copies: %s", join(", ", count(r.Copies.Count), moved, duration(r.Copies.TotalNS)))
	t := d.table("rrrrn", "time", "count", "bytes", "rate", "kind")
	for _, x := range slices.Concat(r.Copies.ByName, r.Fills.ByName) {
		bytes, rate := "-", "-"
		if x.Bytes > 0 {
			if bytes = size(x.Bytes); x.TotalNS > 0 {
				rate = size(float64(x.Bytes)/float64(x.TotalNS)*1e9) + "/s"
			}
		}
		t.row(duration(x.TotalNS), count(x.Count), bytes, rate, kernelname.Clip(x.Name, nameWidth))
	}
}

func (d *Document) graphs(r *summary.Result, top int) {
	if len(r.Graphs) == 0 {
		return
	}
	d.heading(strong, "Graphs")
	short := shortNames(r)
	for _, g := range first(r.Graphs, top) {
		timing := ""
		if s := g.OnGPU; s.TotalNS > 0 {
			timing = fmt.Sprintf("on GPU %s (p99 %s), gaps %s", duration(s.MedianNS), duration(s.P99NS), share(max(s.TotalNS-g.WorkNS, 0), s.TotalNS))
		}
		d.line(normal, "%s: %s", join(", ", who(r.Run, g.Owner), "graph "+strconv.FormatInt(g.ID, 10)),
			join("; ", plural(len(g.Nodes), "node")+", "+plural(g.Replays, "replay"), timing))
		for _, n := range first(g.Nodes, (top+2)/3) {
			name, captured := short[n.Name], ""
			if name == "" {
				name = kernelname.Clip(n.Name, nameWidth)
			}
			if n.CapturedIn != "" {
				captured = "captured in " + n.CapturedIn
			}
			d.detail("node %d  %s  %s", n.ID, name, join(", ", "median "+duration(n.MedianNS), "p99 "+duration(n.P99NS), captured))
		}
	}
	d.more(len(r.Graphs), top, "graph", "graphs")
}

func (d *Document) calls(r *summary.Result, top int) {
	if len(r.Calls.ByName) == 0 {
		return
	}
	d.heading(strong, "Calls: %s", counts(r.Calls.ByCategory))
	t := d.table("rrrrn", "time", "calls", "median", "p99", "function")
	for _, c := range first(r.Calls.ByName, top) {
		t.row(statCells(c.Stat)...)
	}
	d.more(len(r.Calls.ByName), top, "function", "functions")
}

func (d *Document) memory(r *summary.Result, top int) {
	if len(r.Memory) == 0 {
		return
	}
	d.heading(strong, "Memory allocated while tracing")
	t := d.table("rrrl", "peak", "unfreed", "allocations", "on")
	for _, m := range first(r.Memory, top) {
		where := fmt.Sprintf("GPU %d", m.Device)
		if m.Device == summary.Host {
			where = "host"
		}
		t.row(size(m.PeakBytes), size(m.UnfreedBytes), count(m.Allocations), join(", ", who(r.Run, m.Owner), where))
	}
	d.more(len(r.Memory), top, "device", "devices")
}
