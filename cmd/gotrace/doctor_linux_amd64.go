package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"gotrace/internal/doctor"
	"gotrace/internal/report"
)

func init() { commands = append(commands, newDoctor) }

func newDoctor() *cobra.Command {
	var output reportFlags
	var softwareGPU bool
	cmd := &cobra.Command{
		Use:   "doctor [flags] [-- PROGRAM [ARGS...]]",
		Short: "Show what works on this machine, and the remedy for what does not",
		Long: `Doctor checks the GPU drivers, the libraries, the agent and the clock, and gives
the remedy for each thing that is missing.

Given a program, it also records that, and shows what reached the trace.

The exit status is 1 if a check failed. Warnings, and optional parts that are
absent, leave it 0.`,
		Example: `  gotrace doctor
  gotrace doctor -- python -c 'import torch; torch.ones(8).cuda() + 1'`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if softwareGPU && len(args) == 0 {
				return usageError(cmd, errors.New("--vgpu needs something to run; add a program"))
			}
			result := doctor.Examine()
			if len(args) > 0 {
				checks, err := doctor.Program(args, softwareGPU)
				if err != nil {
					return err
				}
				result.Add(strings.Join(args, " "), checks...)
			}
			if err := output.write(cmd, result, report.Checks(result.Sections)); err != nil || result.OK {
				return err
			}
			return exitError{status: 1}
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&softwareGPU, "vgpu", false, "run the program on the software GPU")
	flags.BoolVar(&output.json, "json", false, "print JSON")
	flags.BoolVar(&output.markdown, "markdown", false, "print Markdown")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}
