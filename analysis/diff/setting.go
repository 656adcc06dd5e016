package diff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gotrace/analysis/summary"
	"gotrace/record"
)

// clockTolerance is the difference in clock that is worth a warning.
const clockTolerance = 0.03

// usable refuses a run that would make the other side look better or worse.
func usable(run Run) error {
	s := run.Summary
	if s.Complete {
		if s.Kernels.Count+s.Copies.Count+s.Calls.Count == 0 {
			return fmt.Errorf("%s: there is no GPU work and no call to compare; check the recording with 'gotrace summary'", run.Name)
		}
		return nil
	}
	var cause string
	switch info := s.Run; {
	case info.Truncated:
		cause = "the file is truncated"
	case s.Dropped > 0:
		cause = fmt.Sprintf("%d events were dropped", s.Dropped)
	case info.Launched < info.Launches:
		cause = fmt.Sprintf("%d of %d launches have no kernel", info.Launches-info.Launched, info.Launches)
	default:
		cause = strings.Join(info.Gaps, " ")
	}
	return fmt.Errorf("%s: the trace is incomplete (%s), so it cannot be compared; record it again", run.Name, cause)
}

// values lists what the runs have for one detail, without repeats.
func values(runs []Run, detail func(*summary.Result) []string) string {
	var all []string
	for _, run := range runs {
		all = append(all, detail(run.Summary)...)
	}
	slices.Sort(all)
	return strings.Join(slices.DeleteFunc(slices.Compact(all), func(s string) bool { return s == "" }), " and ")
}

func recorders(s *summary.Result) []string { return []string{s.Run.Recorder} }

func models(s *summary.Result) (list []string) {
	for _, g := range s.GPUs {
		list = append(list, cmp.Or(g.Device.Model, g.Device.Arch))
	}
	return list
}

func runtimes(s *summary.Result) (list []string) {
	for _, l := range s.Run.Libraries {
		if l.Name == "HIP" || l.Name == "CUDA" {
			list = append(list, strings.TrimSpace(l.Name+" "+l.Version))
		}
	}
	return list
}

func gpuCounts(s *summary.Result) []string {
	if len(s.GPUs) == 0 {
		return nil
	}
	return []string{fmt.Sprint(len(s.GPUs))}
}

func endings(s *summary.Result) []string {
	switch exit := s.Run.Exit; {
	case exit == nil:
		return nil
	case exit.Signal != "":
		return []string{exit.Signal}
	default:
		return []string{fmt.Sprint("status ", exit.Status)}
	}
}

// setting looks for differences in how the sides were run and recorded, and
// returns what can be compared.
func (c *comparison) setting(base, head []Run) layers {
	differs := func(what, consequence string, detail func(*summary.Result) []string) bool {
		b, h := values(base, detail), values(head, detail)
		if b == h || b == "" || h == "" {
			return false
		}
		c.warn("different %s: %s in base, %s in head%s", what, b, h, consequence)
		return true
	}
	otherRecorder := differs("recorders", "; counts compare, times may not", recorders)
	otherGPU := differs("GPUs", "; times do not compare", models)
	c.unlike = otherRecorder || otherGPU
	differs("runtimes", "", runtimes)
	differs("numbers of GPUs", "", gpuCounts)
	if differs("endings", "", endings) {
		c.decide(Inconclusive, "the program ended differently, so it may not have done all its work")
	}

	all := slices.Concat(base, head)
	every := func(runs []Run, has func(*summary.Result) bool) bool {
		return !slices.ContainsFunc(runs, func(r Run) bool { return !has(r.Summary) })
	}
	notSimulated := func(s *summary.Result) bool { return !s.Simulated }
	if c.Simulated = !every(all, notSimulated); c.Simulated {
		c.warn("GPU times are simulated, so only work is compared")
	}
	if b, h := clock(base), clock(head); b > 0 && h > 0 && math.Abs(h/b-1) > clockTolerance {
		c.warn("different GPU clocks: %.0f MHz in base, %.0f MHz in head", b, h)
	}

	hasKernels := func(s *summary.Result) bool { return s.Kernels.Count > 0 }
	hasCalls := func(s *summary.Result) bool { return s.Calls.Count > 0 }
	have := layers{
		kernels: every(base, hasKernels) || every(head, hasKernels),
		calls:   every(all, hasCalls) && !otherRecorder,
		memory:  every(all, func(s *summary.Result) bool { return len(s.Memory) > 0 }) && !otherRecorder,
		// Recorders disagree on whether the runtime's own kernels are copies.
		blits: !otherRecorder, copies: !otherRecorder,
		bytes: every(all, func(s *summary.Result) bool { return s.Copies.Count == 0 || s.Copies.Bytes > 0 }),
	}
	switch {
	case otherRecorder:
		c.warn("only kernels are compared, since recorders count copies and calls differently")
	case every(base, hasCalls) != every(head, hasCalls):
		c.warn("calls are not compared, since only one side recorded them")
	}
	if every(base, hasKernels) && !every(head, hasKernels) {
		c.decide(Inconclusive, "head ran no kernels; check that it used the GPU")
	}
	return have
}

func clock(runs []Run) float64 {
	var clocks []float64
	for _, run := range runs {
		if mhz := run.Summary.ClockMHz; mhz > 0 {
			clocks = append(clocks, mhz)
		}
	}
	return mean(clocks) // NaN without any, which compares as false
}

// details lists what else changed about a kernel.
func details(base, head *summary.Kernel) (list []string) {
	note := func(what string, b, h float64) { list = append(list, fmt.Sprintf("%s %.6g -> %.6g", what, b, h)) }
	b, h := base.Resources, head.Resources
	for _, r := range []struct {
		name string
		b, h float64
	}{
		{"VGPRs", float64(b.VGPRs), float64(h.VGPRs)}, {"AGPRs", float64(b.AGPRs), float64(h.AGPRs)},
		{"SGPRs", float64(b.SGPRs), float64(h.SGPRs)}, {record.ArgScratch, float64(b.Scratch), float64(h.Scratch)},
		{"LDS", float64(b.LDS), float64(h.LDS)}, {record.ArgOccupancy, b.Occupancy, h.Occupancy},
	} {
		if r.b != r.h && b != (summary.Resources{}) && h != (summary.Resources{}) {
			note(r.name, r.b, r.h)
		}
	}
	const counterTolerance = 0.05
	first := len(list)
	for name, after := range head.Counters {
		if before, ok := base.Counters[name]; ok && math.Abs(after-before) > counterTolerance*math.Abs(before) {
			note(name, before, after)
		}
	}
	slices.Sort(list[first:])
	return list
}
