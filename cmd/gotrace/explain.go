package main

import (
	"errors"

	"github.com/spf13/cobra"

	"gotrace/analysis/idle"
	"gotrace/analysis/overrun"
	"gotrace/analysis/ranks"
	"gotrace/internal/report"
	"gotrace/internal/runs"
	"gotrace/record"
)

func init() { commands = append(commands, newExplain) }

func newExplain() *cobra.Command {
	var output reportFlags
	cmd := &cobra.Command{
		Use:        "explain [TRACE]",
		SuggestFor: []string{"idle", "ranks"},
		Short:      "Show why the GPU was idle, and which rank the others wait for",
		Long: `Explain splits the time in which a GPU ran no kernel into causes that add up
to the whole, and lists habits that cost time, each with a place to look.

With several ranks it also splits collective time into waiting and transfer,
and names the rank that arrives last. TRACE is a file, or a folder of ranks;
by default, the newest trace in this folder.`,
		Example: `  gotrace explain app-1.pftrace
  gotrace explain run/
  gotrace explain rank0.pt.trace.json.gz --json | jq '.causes[0]'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := tracePath(cmd, args)
			if err != nil {
				return err
			}
			progress := report.StartProgress(cmd.ErrOrStderr(), "reading")
			defer progress.Stop()
			run, err := runs.One(path)
			if err != nil {
				return err
			}
			gaps, collectives := idle.New(), ranks.New()
			sink := progress.Count(record.SinkFunc(func(e *record.Event) error {
				return errors.Join(gaps.Write(e), collectives.Write(e))
			}))
			info, err := run.ReadEach(func(part runs.Source) (*record.Run, error) {
				defer gaps.Flush()
				return overrun.Repair(part)(sink)
			})
			if err != nil {
				return err
			}
			x := &report.Explanation{
				Complete: info.Complete(), Simulated: info.Simulated, Start: info.Start,
				Result: gaps.Result(), Ranks: collectives.Result(), Run: info,
			}
			progress.Stop()
			return output.write(cmd, x, report.Explain(x, output.top))
		},
	}
	output.register(cmd)
	return cmd
}
