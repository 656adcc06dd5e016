package idle

import "gotrace/record"

const (
	// A habit happens a few times, and costs a hundredth of the run.
	leastCount = 3
	leastShare = 0.01
	// A kernel under tinyKernel takes about as long as launching it does.
	tinyKernel = 10_000
	manyTiny   = 100
)

type findingKey struct {
	pattern Pattern
	name    string
}

func (f *Finding) matters(span int64) bool {
	return f.Count >= leastCount && float64(f.CostNS) >= leastShare*float64(span)
}

// find notes one case of a pattern. The thread, if known, gives its range.
func (w *walk) find(pattern Pattern, name string, s span, t *thread) {
	f := entry(w.findings, findingKey{pattern, name})
	f.Pattern, f.Name = pattern, name
	f.Count++
	f.CostNS += s.length()
	if s.length() > f.Worst.NS {
		f.Worst, f.Range = Stretch{s.start, s.length()}, w.rangeAt(s.start, t)
	}
}

func (w *walk) rangeAt(at record.Time, t *thread) string {
	if t != nil {
		if r, ok := t.ranges.at(at); ok {
			return w.names[r.name].text
		}
	}
	if r, ok := w.anyRange.at(at); ok {
		return w.names[r.name].text
	}
	return ""
}

// tinyKernels charges the launch-bound gaps to tiny kernels, if most are.
func (w *walk) tinyKernels() {
	gaps := w.causes[causeKey{kind: LaunchBound}]
	var tiny, most int64
	var commonest int32
	counts := map[int32]int64{}
	for _, k := range w.device.kernels {
		if k.length() < tinyKernel {
			tiny++
			if counts[k.name]++; counts[k.name] > most {
				most, commonest = counts[k.name], k.name
			}
		}
	}
	if gaps == nil || tiny < manyTiny || 2*tiny < int64(len(w.device.kernels)) {
		return
	}
	f := entry(w.findings, findingKey{pattern: TinyKernels})
	f.Pattern, f.Count, f.CostNS = TinyKernels, f.Count+tiny, f.CostNS+gaps.NS
	if gaps.Longest.NS > f.Worst.NS {
		f.Name, f.Worst, f.Range = w.names[commonest].text, gaps.Longest, w.rangeAt(gaps.Longest.At, nil)
	}
}
