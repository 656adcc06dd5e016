package diff

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"
)

const (
	// leastPeers is how many kernels it takes to say what is usual for one.
	leastPeers = 8
	// mostBorrowed bounds the degrees of freedom that a kernel takes from the
	// others. Kernels that share a bottleneck move together, so however well
	// they agree, they are worth only a few more runs, and no more than its own.
	mostBorrowed = 4
)

// relativeEstimates compares each kernel's time per launch after taking out what
// all kernels had in common in a run, such as its clocks. Three or four runs say
// little about one kernel's noise, so each borrows from the others, as far as
// they are alike: the moderated t-test of Smyth (2004). It returns nil when
// there are too few kernels or runs.
func relativeEstimates(kernels []*item) map[*item]estimate {
	if len(kernels) < leastPeers || len(kernels[0].base.ns)+len(kernels[0].head.ns) < 4 {
		return nil
	}
	baseRuns := len(kernels[0].base.ns)
	times := make([][]float64, len(kernels)) // each kernel's in each run, over its usual one
	for k, it := range kernels {
		times[k] = slices.Concat(it.base.perLaunch(), it.head.perLaunch())
		usual := stat.GeometricMean(times[k][:baseRuns], nil)
		for run := range times[k] {
			times[k][run] /= usual
		}
	}
	column := make([]float64, len(kernels))
	for run := range times[0] {
		for k := range times {
			column[k] = times[k][run]
		}
		slices.Sort(column)
		common := (column[len(column)/2] + column[(len(column)-1)/2]) / 2
		for k := range times {
			times[k][run] /= common
		}
	}
	list := make([]estimate, len(kernels))
	for k := range times {
		list[k] = compare(times[k][:baseRuns], times[k][baseRuns:])
	}
	variance, borrowed := usualNoise(list)
	estimates := map[*item]estimate{}
	for k, e := range list {
		e.noise = math.Sqrt((e.freedom()*e.noise*e.noise + borrowed*variance) / (e.freedom() + borrowed))
		e.borrowed = borrowed
		estimates[kernels[k]] = e
	}
	return estimates
}

// usualNoise returns the kernels' typical variance, and how many degrees of
// freedom it is worth: the fewer, the more their variances differ beyond chance.
func usualNoise(list []estimate) (variance, freedom float64) {
	// For a sample variance with d degrees of freedom, these are the mean and
	// the variance of the logarithm of its ratio to the true one.
	bias := func(d float64) float64 { return mathext.Digamma(d/2) - math.Log(d/2) }
	spread := func(d float64) float64 { return mathext.Zeta(2, d/2) }

	logs := make([]float64, len(list))
	for k, e := range list {
		logs[k] = 2 * math.Log(e.noise)
	}
	centre, seen := stat.MeanVariance(logs, nil)
	own := list[0].freedom()
	const step = 0.25
	for freedom = min(own, mostBorrowed); freedom > step && spread(freedom) < seen-spread(own); {
		freedom -= step
	}
	return math.Exp(centre - bias(own) + bias(freedom)), freedom
}
