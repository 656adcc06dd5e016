//go:build linux && amd64

package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"gotrace/analysis/idle"
	"gotrace/internal/report"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// trueIdleShare returns how much of GPU 0's idle time lies in the stretches, by
// the software GPU's log.
func trueIdleShare(log []rocmtest.Packet, stretches []record.Window) float64 {
	kernels := slices.DeleteFunc(slices.Clone(log), func(p rocmtest.Packet) bool { return !p.IsKernel() || p.GPU != 0 })
	slices.SortFunc(stretches, func(a, b record.Window) int { return cmp.Compare(a.Start, b.Start) })
	var idle, inside record.Time
	for i, next := range kernels[1:] {
		idle += next.Begin - kernels[i].End
		reached := kernels[i].End
		for _, s := range stretches {
			inside += max(min(s.End, next.Begin)-max(s.Start, reached), 0)
			reached = max(reached, s.End)
		}
	}
	return float64(inside) / float64(idle)
}

func printedStretches(stdout, label string) (stretches []record.Window) {
	for line := range strings.Lines(stdout) {
		var w record.Window
		if _, err := fmt.Sscanf(line, label+" %d %d", &w.Start, &w.End); err == nil {
			stretches = append(stretches, w)
		}
	}
	return stretches
}

// loggedCopies takes an engine's copy to last from one time stamp to the next,
// which on a busy machine is longer than its packets did.
func loggedCopies(log []rocmtest.Packet) (copies []record.Window) {
	began := map[int]record.Time{}
	for _, p := range log {
		switch start, open := began[p.Queue]; {
		case p.Kind == "dispatch" && p.Bytes > 0:
			copies = append(copies, record.Window{Start: p.Begin, End: p.End})
		case p.Kind == "sdma_timestamp" && open:
			copies = append(copies, record.Window{Start: start, End: p.End})
			delete(began, p.Queue)
		case p.Kind == "sdma_timestamp":
			began[p.Queue] = p.Begin
		}
	}
	return copies
}

// loggedWaitsForGPU1 has its kernels, and the barriers of GPU 0, which outlast
// them when a busy machine is late with their signals.
func loggedWaitsForGPU1(log []rocmtest.Packet) (waits []record.Window) {
	for _, p := range log {
		if p.IsKernel() && p.GPU == 1 || strings.HasPrefix(p.Kind, "barrier") && p.GPU == 0 {
			waits = append(waits, record.Window{Start: p.Begin, End: p.End})
		}
	}
	return waits
}

func TestExplainNamesThePlantedCause(t *testing.T) {
	t.Parallel()
	type cause struct {
		kind idle.Kind
		name string
		// The cause is what the program printed under this label, or else is in the log.
		label  string
		logged func([]rocmtest.Packet) []record.Window
	}
	for planted, causes := range map[string][]cause{
		"ranges":  {{idle.InRange, "load", "load", nil}, {idle.InRange, "log", "log", nil}},
		"nowhere": {{idle.Elsewhere, "", "nowhere", nil}},
		"call":    {{idle.InCall, "hipHostMalloc", "hipHostMalloc", nil}},
		"copy":    {{idle.Copy, record.CopyHtoD, "", loggedCopies}},
		"stream":  {{idle.OtherStream, "", "", loggedWaitsForGPU1}},
	} {
		t.Run(planted, func(t *testing.T) {
			job := rocmtest.Job{Flags: []string{"--vgpu=2"}, Env: []string{"VGPU_COPY_MBPS=150"}}
			var run *rocmtest.Run
			var shares []float64
			// A stall of the machine can outweigh what was planted. The log tells, not explain.
			for try := 0; try < 5 && floats.Sum(shares) < 0.85; try++ {
				run, shares = job.Run(t, rocmtest.Newest.Build(t, "testdata/planted.hip"), planted), nil
				log := run.Truth()
				for _, c := range causes {
					stretches := printedStretches(run.Stdout, c.label)
					if c.logged != nil {
						stretches = c.logged(log)
					}
					shares = append(shares, trueIdleShare(log, stretches))
				}
			}
			var x report.Explanation
			newWorkspace(t).decode("gotrace explain "+run.TracePath, &x)
			found := x.GPUs[slices.IndexFunc(x.GPUs, func(g idle.GPU) bool { return g.Device == 0 })].Causes
			for i, want := range causes {
				got, share := found[i], shares[i]
				t.Logf("%s %s: %.1f%%, truly %.1f%%", got.Kind, got.Name, 100*got.Share, 100*share)
				if got.Kind != want.kind || got.Name != want.name || math.Abs(got.Share-share) > 0.05 {
					t.Errorf("cause %d should be %s %q: %+v", i, want.kind, want.name, found)
				}
			}
		})
	}
}

func TestExplainFindsHabits(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		findings := func(command ...string) (found []idle.Pattern) {
			var x report.Explanation
			run := rocmtest.Job{Env: []string{"VGPU_COPY_MBPS=500"}}.Run(t, command...)
			newWorkspace(t).decode("gotrace explain "+run.TracePath, &x)
			for _, f := range x.Findings {
				found = append(found, f.Pattern)
			}
			return found
		}
		if found := findings(example(t, r, "wasteful")); !slices.Contains(found, idle.Synchronisation) || !slices.Contains(found, idle.PageableCopies) {
			t.Errorf("the wasteful example has %v", found)
		}
		for _, pinned := range []string{"copy", "registered"} {
			if found := findings(r.Build(t, "testdata/planted.hip"), pinned); slices.Contains(found, idle.PageableCopies) {
				t.Errorf("%s: pinned memory is taken to be pageable", pinned)
			}
		}
	})
}
