package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gotrace/importer"
	"gotrace/internal/report"
	"gotrace/internal/runs"
	"gotrace/internal/tracefile"
	"gotrace/record"
)

// tracePath returns the trace that a command was given, or else the newest here.
func tracePath(cmd *cobra.Command, args []string) (string, error) {
	switch len(args) {
	case 0:
		path, err := newestTrace()
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "gotrace: the newest trace here is %s\n", report.Printable(path))
		}
		return path, err
	case 1:
		return args[0], nil
	}
	return "", usageError(cmd, fmt.Errorf("%s takes one TRACE, and was given %q; give the ranks of a job as their folder, or join them with 'gotrace merge'", cmd.Name(), args))
}

// newestTrace returns the newest of gotrace's own traces in the current folder,
// or the newest folder of them.
func newestTrace() (string, error) {
	var newest string
	var when time.Time
	for _, pattern := range []string{"*.pftrace", "*.json", "*.json.gz", "*/*.pftrace"} {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil || !info.Mode().IsRegular() || !info.ModTime().After(when) || strings.HasPrefix(path, ".") {
				continue
			}
			if strings.HasSuffix(path, string(tracefile.Perfetto)) || holdsEvents(path) {
				newest, when = path, info.ModTime()
			}
		}
	}
	if newest == "" {
		return "", errors.New("there is no trace in this folder; name one, or make one with 'gotrace record PROGRAM'")
	}
	if dir := filepath.Dir(newest); dir != "." {
		if _, err := runs.One(dir); err == nil {
			return dir, nil
		}
	}
	return newest, nil
}

// holdsEvents tells a trace from other files by reading as far as one event.
func holdsEvents(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	found := errors.New("found")
	_, err := importer.ReadFile(path, record.SinkFunc(func(*record.Event) error { return found }))
	return errors.Is(err, found)
}
