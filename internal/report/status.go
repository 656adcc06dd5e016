package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"gotrace/analysis/summary"
	"gotrace/internal/kernelname"
	"gotrace/record"
)

// nameWidth keeps a table's rows within 110 columns.
const nameWidth = 64

// Closing writes the few lines with which a recording ends.
func Closing(w io.Writer, r *summary.Result) error {
	const top = 3
	d := &Document{}
	d.heading(strong, "gotrace: %s", headline(r))
	d.status(r)
	d.kernels(r, top)
	d.failures(r, top)
	d.inFlight(r, "when the trace ended", top)
	d.overhead(r)
	for i := range d.blocks {
		if i > 0 && d.blocks[i].heading {
			d.blocks[i].heading, d.blocks[i].indent = false, 1
		}
	}
	return d.Write(w, StyleOf(w))
}

// headline says how long the run took, and on what.
func headline(r *summary.Result) string {
	parts := []string{duration(r.WallNS)}
	ranks := map[int]bool{}
	for _, p := range r.Run.Processes {
		if p.Rank != record.NoRank {
			ranks[p.Rank] = true
		}
	}
	if len(ranks) > 1 {
		parts = append(parts, plural(len(ranks), "rank"))
	} else if n := len(r.Run.Processes); n > 0 {
		parts = append(parts, plural(n, "process"))
	}
	devices := r.Run.Devices
	if len(r.GPUs) > 0 {
		devices = nil
		for _, g := range r.GPUs {
			if len(ranks) > 1 || !slices.Contains(devices, g.Device) {
				devices = append(devices, g.Device)
			}
		}
	}
	if len(devices) == 1 {
		parts = append(parts, fmt.Sprintf("GPU %d", devices[0].Index)+bracket(join(", ", model(devices[0]), devices[0].PCI)))
	} else if len(devices) > 1 {
		var models []string
		for _, d := range devices {
			models = append(models, model(d))
		}
		slices.Sort(models)
		parts = append(parts, plural(len(devices), "GPU")+bracket(join(", ", slices.Compact(models)...)))
	}
	for _, l := range r.Run.Libraries {
		if l.Name == "HIP" || l.Name == "CUDA" {
			parts = append(parts, join(" from ", join(" ", l.Name, l.Version), l.Path))
		}
	}
	return join(", ", parts...)
}

func model(d record.Device) string {
	if d.Model != "" {
		return d.Model
	}
	return d.Arch
}

func bracket(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func counts(byCause map[string]int64) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		if byCause[cause] != 0 {
			parts = append(parts, count(byCause[cause])+" "+cause)
		}
	}
	return strings.Join(parts, ", ")
}

// status says how far the trace can be trusted, and how busy the GPU was.
func (d *Document) status(r *summary.Result) {
	run := r.Run
	launches := ""
	if run.Launches > 0 {
		launches = fmt.Sprintf("%s of %s launches have a kernel", count(min(run.Launched, run.Launches)), count(run.Launches))
	}
	dropped := plural(r.Dropped, "event") + " dropped" + bracket(counts(run.Dropped))
	switch {
	case run.Truncated:
		d.line(bad, "INCOMPLETE: the file is truncated; this is what was whole")
		if r.Dropped > 0 {
			d.detail("%s", dropped)
		}
	case !r.Complete:
		d.line(bad, "INCOMPLETE: %s", join("; ", launches, dropped))
	case run.Recorder == "gotrace":
		d.line(normal, "complete: %s", join("; ", launches, dropped))
	default:
		d.line(normal, "recorded by %s, which does not say whether events were lost", run.Recorder)
	}
	for _, gap := range run.Gaps {
		d.detail("%s", gap)
	}
	if r.Simulated {
		d.line(caution, "GPU times are simulated: this ran on the software GPU")
	}
	if exit := run.Exit; exit != nil && exit.Signal != "" {
		d.line(bad, "the program died of %s", exit.Signal)
	} else if exit != nil && exit.Status != 0 {
		d.line(caution, "the program exited with status %d", exit.Status)
	}
	if n := len(run.Windows); n > 0 {
		var kept int64
		for _, w := range run.Windows {
			kept += int64(w.End - w.Start)
		}
		d.line(normal, "kept: %s, %s in all", plural(n, "window"), duration(kept))
	}
	for _, note := range run.Notes {
		d.line(caution, "note: %s", note)
	}
	if repairs := counts(run.Repairs); repairs != "" {
		d.line(normal, "timestamps repaired for display: %s", repairs)
	} else if r.Repaired > 0 {
		d.line(normal, "timestamps repaired for display: %s", count(r.Repaired))
	}
	if r.Suspect > 0 {
		d.line(caution, "%s left out of the sums", plural(r.Suspect, "impossible duration"))
	}
	d.busy(r)
}

func (d *Document) busy(r *summary.Result) {
	var all summary.GPU
	bound := ""
	for _, g := range r.GPUs {
		all.SpanNS += g.SpanNS
		all.BusyNS += g.BusyNS
		all.ComputeNS += g.ComputeNS
		all.CollectiveNS += g.CollectiveNS
		all.CopyNS += g.CopyNS
		if g.UpperBound {
			bound = "at most "
		}
	}
	if all.SpanNS == 0 {
		d.line(normal, "no GPU work finished; %s", plural(r.Calls.Count, "call"))
		return
	}
	part := func(name string, ns int64) string {
		if ns == 0 {
			return ""
		}
		return name + " " + share(ns, all.SpanNS)
	}
	d.line(normal, "GPU busy %s%s from first to last operation: %s", bound, share(all.BusyNS, all.SpanNS),
		join(", ", part("compute", all.ComputeNS), part("collectives", all.CollectiveNS), part("copies", all.CopyNS)))
}

