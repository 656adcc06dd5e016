package report

import (
	"fmt"
	"strconv"

	"gotrace/analysis/idle"
	"gotrace/analysis/ranks"
	"gotrace/analysis/summary"
	"gotrace/internal/kernelname"
	"gotrace/record"
)

// An Explanation is what "gotrace explain" found.
type Explanation struct {
	Complete  bool `json:"complete"`
	Simulated bool `json:"simulated"`
	// Start is subtracted from a time to give the one that viewers show.
	Start record.Time `json:"start_ns"`
	*idle.Result
	// Ranks is nil unless collectives ran on several.
	Ranks *ranks.Result `json:"ranks"`
	Run   *record.Run   `json:"run"`
}

// Explain reports why GPUs were idle, with up to top rows in each table.
func Explain(x *Explanation, top int) *Document {
	d := &Document{}
	if x.Ranks != nil {
		d.ranks(x, top)
	}
	if len(x.GPUs) == 0 {
		d.heading(strong, "No kernel finished, so there is no idle time to explain")
	} else {
		d.idle(x, top)
		d.findings(x, top)
	}
	if x.NoCalls && len(x.GPUs) > 0 || !x.Complete || x.Simulated || len(x.Run.Notes) > 0 {
		d.heading(strong, "About this trace")
	}
	if x.NoCalls && len(x.GPUs) > 0 {
		d.line(caution, "the trace has no calls, so the host's part is unknown; record the HIP calls too")
	}
	if !x.Complete {
		d.line(bad, "INCOMPLETE: lost work looks like idle time; see 'gotrace summary'")
	}
	if x.Simulated {
		d.line(caution, "GPU times are simulated: this ran on the software GPU")
	}
	for _, note := range x.Run.Notes {
		d.line(caution, "note: %s", note)
	}
	return d
}

// at gives a time as "gotrace open --at" takes it.
func (x *Explanation) at(t record.Time) string {
	return strconv.FormatFloat(float64(max(t-x.Start, 0))/1e9, 'f', 6, 64) + "s"
}

func (x *Explanation) gpuName(o summary.Owner, device int) string {
	return join(", ", who(x.Run, o), fmt.Sprintf("GPU %d", device))
}

func causeText(c idle.Cause) string {
	name := kernelname.Clip(c.Name, nameWidth)
	switch c.Kind {
	case idle.InCall:
		return fmt.Sprintf("host inside %s (%s)", name, plural(c.Calls, "call"))
	case idle.InRange:
		return `host outside the runtime, in range "` + name + `"`
	case idle.Elsewhere:
		return "host outside the runtime, in no range"
	case idle.OffCPU:
		return "host off the CPU"
	case idle.Recorder:
		return "host held up by the recorder"
	case idle.Copy:
		return "waiting for " + name
	case idle.OtherStream:
		return "waiting for another stream"
	case idle.LaunchBound:
		return "launch-bound: short gaps while launching and starting kernels"
	}
	return "unexplained"
}

func (d *Document) idle(x *Explanation, top int) {
	over := ""
	if len(x.GPUs) > 1 {
		over = ", summed over " + plural(len(x.GPUs), "GPU")
	}
	d.heading(strong, "Idle %s of %s from first to last kernel%s (idle means that no kernel ran)", share(x.IdleNS, x.SpanNS), duration(x.SpanNS), over)
	t := d.table("rrrl", "share", "time", "longest at", "cause")
	rest, shown := x.IdleNS, 0
	for _, c := range first(x.Causes, top) {
		if top > 0 && c.Share < 0.001 {
			break
		}
		t.row(percent(c.Share), duration(c.NS), x.at(c.Longest.At), causeText(c))
		rest, shown = rest-c.NS, shown+1
	}
	if shown < len(x.Causes) {
		t.row(share(rest, x.IdleNS), duration(rest), "", plural(len(x.Causes)-shown, "other cause"))
	}
	if x.IdleNS > 0 {
		d.line(normal, "longest gap: %s; gotrace open --at %s", duration(x.Longest.NS), x.at(x.Longest.At))
	}
	if len(x.GPUs) < 2 {
		return
	}
	t = d.table("rll", "idle", "GPU", "main cause")
	for _, g := range first(x.GPUs, top) {
		cause := ""
		if len(g.Causes) > 0 {
			cause = percent(g.Causes[0].Share) + " " + causeText(g.Causes[0])
		}
		t.row(share(g.IdleNS, g.SpanNS), x.gpuName(g.Owner, g.Device), cause)
	}
	d.more(len(x.GPUs), top, "GPU", "GPUs")
}

