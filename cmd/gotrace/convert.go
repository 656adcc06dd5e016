package main

import (
	"github.com/spf13/cobra"

	"gotrace/internal/merge"
	"gotrace/internal/report"
	"gotrace/internal/runs"
)

func init() { commands = append(commands, newConvert) }

func newConvert() *cobra.Command {
	var flags rewriteFlags
	var output string
	var asJSON bool
	cmd := &cobra.Command{
		Use:        "convert IN -o OUT",
		SuggestFor: []string{"cut", "export", "import"},
		Short:      "Write a trace, or a part of it, in another format",
		Long: `Convert reads a trace of gotrace, Kineto, rocprofv3, rocprof or rpd, or a folder
that holds the ranks of one run, and writes the format that OUT's name asks for:

  .pftrace         Perfetto
  .json, .json.gz  Chrome JSON, in the shape that Kineto's analysers read
  .parquet         a row for each event, for DuckDB or Spark
  .csv             the kernels, with rocprofv3's columns; or another of its
                   tables, if the name ends as rocprofv3's does:
                   memory_copy_trace.csv, hip_api_trace.csv, hsa_api_trace.csv,
                   rccl_api_trace.csv, marker_api_trace.csv,
                   counter_collection.csv or kernel_stats.csv

An existing OUT is replaced only once the new one is whole.`,
		Example: `  gotrace convert 908_results.json.gz -o t.pftrace
  gotrace convert app-1.pftrace -o kernels.csv
  gotrace convert night.pftrace --from 61s --to 63s -o part.pftrace
  gotrace convert night.pftrace --slowest step --around 2 --redact -o bug.pftrace`,
		Args: takes("IN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			progress := report.StartProgress(cmd.ErrOrStderr(), "converting")
			defer progress.Stop()
			run, err := runs.One(args[0])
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
			if progress.Stop(); asJSON {
				return report.JSON(cmd.OutOrStdout(), result)
			}
			if len(run.Parts) > 1 {
				printAlignment(cmd.OutOrStdout(), timeline.Alignment(result.run))
			}
			result.print(cmd.OutOrStdout(), &flags)
			return nil
		},
	}
	flags.registerOutput(cmd, &output)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what was written as JSON")
	return cmd
}
