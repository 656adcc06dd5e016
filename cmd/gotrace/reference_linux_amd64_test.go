package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gotrace/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func listedCommands() (list []*cobra.Command) {
	for _, cmd := range newRoot().Commands() {
		if cmd.IsAvailableCommand() {
			list = append(list, cmd)
		}
	}
	return list
}

func commandReference() string {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace
	page.WriteString("# Commands\n\n<!-- Generated from the help by: go test ./cmd/gotrace -run Reference -update -->\n\n| Command | Job |\n|---|---|\n")
	for _, cmd := range listedCommands() {
		fmt.Fprintf(&page, "| [`%s`](#%[1]s) | %s |\n", cmd.Name(), cmd.Short)
	}
	for _, cmd := range listedCommands() {
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n```\n\n%s\n\n```console\n", cmd.Name(), cmd.UseLine(), asMarkdown(cmd.Long))
		for line := range strings.SplitSeq(cmd.Example, "\n") {
			fmt.Fprintln(&page, strings.TrimPrefix(line, "  "))
		}
		page.WriteString("```\n\n| Flag | Meaning | Default |\n|---|---|---|\n")
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			name := strings.TrimSpace("--" + f.Name + " " + value)
			if value != "" && f.NoOptDefVal != "" {
				name = "--" + f.Name + "[=" + value + "]"
			}
			if f.Shorthand != "" {
				name = "-" + f.Shorthand + "`, `" + name
			}
			usual := strings.Trim(f.DefValue, "[]")
			if usual == "0" || usual == "0s" || usual == "false" {
				usual = ""
			}
			if !f.Hidden {
				fmt.Fprintf(&page, "| `%s` | %s | %s |\n", name, cell(usage), cell(usual))
			}
		})
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	path, want := filepath.Join(testenv.Root(), "docs", "commands.md"), commandReference()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("docs/commands.md is out of date (%v); run this test with -update:\n%s", err, diff)
	}
}

func TestEveryCommandHasHelpAndAnExample(t *testing.T) {
	for _, cmd := range listedCommands() {
		if cmd.Short == "" || cmd.Long == "" || !strings.Contains(cmd.Example, "gotrace "+cmd.Name()) {
			t.Errorf("%s lacks a summary, a description or an example", cmd.Name())
		}
	}
}