func (d *Document) findings(x *Explanation, top int) {
	if len(x.Findings) == 0 {
		return
	}
	d.heading(strong, "Findings")
	for _, f := range first(x.Findings, top) {
		var what, remedy string
		switch name, times := kernelname.Short(f.Name, nameWidth), plural(f.Count, "time"); f.Pattern {
		case idle.Synchronisation:
			what, remedy = name+" let the GPU run dry "+times, "queue the next work before waiting, or wait less often"
		case idle.Allocation:
			what, remedy = name+" held up the GPU "+times, "allocate once and reuse; is the caching allocator off?"
		case idle.PageableCopies:
			what, remedy = name+" with pageable memory held up the GPU "+times, "pin the host memory, and copy on another stream"
		case idle.TinyKernels:
			what, remedy = count(f.Count)+" kernels took under 10 µs, most often "+name, "fuse them, or replay them as a graph"
		}
		d.line(normal, "%s idle: %s", duration(f.CostNS), what)
		where := ""
		if f.Range != "" {
			where = `in range "` + kernelname.Clip(f.Range, nameWidth) + `"`
		}
		d.detail("%s; %s", join(" ", "worst at", x.at(f.Worst.At), where), remedy)
	}
}

func (d *Document) ranks(x *Explanation, top int) {
	r := x.Ranks
	name := func(m *ranks.Rank) string {
		if m.Rank != nil && len(x.Run.Processes) > 1 {
			return fmt.Sprintf("rank %d", *m.Rank)
		}
		return x.gpuName(m.Owner, m.Device)
	}
	if s := r.Straggler; s == nil {
		d.heading(strong, "No one rank holds the others up")
	} else {
		d.heading(strong, "The others wait for %s", name(s))
		d.line(normal, "it arrives last in %s of %s, a median %s late, and causes %s of all waiting",
			share(s.Last, s.Collectives), plural(s.Collectives, "collective"), duration(s.MedianLateNS), share(s.CausedNS, r.WaitingNS))
		why := []string{"its compute time is " + signed(percent(s.ComputeChange)) + " against the other ranks' median"}
		for _, g := range x.GPUs {
			if g.PID == s.PID && g.Host == s.Host && g.Device == s.Device && who(x.Run, g.Owner) == who(x.Run, s.Owner) && len(g.Causes) > 0 {
				why = append(why, fmt.Sprintf("its GPU is idle %s of the time; main cause: %s", share(g.IdleNS, g.SpanNS), causeText(g.Causes[0])))
			}
		}
		for _, line := range why {
			d.line(normal, "%s", line)
		}
		d.line(normal, "worst: %s late; gotrace open --at %s", duration(s.WorstNS), x.at(s.WorstAt))
	}
	n := float64(len(r.Ranks))
	d.line(normal, "collective time %s per rank: %s of transfer after the last arrival, %s waiting",
		duration(float64(r.TransferNS+r.WaitingNS)/n), duration(float64(r.TransferNS)/n), duration(float64(r.WaitingNS)/n))
	if absent := x.Run.WorldSize - len(r.Ranks); absent > 0 {
		d.line(caution, "transfer includes any waiting for the %s not seen here", plural(absent, "rank"))
	}
	t := d.table("rrrrrl", "made others wait", "arrived last", "waited", "transfer", "compute", "rank")
	for _, m := range first(r.Ranks, top) {
		t.row(duration(m.CausedNS), share(m.Last, m.Collectives), duration(m.WaitingNS), duration(m.TransferNS), duration(m.ComputeNS), name(&m))
	}
	d.more(len(r.Ranks), top, "rank", "ranks")
	if r.Unmatched > 0 {
		d.line(faint, "left out: %s with no counterpart on some rank", plural(r.Unmatched, "collective kernel"))
	}
}
