package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gotrace/record"
)

// clearFall is a fall in GPU time that is believed without knowing the noise.
const clearFall = 0.10

type comparison struct {
	Result
	options Options
	items   []*item
	// unlike is set when the sides' times are of different things.
	unlike bool
	// failing holds the classes of work of which there is more.
	failing map[class]Verdict
}

// Compare compares the head runs with the base runs. It refuses a run that
// is incomplete.
func Compare(base, head []Run, o Options) (*Result, error) {
	if len(base) == 0 || len(head) == 0 {
		return nil, errors.New("each side needs at least one run")
	}
	if err := o.Check(); err != nil {
		return nil, err
	}
	for _, run := range slices.Concat(base, head) {
		if err := usable(run); err != nil {
			return nil, err
		}
	}
	c := &comparison{options: o, failing: map[class]Verdict{}, Result: Result{
		Verdict: Pass, BaseRuns: len(base), HeadRuns: len(head), Range: o.Range,
		Reasons: []string{}, Changes: []Change{}, Warnings: []string{}, Times: []Time{},
	}}
	ignored, _ := o.ignored() // checked above
	c.items, c.Paired = pairTriton(gather(base, head, c.setting(base, head), ignored))

	gpuBase, gpuHead := c.total(func(it *item) bool { return it.class == kernel })
	excuse := Regression // the worst that a change of work can now call for
	if !c.Simulated && !c.unlike && !gpuBase.absent() && !gpuHead.absent() && slices.ContainsFunc(c.items, workChanged) {
		excuse = c.excuse(gpuBase.ns, gpuHead.ns)
	}
	c.work(excuse)
	if !c.Simulated {
		c.times(base, head)
	}
	c.changes(mean(gpuBase.ns), mean(gpuHead.ns), excuse)
	if c.Verdict != Inconclusive {
		c.RunsNeeded = 0
	}
	return &c.Result, nil
}

func (c *comparison) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *comparison) decide(v Verdict, format string, args ...any) {
	switch reason := fmt.Sprintf(format, args...); {
	case slices.Contains(c.Reasons, reason):
	case worse(c.Verdict, v) != c.Verdict:
		c.Verdict, c.Reasons = v, slices.Insert(c.Reasons, 0, reason)
	default:
		c.Reasons = append(c.Reasons, reason)
	}
}

func (c *comparison) total(include func(*item) bool) (base, head series) {
	base, head = newSeries(c.BaseRuns), newSeries(c.HeadRuns)
	for _, it := range c.items {
		if include(it) {
			base.add(&it.base)
			head.add(&it.head)
		}
	}
	return base, head
}

func differs(base, head []float64) bool {
	return judgeWork(base, head) != Pass || judgeWork(head, base) != Pass
}

func workChanged(it *item) bool {
	return differs(it.base.count, it.head.count) || differs(it.base.bytes, it.head.bytes)
}

// excuse decides whether a fall in GPU time pays for a change of work.
func (c *comparison) excuse(base, head []float64) Verdict {
	fall := compare(base, head).reversed()
	verdict := fall.judge(min(c.options.FailOver, Defaults().FailOver), alarmRate)
	switch {
	case verdict == Regression, slices.Max(head) < slices.Min(base)*(1-clearFall):
		c.decide(Pass, "the work changed while GPU time clearly fell")
		return Pass
	case verdict == Inconclusive:
		c.RunsNeeded = fall.runsNeeded(alarmRate)
		return Inconclusive
	}
	return Regression
}

