package diff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gotrace/analysis/diff"
	"gotrace/analysis/summary"
	"gotrace/record"
)

// A noise model has the coefficients of variation seen in public traces: of
// a whole run or step, and the median and 90th percentile over kernel names.
type noise struct {
	name             string
	run, median, p90 float64
}

var noises = []noise{
	{"vLLM graphs", 0.003, 0.013, 0.069},
	{"ResNet-18", 0.006, 0.011, 0.043},
	{"ResNet, 4 ranks", 0.014, 0.026, 0.086},
	{"FLUX", 0.02, 0.015, 0.11},
	{"MI350X training", 0.05, 0.069, 0.35},
	{"MI300X run to run", 0.067, 0.013, 0.069},
	{"laptop GPU", 0.20, 0.013, 0.069},
}

// trial compares simulated runs of a program with 40 kernels, whose shares
// fall off as 1/rank. The head's kernels all take slowdown times as long.
func (n noise) trial(t *testing.T, random *rand.Rand, baseRuns, headRuns int, slowdown float64) diff.Verdict {
	const z90 = 1.2816
	var spread [40]float64
	for k := range spread {
		spread[k] = n.median * math.Exp(random.NormFloat64()*math.Log(n.p90/n.median)/z90)
	}
	runs := func(count int, factor float64) (list []diff.Run) {
		for range count {
			r := &summary.Result{Complete: true, Run: &record.Run{}, Kernels: summary.Kernels{Count: 1}}
			common := factor * math.Exp(n.run*random.NormFloat64())
			for k, cv := range spread {
				r.Kernels.ByName = append(r.Kernels.ByName, kernel(fmt.Sprint("k", k), 10, 100/float64(k+1)*common*math.Exp(min(cv, 1)*random.NormFloat64())))
			}
			list = append(list, diff.Run{Summary: r})
		}
		return list
	}
	r, err := diff.Compare(runs(baseRuns, 1), runs(headRuns, slowdown), diff.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	return r.Verdict
}

func TestFalseAlarmsStayUnderOnePercent(t *testing.T) {
	const trials = 500
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range noises {
		alarms, total := 0, 0
		for _, runs := range [][2]int{{1, 1}, {4, 1}, {3, 3}, {5, 5}, {10, 10}} {
			counts := map[diff.Verdict]int{}
			for range trials {
				counts[n.trial(t, random, runs[0], runs[1], 1)]++
			}
			t.Logf("%s, %d against %d: %v", n.name, runs[1], runs[0], counts)
			alarms, total = alarms+counts[diff.Regression], total+trials
		}
		if alarms*100 >= total {
			t.Errorf("%s: %d false alarms in %d", n.name, alarms, total)
		}
	}
}

func TestFivePercentSlowdownIsCaught(t *testing.T) {
	const trials = 300
	random := rand.New(rand.NewPCG(3, 4))
	for _, n := range noises[:4] {
		for _, runs := range []int{5, 10} {
			counts := map[diff.Verdict]int{}
			for range trials {
				counts[n.trial(t, random, runs, runs, 1.05)]++
			}
			t.Logf("%s, %d a side: %v", n.name, runs, counts)
			if n.run < 0.01 && counts[diff.Regression] < trials*85/100 {
				t.Errorf("%s, %d runs a side: %v", n.name, runs, counts)
			}
		}
	}
}
