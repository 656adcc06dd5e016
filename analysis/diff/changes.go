package diff

import (
	"cmp"
	"math"
	"slices"
)

// changes finds the items that stand out, and judges the kernels that matter.
func (c *comparison) changes(gpuBase, gpuHead float64, excuse Verdict) {
	matters := func(it *item) bool {
		share := float64(c.options.MinShare)
		return it.class == kernel && !c.Simulated && slices.Min(it.base.ns) > 0 && slices.Min(it.head.ns) > 0 &&
			(mean(it.base.ns) >= share*gpuBase || mean(it.head.ns) >= share*gpuHead)
	}
	judged := slices.DeleteFunc(slices.Clone(c.items), func(it *item) bool { return !matters(it) })
	chance := alarmRate / 2 / float64(max(len(judged), 1))
	relative := relativeEstimates(judged)
	if relative != nil {
		chance /= 2 // each kernel is tested twice
	}
	var detectable []float64
	for _, it := range c.items {
		change := Change{Name: it.name, BaseName: it.baseName, Category: it.class.category(), Base: it.base.side(), Head: it.head.side(), Verdict: Pass}
		change.ImpactNS = change.Head.NS - change.Base.NS
		c.changeOfWork(it, &change)
		if matters(it) {
			e := kernelEstimate(it)
			margin := min(e.margin(chance), relative[it].margin(chance))
			c.changeOfTime(&change, c.sharper(e, relative[it], chance), chance, excuse)
			if e.known() {
				detectable = append(detectable, fraction(margin))
			}
			c.Largest = append(c.Largest, change)
		}
		if it.base.kernel != nil && it.head.kernel != nil && !c.unlike {
			change.Details = details(it.base.kernel, it.head.kernel)
		}
		if change.Kind != "" {
			c.Changes = append(c.Changes, change)
		} else if it.class == kernel {
			c.Unchanged++
			if len(change.Details) > 0 {
				c.Altered = append(c.Altered, Altered{it.name, change.Details})
			}
		}
	}
	if slices.Sort(detectable); len(detectable) > 0 {
		c.KernelDetectable = &detectable[len(detectable)/2]
	}
	slices.SortStableFunc(c.Largest, func(a, b Change) int { return cmp.Compare(b.Head.NS, a.Head.NS) })
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(math.Abs(b.ImpactNS), math.Abs(a.ImpactNS)),
			cmp.Compare(b.Verdict.severity(), a.Verdict.severity()),
			cmp.Compare(math.Abs(b.Head.Count-b.Base.Count), math.Abs(a.Head.Count-a.Base.Count)))
	})
}

func (c *comparison) changeOfWork(it *item, change *Change) {
	more := change.Head.Count > change.Base.Count
	switch {
	case !workChanged(it):
		return
	case it.base.absent():
		change.Kind = Added
	case it.head.absent():
		change.Kind = Removed
	case differs(it.base.count, it.head.count):
		change.Kind = Count
	default:
		change.Kind = Bytes
	}
	if more || change.Head.Bytes > change.Base.Bytes {
		change.Verdict = c.failing[it.class]
	}
	// The time of these is mostly waiting, and varies. What counts is the extra
	// ones at their average cost; a blocking copy's is in the copy itself.
	if it.class == collective || it.class.category() == "call" {
		each := (change.Base.NS + change.Head.NS) / (change.Base.Count + change.Head.Count)
		change.ImpactNS = each * (change.Head.Count - change.Base.Count)
	}
	if it.class == blockingCopy || c.Simulated {
		change.ImpactNS = 0
	}
}

// kernelEstimate compares a kernel's total time. If its count changed, only a
// rise or fall in both the total and the time of one launch is a change of speed.
func kernelEstimate(it *item) estimate {
	total, launch := compare(it.base.ns, it.head.ns), compare(it.base.perLaunch(), it.head.perLaunch())
	if total.change*launch.change <= 0 {
		total.change = 0
	}
	if math.Abs(launch.change) < math.Abs(total.change) {
		return launch
	}
	return total
}

// sharper returns a kernel's estimate against the other kernels where that
// settles a change which its own runs leave open, and otherwise its own.
func (c *comparison) sharper(own, relative estimate, chance float64) estimate {
	// It must have changed both in itself and against the rest.
	if relative.change*own.change <= 0 {
		return own
	}
	if math.Abs(own.change) < math.Abs(relative.change) {
		relative.change = own.change
	}
	if relative.standsOut(c.options.KernelFailOver, chance) {
		return relative
	}
	return own
}

func (c *comparison) changeOfTime(change *Change, e estimate, chance float64, excuse Verdict) {
	threshold, kind := c.options.KernelFailOver, Slower
	seen := e.judge(threshold, chance)
	if seen == Pass {
		kind, seen = Faster, e.reversed().judge(threshold, chance)
		if seen == Pass || seen == Inconclusive && e.freedom() >= minFreedom {
			return
		}
	} else {
		change.Verdict = worse(change.Verdict, c.judgeTime("a kernel's time rose", e, threshold, chance, excuse))
	}
	if change.Kind == "" {
		change.Kind, change.Indicative = kind, seen == Inconclusive
	}
}