// work compares the totals of each kind of work. One kernel in place of
// another is not more work; its time decides.
func (c *comparison) work(excuse Verdict) {
	var more []string
	judge := func(name string, isBytes bool, b, h []float64) Verdict {
		w := Work{name, mean(b), mean(h), isBytes, milder(judgeWork(b, h), excuse)}
		if w.Base+w.Head > 0 {
			c.Work = append(c.Work, w)
		}
		switch {
		case w.Verdict == Regression:
			more = append(more, name)
		case w.Verdict == Inconclusive && excuse == Inconclusive:
			c.decide(Inconclusive, "more %s, while GPU time fell by an amount that may be noise", name)
		case w.Verdict == Inconclusive:
			c.decide(Inconclusive, "more %s, but their number varies from run to run", name)
			c.RunsNeeded = max(c.RunsNeeded, compare(b, h).runsNeeded(alarmRate/doubt))
		}
		return w.Verdict
	}
	c.Work = []Work{}
	for _, kind := range []struct {
		count, bytes string
		classes      []class
		only         []string
	}{
		{count: "launches", classes: []class{kernel, collective, launchCall}},
		{count: "synchronisations", classes: []class{synchronisation, blockingCopy}},
		{count: "copies", bytes: "bytes copied", classes: []class{copying}},
		// Fewer copies within a GPU must not hide more of these far slower ones.
		{"host copies", "bytes of host copies", []class{copying}, []string{record.CopyHtoD, record.CopyDtoH}},
		{count: "fills", bytes: "bytes filled", classes: []class{filling}},
		{count: "allocations", classes: []class{allocation}},
	} {
		if kind.only != nil && c.failing[copying] == Regression {
			continue
		}
		b, h := c.total(func(it *item) bool {
			return slices.Contains(kind.classes, it.class) && (kind.only == nil || slices.Contains(kind.only, it.name))
		})
		verdict := worse(judge(kind.count, false, b.count, h.count), judge(kind.bytes, true, b.bytes, h.bytes))
		for _, class := range kind.classes {
			c.failing[class] = worse(verdict, c.failing[class])
		}
	}
	b, h := c.total(func(it *item) bool { return it.class == memory })
	c.failing[memory] = judge("bytes allocated", true, b.bytes, h.bytes)
	if len(more) > 0 {
		c.decide(Regression, "more %s", strings.Join(more, ", more "))
	}
}

func hostTime(runs []Run) series {
	s := newSeries(len(runs))
	for i, run := range runs {
		s.count[i], s.ns[i] = 1, cmp.Or(run.StepNS, float64(run.Summary.WallNS))
	}
	return s
}

// times compares the totals of time.
func (c *comparison) times(base, head []Run) {
	chance := alarmRate / 2 / float64(1+len(c.options.Gate))
	judge := func(name string, gated bool, b, h series) {
		if mean(b.ns) == 0 || mean(h.ns) == 0 {
			return
		}
		e := compare(b.ns, h.ns)
		t := Time{Name: name, Base: b.side(), Head: h.side(), Change: fraction(e.change), Gated: gated, Verdict: Pass}
		if e.known() {
			const tail = 0.025
			t.Interval = &[2]float64{fraction(e.change - e.margin(tail)), fraction(e.change + e.margin(tail))}
			t.Detectable = new(fraction(e.margin(chance)))
		}
		if gated {
			t.Verdict = c.judgeTime(name+" rose", e, c.options.FailOver, chance, Regression)
		}
		c.Times = append(c.Times, t)
	}
	asked := func(gate string) bool { return slices.Contains(c.options.Gate, gate) }
	b, h := c.total(func(it *item) bool { return it.class == kernel })
	judge("GPU time", true, b, h)
	b, h = c.total(func(it *item) bool { return it.class == copying || it.class == filling })
	judge("copy time", asked(GateCopies), b, h)
	b, h = c.total(func(it *item) bool { return it.class == collective })
	judge("collective time", asked(GateCollectives), b, h)
	judge("host time", asked(GateHost), hostTime(base), hostTime(head))
}

// judgeTime judges a rise, no worse than limit, and records what follows.
func (c *comparison) judgeTime(what string, e estimate, threshold Percent, chance float64, limit Verdict) Verdict {
	verdict := milder(e.judge(threshold, chance), limit)
	switch {
	case verdict == Pass:
	case c.unlike:
		verdict = Inconclusive
		c.decide(verdict, "%s, but the GPU or the recorder changed too", what)
	case verdict == Regression:
		c.decide(verdict, "%s by more than %v and the noise", what, threshold)
	default:
		if e.known() {
			c.decide(verdict, "%s, but these runs are too few to tell that from noise", what)
		} else {
			c.decide(verdict, "%s, but with one run a side the noise is unknown", what)
		}
		// Settling the clearest rise settles the verdict.
		if n := e.runsNeeded(chance); c.RunsNeeded == 0 || n < c.RunsNeeded {
			c.RunsNeeded = n
		}
	}
	return verdict
}
