// Command gotrace records, summarises and compares traces of GPU programs.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"gotrace/internal/version"
)

// statusError is the exit status of a reading command that failed.
const statusError = 2

// commands holds a constructor for each command. Each command's file adds its
// own, so that a platform's build has just those that work there.
var commands []func() *cobra.Command

// An exitError ends gotrace with the given status, after printing err if
// there is one.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "gotrace",
		Short: "Record, summarise and compare traces of GPU programs",
		Example: `  gotrace record ./app        run a program and trace it
  gotrace open                show the newest trace in ui.perfetto.dev
  gotrace diff base/ head/    fail if the second set of runs is slower`,
		Version:           version.Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(&cobra.Command{Use: "version", Hidden: true, Args: takes(), Run: func(cmd *cobra.Command, _ []string) {
		fmt.Fprintln(cmd.OutOrStdout(), "gotrace version", root.Version)
	}})
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// usageError adds where to find help to a complaint about the command line.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

func run() int {
	err := newRoot().Execute()
	if err == nil {
		return 0
	}
	exit := exitError{statusError, err}
	if errors.As(err, &exit) && exit.err == nil {
		return exit.status
	}
	fmt.Fprintln(os.Stderr, "gotrace:", err)
	return exit.status
}

func main() { os.Exit(run()) }
