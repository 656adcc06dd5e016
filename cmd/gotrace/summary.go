package main

import (
	"github.com/spf13/cobra"

	"gotrace/analysis/overrun"
	"gotrace/analysis/summary"
	"gotrace/internal/report"
	"gotrace/internal/runs"
)

func init() { commands = append(commands, newSummary) }

func newSummary() *cobra.Command {
	var output reportFlags
	cmd := &cobra.Command{
		Use:        "summary [TRACE]",
		SuggestFor: []string{"check", "graphs", "report", "stats"},
		Short:      "Show what a trace holds, and whether it is complete",
		Long: `Summary shows whether a trace is complete, how busy the GPU was, the top
kernels, copies, calls and ranges, failed calls, and work that was in flight.

TRACE is a file of gotrace, Kineto, rocprofv3, rocprof or rpd, plain or
compressed, or a folder that holds the ranks of one run. By default it is the
newest trace in this folder.`,
		Example: `  gotrace summary app-1.pftrace
  gotrace summary rank0.pt.trace.json.gz --top 30
  gotrace summary run/ --json | jq .kernels.count`,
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
			s := summary.New()
			info, err := overrun.Repair(run.Read)(progress.Count(s))
			if err != nil {
				return err
			}
			progress.Stop()
			result := s.Result(info)
			return output.write(cmd, result, report.Summary(result, output.top))
		},
	}
	output.register(cmd)
	return cmd
}
