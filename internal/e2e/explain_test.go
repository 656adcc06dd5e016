//go:build linux && amd64

package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gotrace/analysis/idle"
	"gotrace/internal/report"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// trueIdleShare returns how much of GPU 0's idle time lies in the stretches, by
// the software GPU's log.
func trueIdleShare(log []rocmtest.Packet, stretches []record.Window) float64 {
	kernels := slices.DeleteFunc(slices.Clone(log), func(p rocmtest.Packet) bool { return !p.IsKernel() || p.GPU != 0 })
	var idle, inside record.Time
	for i, next := range kernels[1:] {
		idle += next.Begin - kernels[i].End
		for _, s := range stretches {
			inside += max(min(s.End, next.Begin)-max(s.Start, kernels[i].End), 0)
		}
	}
	return float64(inside) / float64(idle)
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

func loggedKernelsOfGPU1(log []rocmtest.Packet) (kernels []record.Window) {
	for _, p := range log {
		if p.IsKernel() && p.GPU == 1 {
			kernels = append(kernels, record.Window{Start: p.Begin, End: p.End})
		}
	}
	return kernels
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
		"stream":  {{idle.OtherStream, "", "", loggedKernelsOfGPU1}},
	} {
		t.Run(planted, func(t *testing.T) {
			job := rocmtest.Job{Flags: []string{"--vgpu=2"}, Env: []string{"VGPU_COPY_MBPS=150"}}
			run := job.Run(t, rocmtest.Newest.Build(t, "testdata/planted.hip"), planted)
			var x report.Explanation
			newWorkspace(t).decode("gotrace explain "+run.TracePath, &x)
			found := x.GPUs[slices.IndexFunc(x.GPUs, func(g idle.GPU) bool { return g.Device == 0 })].Causes
			log := run.Truth()
			for i, want := range causes {
				var stretches []record.Window
				for line := range strings.Lines(run.Stdout) {
					var w record.Window
					if _, err := fmt.Sscanf(line, want.label+" %d %d", &w.Start, &w.End); err == nil {
						stretches = append(stretches, w)
					}
				}
				if want.logged != nil {
					stretches = want.logged(log)
				}
				got, share := found[i], trueIdleShare(log, stretches)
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
