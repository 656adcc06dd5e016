package csv

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gotrace/record"
)

const (
	statsColumns = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev"
	// otherNames stands for the kernels past maxNames.
	otherNames = "(other names)"
)

// A total sums up one kernel's durations. The variance is Welford's.
type total struct {
	name                 string
	calls, sum, min, max int64
	mean, squares        float64
}

func (w *Writer) addToTotal(e *record.Event) {
	name := e.Name
	if w.totals[name] == nil && len(w.totals) >= maxNames {
		name = otherNames
	}
	start, end := measured(e)
	ns, t := int64(end-start), w.totals[name]
	if t == nil {
		t = &total{name: name, min: ns, max: ns}
		w.totals[name] = t
	}
	t.calls, t.sum, t.min, t.max = t.calls+1, t.sum+ns, min(t.min, ns), max(t.max, ns)
	step := float64(ns) - t.mean
	t.mean += step / float64(t.calls)
	t.squares += step * (float64(ns) - t.mean)
}

func (w *Writer) writeTotals() {
	var all int64
	for _, t := range w.totals {
		all += t.sum
	}
	byTime := func(a, b *total) int { return cmp.Or(cmp.Compare(b.sum, a.sum), cmp.Compare(a.name, b.name)) }
	rounded := func(v float64) { w.fraction(record.Float(math.Round(v*1e4) / 1e4)) }
	for _, t := range slices.SortedFunc(maps.Values(w.totals), byTime) {
		w.texts(t.name)
		w.numbers(t.calls, t.sum)
		rounded(t.mean)
		rounded(100 * float64(t.sum) / float64(max(all, 1)))
		w.numbers(t.min, t.max)
		rounded(math.Sqrt(t.squares / float64(max(t.calls-1, 1))))
		w.buf[len(w.buf)-1] = '\n'
	}
	w.totals = nil
}
