package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gotrace/export/perfetto"
	"gotrace/internal/recorder"
	"gotrace/internal/report"
)

func init() { commands = append(commands, newAttach) }

func newAttach() *cobra.Command {
	var o recorder.Options
	var compress string
	cmd := &cobra.Command{
		Use:   "attach PID",
		Short: "Trace a running process through eBPF",
		Long: `Attach records the HIP calls and ROCTx ranges of a process that is already
running, with arguments, results and the names of launched kernels. The trace
has no GPU times, and each call costs far more than under 'gotrace record'.

It stops at Ctrl-C, after --for, or when the process ends, and leaves the process
as it was. It needs Linux 6.6, and root or CAP_BPF and CAP_PERFMON; 'gotrace
doctor' says what is missing.`,
		Example: `  gotrace attach 4242 --for 5s
  gotrace attach $(pgrep -n python) -o stall.pftrace`,
		Args: takes("PID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pid, err := strconv.ParseInt(args[0], 10, 32)
			if err != nil || pid <= 0 {
				return usageError(cmd, fmt.Errorf("%q is not a process id; find one with ps or pgrep", args[0]))
			}
			if o.For <= 0 && cmd.Flags().Changed("for") {
				return usageError(cmd, errors.New("--for takes a time above zero, such as 5s"))
			}
			if o.Compression, err = perfetto.ParseCompression(compress); err != nil {
				return usageError(cmd, fmt.Errorf("--compress: %w", err))
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			o.Messages = cmd.ErrOrStderr()
			result, err := recorder.Attach(ctx, int(pid), o)
			if err != nil {
				return err
			}
			var text strings.Builder
			_ = report.Closing(&text, result.Summary)
			describeFiles(&text, result.Files)
			// With no GPU work there is nothing to explain.
			_, _ = io.WriteString(o.Messages, strings.Replace(text.String(), "gotrace open, gotrace explain", "gotrace open, gotrace summary", 1))
			return result.WriteError
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.DurationVar(&o.For, "for", 0, "stop after this `TIME`")
	flags.StringVarP(&o.Output, "output", "o", "", "write to `FILE` (.pftrace, .json or .json.gz), or into DIR/ (default PROGRAM-N.pftrace)")
	flags.StringVar(&compress, "compress", "zstd", "`KIND`: zstd (for Perfetto v58 and later), deflate or none")
	_ = cmd.RegisterFlagCompletionFunc("compress", cobra.FixedCompletions([]string{"zstd", "deflate", "none"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
