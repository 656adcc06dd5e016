package diff

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// alarmRate is the chance that noise alone fails a comparison. Half goes to
	// the totals, and half is shared among the kernels that are judged.
	alarmRate = 0.005
	// A rise that would pass a test this many times laxer is inconclusive.
	doubt = 20
	// With fewer degrees of freedom, noise is too uncertain to excuse a rise.
	minFreedom = 3
	// leastNoise guards against runs that agree by luck, or are copies.
	leastNoise = 0.0005
	// assumedNoise plans further runs when there is one a side. Repeats of a
	// kernel on MI100 to MI300X vary by 1% to 7%.
	assumedNoise = 0.03
	maxRuns      = 100
)

// An estimate compares the logarithms of two samples, as Student's t-test
// does. With one head run, that is the prediction interval of the base runs.
type estimate struct {
	change     float64 // the logarithm of the ratio
	noise      float64 // one run's standard deviation
	base, head int
	borrowed   float64 // degrees of freedom in noise beyond these runs' own
}

func compare(base, head []float64) estimate {
	var squares float64
	centre := func(sample []float64) float64 {
		logs := make([]float64, len(sample))
		for i, v := range sample {
			logs[i] = math.Log(max(v, 1e-9))
		}
		m := mean(logs)
		for _, v := range logs {
			squares += (v - m) * (v - m)
		}
		return m
	}
	e := estimate{change: centre(head) - centre(base), noise: assumedNoise, base: len(base), head: len(head)}
	if e.known() {
		e.noise = max(math.Sqrt(squares/e.freedom()), leastNoise)
	}
	return e
}

func mean(sample []float64) float64 { return stat.Mean(sample, nil) }

func (e estimate) freedom() float64 { return float64(e.base+e.head-2) + e.borrowed }

// known reports whether there are enough runs to see any noise.
func (e estimate) known() bool { return e.freedom() > 0 }

// quantiles remembers Student's t, which is slow to invert and the same for
// every kernel.
var quantiles sync.Map

// margin returns the rise that noise alone exceeds with the given chance.
func (e estimate) margin(chance float64) float64 {
	if !e.known() {
		return math.Inf(1)
	}
	key := [2]float64{e.freedom(), chance}
	t, ok := quantiles.Load(key)
	if !ok {
		t = distuv.StudentsT{Sigma: 1, Nu: e.freedom()}.Quantile(1 - chance)
		quantiles.Store(key, t)
	}
	return t.(float64) * e.noise * math.Sqrt(1/float64(e.base)+1/float64(e.head))
}

// fraction undoes the logarithm, within what JSON and a reader can take.
func fraction(change float64) float64 { return math.Expm1(min(change, math.Log(1000))) }

func (e estimate) reversed() estimate {
	e.change = -e.change
	return e
}

// judge weighs a rise against a threshold, and against noise at the given
// chance of a false alarm.
func (e estimate) judge(threshold Percent, chance float64) Verdict {
	switch {
	case e.change <= math.Log1p(float64(threshold)):
		return Pass
	case e.change > e.margin(chance):
		return Regression
	case e.freedom() < minFreedom || e.change > e.margin(doubt*chance):
		return Inconclusive
	}
	return Pass
}

// standsOut reports whether a change either way is beyond a threshold and the noise.
func (e estimate) standsOut(threshold Percent, chance float64) bool {
	return math.Abs(e.change) > max(math.Log1p(float64(threshold)), e.margin(chance))
}

// runsNeeded returns how many runs a side would show a change of this size,
// with room for it to come out somewhat smaller.
func (e estimate) runsNeeded(chance float64) int {
	const room = 0.75
	for n := max(min(e.base, e.head)+1, 3); n < maxRuns; n++ {
		if (estimate{noise: e.noise, base: n, head: n}).margin(chance) < room*e.change {
			return n
		}
	}
	return max(maxRuns, 2*min(e.base, e.head))
}

// judgeWork weighs a rise in a count. One that is the same in every run of a
// side is exact. One that varies must stand out from its own noise.
func judgeWork(base, head []float64) Verdict {
	const rounding = 1 + 1e-12 // of counts divided by steps
	steady := func(s []float64) bool { return slices.Max(s) <= slices.Min(s)*rounding }
	if slices.Min(head) <= slices.Max(base)*rounding {
		return Pass
	}
	if steady(base) && steady(head) {
		return Regression
	}
	return compare(base, head).judge(0, alarmRate/doubt)
}
