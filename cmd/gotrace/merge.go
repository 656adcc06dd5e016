package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gotrace/internal/merge"
	"gotrace/internal/report"
	"gotrace/internal/runs"
)

func init() { commands = append(commands, newMerge) }

func newMerge() *cobra.Command {
	var flags rewriteFlags
	var output string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "merge IN... -o OUT",
		Short: "Put ranks and hosts on one timeline",
		Long: `Merge joins traces, or folders of them, of gotrace or of other tools. It aligns
hosts by their wall clocks, corrects offset and drift on the ends of the
collectives that they ran together, and prints the error that remains. Ranks of
the job that have no trace are named.`,
		Example: `  gotrace merge run/ -o all.pftrace
  gotrace merge rank0.json.gz rank1.json.gz -o both.pftrace --json
  gotrace merge run/ --slowest step -o step.pftrace`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError(cmd, errors.New("merge takes the traces or folders to join"))
			}
			if err := flags.check(cmd); err != nil {
				return err
			}
			progress := report.StartProgress(cmd.ErrOrStderr(), "merging")
			defer progress.Stop()
			run, err := runs.Join(args...)
			if err != nil {
				return err
			}
			timeline, err := merge.New(run, progress.Count)
			if err != nil {
				return err
			}
			result, err := flags.rewrite(timeline, nil, output)
			if err != nil {
				return err
			}
			alignment := timeline.Alignment(result.run)
			if progress.Stop(); asJSON {
				return report.JSON(cmd.OutOrStdout(), struct {
					*rewritten
					merge.Alignment
				}{result, alignment})
			}
			printAlignment(cmd.OutOrStdout(), alignment)
			result.print(cmd.OutOrStdout(), &flags)
			return nil
		},
	}
	flags.registerOutput(cmd, &output)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each part's offset, drift and error as JSON")
	return cmd
}

func printAlignment(w io.Writer, a merge.Alignment) {
	const shown = 8
	what := fmt.Sprintf("%d files", len(a.Parts))
	if len(a.Parts) == 1 {
		what = "1 file"
	}
	if a.Ranks > 0 {
		what = fmt.Sprintf("%d of %d ranks in %s", a.Ranks, max(a.WorldSize, a.Ranks), what)
	}
	if a.Hosts > 1 {
		what += fmt.Sprintf(" from %d hosts", a.Hosts)
	}
	fmt.Fprintf(w, "%s; %v\n", what, a)
	if a.MissingRanks != "" {
		fmt.Fprintf(w, "  missing ranks: %s\n", a.MissingRanks)
	}
	moved := slices.DeleteFunc(slices.Clone(a.Parts), func(p merge.Placement) bool { return p.OffsetNS == 0 && p.DriftPPM == 0 })
	slices.SortStableFunc(moved, func(p, q merge.Placement) int {
		return cmp.Compare(time.Duration(q.OffsetNS).Abs(), time.Duration(p.OffsetNS).Abs())
	})
	for _, p := range moved[:min(len(moved), shown)] {
		fmt.Fprintf(w, "  %s: clock ahead by %v, drift %+.2f ppm, error %v\n",
			report.Printable(p.File), time.Duration(p.OffsetNS), p.DriftPPM, time.Duration(*p.ErrorNS))
	}
	if len(moved) > shown {
		fmt.Fprintf(w, "  %d more were out by less; --json lists all\n", len(moved)-shown)
	}
}
