package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"text/tabwriter"

	"gotrace/internal/recorder"
	"gotrace/internal/report"
)

func (f *recordFlags) listsCounters() bool { return slices.Equal(f.Counters, []string{"list"}) }

func (f *recordFlags) checkCounters(given bool) error {
	switch _, err := regexp.CompilePOSIX(f.CounterKernels); {
	case given && len(f.Counters) == 0:
		return errors.New("--counters takes names; '--counters list' shows them")
	case len(f.Counters) > 0 && !f.Layers["gpu"]:
		return errors.New("--counters are counted on kernels; trace gpu too")
	case f.CounterKernels != "" && len(f.Counters) == 0:
		return errors.New("--counter-kernels goes with --counters")
	case err != nil:
		return fmt.Errorf("--counter-kernels: %w; write it as for grep -E", err)
	}
	return nil
}

// listCounters prints what each kind of GPU can count.
func (f *recordFlags) listCounters(w io.Writer) error {
	gpus, err := recorder.CountingGPUs(f.SoftwareGPUs)
	if err != nil {
		return exitError{statusRecordFailed, err}
	}
	table, listed := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), map[string]bool{}
	for _, gpu := range gpus {
		if listed[gpu.Arch] {
			continue
		}
		listed[gpu.Arch] = true
		from := "built in; ROCm's rocprofiler-sdk would add more"
		if gpu.Definitions != "" {
			from = "from " + report.Printable(gpu.Definitions)
		}
		offers := gpu.Offers(gpu.GPU)
		fmt.Fprintf(table, "%s: %d counters (experimental), %s\n", gpu.Arch, len(offers), from)
		for _, o := range offers {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", report.Printable(o.Name), cmp.Or(o.Block, "derived"), report.Printable(o.Description))
		}
	}
	return table.Flush()
}
