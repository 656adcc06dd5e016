package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() { commands = append(commands, newManual) }

func newManual() *cobra.Command {
	return &cobra.Command{
		Use:     "manual FOLDER",
		Short:   "Write the man pages and the shells' completions under a share folder",
		Example: "  gotrace manual ~/.local/share",
		Hidden:  true,
		Args:    takes("FOLDER"),
		RunE: func(_ *cobra.Command, args []string) error {
			for name, write := range shareFiles(newRoot()) {
				var text bytes.Buffer
				path := filepath.Join(args[0], name)
				if err := errors.Join(write(&text), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
					return err
				}
				if err := os.WriteFile(path, text.Bytes(), 0o644); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// shareFiles returns what writes each file, by its path under a share folder.
func shareFiles(root *cobra.Command) map[string]func(io.Writer) error {
	files := map[string]func(io.Writer) error{
		"bash-completion/completions/gotrace":    func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"fish/vendor_completions.d/gotrace.fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
		"zsh/site-functions/_gotrace":            root.GenZshCompletion,
	}
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Hidden {
			continue
		}
		cmd.Long = asMarkdown(cmd.Long)
		files["man/man1/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz"] = func(w io.Writer) error {
			z := gzip.NewWriter(w)
			return errors.Join(doc.GenMan(cmd, &doc.GenManHeader{Source: "gotrace " + root.Version, Manual: "gotrace"}, z), z.Close())
		}
	}
	return files
}

// asMarkdown keeps the indented lines of a command's help as they are laid out.
func asMarkdown(help string) string { return strings.ReplaceAll(help, "\n  ", "\n    ") }
