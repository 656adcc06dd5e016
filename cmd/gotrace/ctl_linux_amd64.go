package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"gotrace/analysis/summary"
	"gotrace/internal/control"
	"gotrace/internal/report"
)

func init() { commands = append(commands, newCtl) }

func newCtl() *cobra.Command {
	var request control.Request
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ctl NAME status|start|stop|dump",
		Short: "Steer a running recording",
		Long: `Ctl steers your own 'gotrace record --name NAME', on this machine.

  status   whether it records, and the calls and GPU work that are unfinished now
  start    open a window; its events join those of earlier windows
  stop     close it
  dump     write what is recorded, or with --last the latest of it, to a new file

The ranks of a job that share a name all get the command; --json then prints
one object for each.`,
		Example: `  gotrace ctl llm start --for 5s
  gotrace ctl llm dump -o busy.pftrace
  gotrace ctl llm status`,
		Args: takes("NAME", "COMMAND"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return control.Names(), cobra.ShellCompDirectiveNoFileComp
			}
			return control.Commands, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.Command = args[1]
			if err := request.Check(); err != nil {
				return usageError(cmd, err)
			}
			if folder := strings.HasSuffix(request.Output, "/"); request.Output != "" {
				if request.Output, err = filepath.Abs(request.Output); err != nil {
					return err
				} else if folder {
					request.Output += "/"
				}
			}
			replies, failure := control.Send(args[0], request)
			for _, reply := range replies {
				if asJSON {
					err = report.JSON(cmd.OutOrStdout(), reply)
				} else if request.Command == control.Dump {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), "wrote", report.Printable(reply.File))
				} else {
					live := report.Live{Name: reply.Name, PID: reply.PID, Recording: reply.Recording, Events: reply.Events, Dropped: reply.Dropped}
					if reply.Run != nil {
						live.Unfinished = &summary.Result{Run: reply.Run, InFlight: reply.InFlight, Queues: reply.Queues}
					}
					err = live.Document().Write(cmd.OutOrStdout(), report.StyleOf(cmd.OutOrStdout()))
				}
			}
			return errors.Join(failure, err)
		},
	}
	cmd.Flags().DurationVar(&request.For, "for", 0, "with start, stop again after this `TIME` (default: the recording's own --for)")
	cmd.Flags().StringVarP(&request.Output, "output", "o", "", "with dump, the `FILE` to write, or a DIR/ for it (default: beside the recording's own)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
