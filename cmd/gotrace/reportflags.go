package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gotrace/internal/report"
)

// reportFlags choose how a report on one run is printed.
type reportFlags struct {
	json, markdown bool
	top            int
}

func (f *reportFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON, with every row and full names")
	cmd.Flags().BoolVar(&f.markdown, "markdown", false, "print Markdown")
	cmd.Flags().IntVar(&f.top, "top", 10, "show `N` rows of each table; 0 shows all")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
}

func (f *reportFlags) write(cmd *cobra.Command, result any, doc *report.Document) error {
	out := cmd.OutOrStdout()
	switch {
	case f.json:
		return report.JSON(out, result)
	case f.markdown:
		return doc.Write(out, report.Markdown)
	}
	return doc.Write(out, report.StyleOf(out))
}

// takes requires exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == len(names) {
			return nil
		}
		wanted := strings.Join(names, " and ")
		if wanted == "" {
			wanted = "only flags"
		}
		if len(args) == 0 {
			return usageError(cmd, fmt.Errorf("%s takes %s", cmd.Name(), wanted))
		}
		return usageError(cmd, fmt.Errorf("%s takes %s, and was given %q", cmd.Name(), wanted, args))
	}
}
