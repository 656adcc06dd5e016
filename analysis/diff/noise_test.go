package diff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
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
	group            float64 // of a third of the kernels together, as if they shared a bottleneck
}

var noises = []noise{
	{"vLLM graphs", 0.003, 0.013, 0.069, 0},
	{"ResNet-18", 0.006, 0.011, 0.043, 0},
	{"ResNet, 4 ranks", 0.014, 0.026, 0.086, 0},
	{"FLUX", 0.02, 0.015, 0.11, 0},
	{"MI350X training", 0.05, 0.069, 0.35, 0},
	{"MI300X run to run", 0.067, 0.013, 0.069, 0},
	{"laptop GPU", 0.20, 0.013, 0.069, 0},
	{"a shared bottleneck", 0.003, 0.003, 0.006, 0.05}, // made up, to break the kernels' independence
}

func all(factor float64) func(int) float64 { return func(int) float64 { return factor } }

// trial compares simulated runs of a program with 40 kernels, whose shares
// fall off as 1/rank. In the head, kernel k takes slowdown(k) times as long.
func (n noise) trial(t *testing.T, random *rand.Rand, baseRuns, headRuns int, slowdown func(k int) float64) diff.Verdict {
	const z90 = 1.2816
	var spread [40]float64
	for k := range spread {
		spread[k] = n.median * math.Exp(random.NormFloat64()*math.Log(n.p90/n.median)/z90)
	}
	runs := func(count int, factor func(int) float64) (list []diff.Run) {
		for range count {
			r := &summary.Result{Complete: true, Run: &record.Run{}, Kernels: summary.Kernels{Count: 1}}
			common, group := n.run*random.NormFloat64(), n.group*random.NormFloat64()
			for k, cv := range spread {
				r.Kernels.ByName = append(r.Kernels.ByName, kernel(fmt.Sprint("k", k), 10, 100/float64(k+1)*factor(k)*math.Exp(common+group*float64(k%3/2)+min(cv, 1)*random.NormFloat64())))
			}
			list = append(list, diff.Run{Summary: r})
		}
		return list
	}
	r, err := diff.Compare(runs(baseRuns, all(1)), runs(headRuns, slowdown), diff.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	return r.Verdict
}

// Only the long form has enough trials to judge each case by itself.
func TestFalseAlarmsStayUnderOnePercent(t *testing.T) {
	trials, long := 150, os.Getenv("GOTRACE_LONG") != ""
	if long {
		trials = 4000
	}
	random := rand.New(rand.NewPCG(1, 2))
	alarms, total := 0, 0
	for _, n := range noises {
		for _, runs := range [][2]int{{1, 1}, {3, 1}, {4, 1}, {3, 3}, {5, 5}, {10, 10}} {
			counts := map[diff.Verdict]int{}
			for range trials {
				counts[n.trial(t, random, runs[0], runs[1], all(1))]++
			}
			if t.Logf("%s, %d against %d: %v", n.name, runs[1], runs[0], counts); long && counts[diff.Regression]*100 >= trials {
				t.Fail()
			}
			alarms, total = alarms+counts[diff.Regression], total+trials
		}
	}
	if t.Logf("%d false alarms in %d", alarms, total); alarms*100 >= total {
		t.Fail()
	}
}

func TestFivePercentSlowdownIsCaught(t *testing.T) {
	const trials = 300
	random := rand.New(rand.NewPCG(3, 4))
	for _, n := range noises[:4] {
		for _, runs := range []int{5, 10} {
			counts := map[diff.Verdict]int{}
			for range trials {
				counts[n.trial(t, random, runs, runs, all(1.05))]++
			}
			t.Logf("%s, %d a side: %v", n.name, runs, counts)
			if n.run < 0.01 && counts[diff.Regression] < trials*85/100 {
				t.Errorf("%s, %d runs a side: %v", n.name, runs, counts)
			}
		}
	}
}

// The kernel has 3% of GPU time, in a program whose kernels vary by about 0.4%.
func TestOneSlowerKernelIsCaughtInOneRun(t *testing.T) {
	const trials = 300
	random, steady := rand.New(rand.NewPCG(5, 6)), noise{run: 0.002, median: 0.003, p90: 0.005}
	for _, baseRuns := range []int{3, 4} {
		counts := map[diff.Verdict]int{}
		for range trials {
			counts[steady.trial(t, random, baseRuns, 1, func(k int) float64 { return map[bool]float64{true: 1.08, false: 1}[k == 7] })]++
		}
		if t.Logf("1 against %d: %v", baseRuns, counts); counts[diff.Regression] < trials*80/100 {
			t.Fail()
		}
	}
}
