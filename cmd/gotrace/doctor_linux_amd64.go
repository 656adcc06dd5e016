package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gotrace/internal/doctor"
	"gotrace/internal/report"
)

func init() { commands = append(commands, newDoctor) }

func newDoctor() *cobra.Command {
	var output reportFlags
	var selfTest bool
	var softwareGPUs int
	cmd := &cobra.Command{
		Use:   "doctor [flags] [-- PROGRAM [ARGS...]]",
		Short: "Show what works on this machine, and the remedy for what does not",
		Long: `Doctor checks the GPU drivers, the libraries, the agent, the clock and eBPF, and
gives the remedy for each thing that is missing.

Given a program, it also records that, and shows what reached the trace.

With --self-test it records a built-in workload on each AMD GPU, and checks
counts, order and times against HIP's own events. That needs no compiler. The
first HIP listed is used; LD_LIBRARY_PATH chooses another.

The exit status is 1 if a check failed. Warnings, and optional parts that are
absent, leave it 0.`,
		Example: `  gotrace doctor
  gotrace doctor --self-test --markdown >report.md
  gotrace doctor -- python -c 'import torch; torch.ones(8).cuda() + 1'`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("vgpu") && (softwareGPUs < 1 || softwareGPUs > maxSoftwareGPUs) {
				return usageError(cmd, fmt.Errorf("--vgpu: there can be 1 to %d software GPUs, not %d", maxSoftwareGPUs, softwareGPUs))
			}
			if softwareGPUs > 0 && !selfTest && len(args) == 0 {
				return usageError(cmd, errors.New("--vgpu needs something to run; add --self-test or a program"))
			}
			result := doctor.Examine()
			if selfTest {
				result.SelfTest(softwareGPUs)
			}
			if len(args) > 0 {
				checks, err := doctor.Program(args, softwareGPUs)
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
	flags.BoolVar(&selfTest, "self-test", false, "check gotrace against HIP's own events, on this machine's GPUs")
	flags.IntVar(&softwareGPUs, "vgpu", 0, "run the self-test or the program on `N` software GPUs")
	flags.Lookup("vgpu").NoOptDefVal = "1"
	flags.BoolVar(&output.json, "json", false, "print JSON")
	flags.BoolVar(&output.markdown, "markdown", false, "print Markdown, as for a bug tracker")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}