func (d *Document) overhead(r *summary.Result) {
	if ns := r.Run.OverheadNS; ns > 0 {
		d.line(normal, "host cost of recording: about %s, %s of the run (estimated, summed over threads)", duration(ns), share(ns, r.WallNS))
	}
}

func shortNames(r *summary.Result) map[string]string {
	var names []string
	for _, k := range r.Kernels.ByName {
		names = append(names, k.Name)
	}
	for _, op := range r.InFlight {
		names = append(names, op.Name)
	}
	return kernelname.Distinct(names, nameWidth)
}

func (d *Document) kernels(r *summary.Result, top int) {
	short := shortNames(r)
	t := d.table("rrrrrn", "time", "share", "calls", "median", "p99", "kernel")
	for _, k := range first(r.Kernels.ByName, top) {
		t.row(duration(k.TotalNS), share(k.TotalNS, r.Kernels.TotalNS), count(k.Count), duration(k.MedianNS), duration(k.P99NS), short[k.Name])
	}
}

func (d *Document) failures(r *summary.Result, top int) {
	for _, f := range first(r.Failed, top) {
		d.line(caution, "failed: %s returned %s, %s, first at %s", f.Name, f.Result, plural(f.Count, "time"), duration(f.First-r.Start))
	}
	d.more(len(r.Failed), top, "kind of failure", "kinds of failure")
}

// more says how many rows a list left out.
func (d *Document) more(total, top int, one, many string) {
	if top > 0 && total == top+1 {
		d.line(faint, "and 1 more %s", one)
	} else if top > 0 && total > top {
		d.line(faint, "and %s more %s", count(total-top), many)
	}
}

// who names a process, or is empty when the run has only one.
func who(run *record.Run, o summary.Owner) string {
	switch {
	case len(run.Processes) == 1:
		return ""
	case o.Rank != nil:
		return fmt.Sprintf("rank %d", *o.Rank)
	case o.Host != "" && o.Host != run.Host:
		return fmt.Sprintf("process %d on %s", o.PID, o.Host)
	}
	return fmt.Sprintf("process %d", o.PID)
}

func (d *Document) inFlight(r *summary.Result, when string, top int) {
	if len(r.InFlight) == 0 {
		return
	}
	d.heading(caution, "In flight %s", when)
	short := shortNames(r)
	describe := func(op *summary.Operation) string {
		var where []string
		if op.Graph != nil && op.Node != nil {
			where = append(where, fmt.Sprintf("graph %d node %d", *op.Graph, *op.Node))
		}
		if op.CapturedIn != "" {
			where = append(where, "in "+op.CapturedIn)
		}
		if op.Grid != "" {
			where = append(where, "grid "+strings.ReplaceAll(op.Grid, ",", "x"))
		}
		return join("", short[op.Name], bracket(join(", ", where...)))
	}
	for _, q := range first(r.Queues, 4*top) {
		head := q.FirstUnfinished
		if head == nil {
			head = &q.Candidates[0]
		}
		d.line(normal, "%s", join(", ", who(r.Run, q.Owner), fmt.Sprintf("GPU %d, queue %d, stream %d", q.Device, q.Queue, *head.Stream)))
		if last := q.LastFinished; last != nil {
			if short[last.Name] == "" {
				short[last.Name] = kernelname.Clip(last.Name, nameWidth)
			}
			d.detail("last finished     %s, the last of %s", describe(last), count(q.Finished))
		}
		if q.FirstUnfinished != nil {
			d.detail("first unfinished  %s", describe(head))
		} else {
			d.detail("any of these %s may have been running", count(len(q.Candidates)))
			shown := first(q.Candidates, 4*top)
			for i := range shown {
				d.detail("candidate         %s", describe(&shown[i]))
			}
			if rest := len(q.Candidates) - len(shown); rest > 0 {
				d.detail("and %s", plural(rest, "more candidate"))
			}
		}
		if q.Behind > 0 {
			d.detail("behind it         %s more", count(q.Behind))
		}
	}
	d.more(len(r.Queues), 4*top, "queue", "queues")

	// Each thread's open ranges and calls make one line, outermost first.
	var labels, stacks []string
	for _, op := range r.InFlight {
		if op.Device != nil {
			continue
		}
		label := "open ranges"
		if op.Thread != nil {
			label = fmt.Sprintf("thread %d", *op.Thread)
		}
		label = join(", ", who(r.Run, op.Owner), label)
		item := fmt.Sprintf("%s (open for %s)", kernelname.Clip(op.Name, nameWidth), duration(op.End-op.Start))
		if n := len(labels) - 1; n < 0 || labels[n] != label {
			labels, stacks = append(labels, label), append(stacks, item)
		} else if len(stacks[n]) < 1000 || op.Category != record.Marker.String() {
			stacks[n] += " > " + item
		}
	}
	for i := range first(labels, 4*top) {
		d.line(normal, "%s: %s", labels[i], stacks[i])
	}
	d.more(len(labels), 4*top, "thread", "threads")
}
