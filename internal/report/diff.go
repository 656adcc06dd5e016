package report

import (
	"fmt"
	"slices"
	"strings"

	"gotrace/analysis/diff"
	"gotrace/internal/kernelname"
)

var verdictTones = map[diff.Verdict]tone{diff.Pass: good, diff.Inconclusive: caution, diff.Regression: bad}

// Diff reports on a comparison, with up to top changes; 0 is all. It names no
// path and no host, so that it can be posted.
func Diff(r *diff.Result, top int) *Document {
	d := &Document{}
	d.heading(verdictTones[r.Verdict], "%s: %s", strings.ToUpper(string(r.Verdict)), diffHeadline(r))
	for _, reason := range r.Reasons[min(1, len(r.Reasons)):] {
		d.line(normal, "%s", reason)
	}
	for _, t := range r.Times {
		if t.Gated {
			d.line(normal, "%s", timeChange(t))
		}
	}
	var work []string
	for _, w := range r.Work {
		if w.Base != w.Head && w.IsBytes {
			work = append(work, w.Name+" "+arrow(size, w.Base, w.Head))
		} else if w.Base != w.Head {
			work = append(work, w.Name+" "+arrow(count, w.Base, w.Head))
		}
	}
	if len(work) > 0 {
		d.line(normal, "%s", strings.Join(work, ", "))
	}
	d.changes(r, top)
	d.altered(r, top)
	for _, t := range r.Times {
		if !t.Gated {
			d.line(faint, "not gated: %s", timeChange(t))
		}
	}
	if r.Paired > 0 {
		d.line(normal, "%s paired across a change of trailing number", plural(r.Paired, "Triton kernel"))
	}
	d.line(normal, "%s", sensitivity(r))
	if r.RunsNeeded > 0 {
		d.line(caution, "about %d runs a side should settle it: gotrace compare --runs %[1]d", r.RunsNeeded)
	}
	for _, warning := range r.Warnings {
		d.line(caution, "warning: %s", warning)
	}
	return d
}

func diffHeadline(r *diff.Result) string {
	switch {
	case len(r.Reasons) > 0:
		return r.Reasons[0]
	case r.Simulated:
		return "no more work"
	}
	return "no more work, and no time rose beyond both its threshold and the noise"
}

// arrow shows a change, with every digit if the usual form would hide it.
func arrow(show func(float64) string, base, head float64) string {
	if show(base) == show(head) && base != head {
		return show(base) + " -> " + show(head) + " (" + signed(fmt.Sprintf("%.6g", head-base)) + ")"
	}
	return show(base) + " -> " + show(head)
}

func timeChange(t diff.Time) string {
	text := fmt.Sprintf("%s %s -> %s, %s", t.Name, duration(t.Base.NS), duration(t.Head.NS), signed(percent(t.Change)))
	if t.Interval != nil {
		text += fmt.Sprintf(" (95%% interval %s to %s)", signed(percent(t.Interval[0])), signed(percent(t.Interval[1])))
	}
	return text
}

// sensitivity says what was compared, and what it could have shown.
func sensitivity(r *diff.Result) string {
	text := fmt.Sprintf("%s against %d in base", plural(r.HeadRuns, "run"), r.BaseRuns)
	if r.Range != "" {
		text += fmt.Sprintf(", figures for one %q", r.Range)
	}
	switch {
	case len(r.Times) == 0:
		return text
	case r.Times[0].Detectable == nil:
		return text + "; the noise is unknown, so times are only indicative"
	}
	text += fmt.Sprintf("; smallest change they could detect: %s of %s", percent(*r.Times[0].Detectable), r.Times[0].Name)
	if r.KernelDetectable != nil {
		text += fmt.Sprintf(", %s of a typical kernel", percent(*r.KernelDetectable))
	}
	return text
}

func changeNames(r *diff.Result) map[string]string {
	var names []string
	for _, c := range slices.Concat(r.Changes, r.Largest) {
		names = append(names, c.Name)
	}
	for _, a := range r.Altered {
		names = append(names, a.Name)
	}
	return kernelname.Distinct(names, nameWidth)
}

func (d *Document) changes(r *diff.Result, top int) {
	// What decided the verdict is shown even where larger changes passed.
	shown := slices.Clone(first(r.Changes, top))
	decisive := func(c diff.Change) bool { return c.Verdict == r.Verdict }
	if i := slices.IndexFunc(r.Changes, decisive); i >= len(shown) {
		shown[len(shown)-1] = r.Changes[i]
	}
	short := changeNames(r)
	t := d.table("rlnl", "impact", "change", "name", "detail")
	for _, c := range shown {
		impact := "-"
		if c.ImpactNS != 0 {
			impact = signed(duration(c.ImpactNS))
		}
		t.row(impact, kindOf(c), short[c.Name], describeChange(c))
	}
	if r.Simulated { // there are no times to give an impact
		t.dropFirstColumn()
	}
	d.more(len(r.Changes), top, "change", "changes")
	if len(r.Changes) > 0 && r.Unchanged > 0 {
		d.line(faint, "%s did not stand out", plural(r.Unchanged, "other kernel"))
	}
}

func (d *Document) altered(r *diff.Result, top int) {
	short, top := changeNames(r), (top+2)/3
	for _, a := range first(r.Altered, top) {
		d.line(normal, "not gated: %s has %s", short[a.Name], strings.Join(first(a.Details, maxDetails), ", "))
	}
	d.more(len(r.Altered), top, "kernel with other resources or counters", "kernels with other resources or counters")
}

// maxDetails is how many of a kernel's changed resources and counters are shown.
const maxDetails = 6

func kindOf(c diff.Change) string {
	if c.Indicative {
		return string(c.Kind) + "?"
	}
	return string(c.Kind)
}

func describeChange(c diff.Change) string {
	noun := map[string]string{"kernel": "launch", "copy": "copy", "fill": "fill", "call": "call"}[c.Category]
	var text string
	switch c.Kind {
	case diff.Slower, diff.Faster:
		text = fmt.Sprintf("%s -> %s each (%s), %s", duration(c.Base.NS/c.Base.Count), duration(c.Head.NS/c.Head.Count),
			signed(percent(c.Head.NS/c.Base.NS-1)), plural(c.Head.Count, noun))
	case diff.Added, diff.Removed:
		if n := c.Base.Count + c.Head.Count; n > 0 { // memory has only bytes
			text = plural(n, noun)
		}
	case diff.Count:
		text = arrow(count, c.Base.Count, c.Head.Count) + " " + pluralOf(noun)
	}
	if c.Base.Bytes != c.Head.Bytes {
		text = join(", ", text, arrow(size, c.Base.Bytes, c.Head.Bytes))
	}
	return join("; ", text, strings.Join(first(c.Details, maxDetails), ", "))
}
