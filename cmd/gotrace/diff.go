package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"gotrace/analysis/diff"
	"gotrace/analysis/overrun"
	"gotrace/analysis/steps"
	"gotrace/analysis/summary"
	"gotrace/internal/report"
	"gotrace/internal/runs"
	"gotrace/record"
)

func init() { commands = append(commands, newDiff) }

var verdictStatus = map[diff.Verdict]int{diff.Regression: 1, diff.Inconclusive: 3}

func newDiff() *cobra.Command {
	var g gate
	cmd := &cobra.Command{
		Use:   "diff BASE HEAD",
		Short: "Compare two sets of runs, and fail on a regression",
		Long: `Diff compares HEAD with BASE. Each is a trace, or a folder of runs.

More launches, synchronisations, copies, bytes or allocations is a regression,
from one run a side. A rise in GPU time, in total or of one kernel that matters,
is one when it is beyond both its threshold and the noise between runs.

The exit status is 0 for a pass, 1 for a regression, 2 for an error and 3 when
the runs are too few to tell.`,
		Example: `  gotrace diff before.pftrace after.pftrace
  gotrace diff base/ head/ --range step --skip 5 --markdown comment.md
  gotrace diff base/ head/ --fail-over 3% --ignore 'autotune|warmup' --json`,
		Args: takes("BASE", "HEAD"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := g.configure(cmd); err != nil {
				return err
			}
			return g.judge(cmd, args[:1], args[1:])
		},
	}
	g.register(cmd)
	return cmd
}

// A gate has the flags that diff and compare share.
type gate struct {
	options                diff.Options
	config, markdown, html string
	json                   bool
	top                    int
}

func (g *gate) register(cmd *cobra.Command) {
	g.options = diff.Defaults()
	f := cmd.Flags()
	f.Var(&g.options.FailOver, "fail-over", "the rise in total time that matters; also sets --kernel-fail-over")
	f.Var(&g.options.KernelFailOver, "kernel-fail-over", "the rise in one kernel's time that matters")
	f.Var(&g.options.MinShare, "min-share", "judge the time of kernels with at least this share of GPU time")
	f.StringArrayVar(&g.options.Ignore, "ignore", nil, "leave out kernels, copies and calls whose name matches `REGEX` (repeatable)")
	f.StringSliceVar(&g.options.Gate, "gate", nil, "also fail on the time of any in `LIST`: copies, collectives, host")
	f.StringVar(&g.options.Range, "range", "", "compare one step, which is a range of this `NAME`")
	f.IntVar(&g.options.Skip, "skip", 0, "leave out the first `N` steps")
	f.StringVar(&g.config, "config", "", "read these settings from a TOML `FILE`; flags win")
	f.BoolVar(&g.json, "json", false, "print JSON, with every change and full names")
	f.StringVar(&g.markdown, "markdown", "", "also write a comment for a pull request to `FILE`; - prints it")
	f.StringVar(&g.html, "html", "", "also write a page with plots to `FILE`; - prints it")
	f.IntVar(&g.top, "top", 10, "show `N` changes; 0 shows all")
}

// configure lays the flags that were given over the configuration file.
func (g *gate) configure(cmd *cobra.Command) error {
	given, o := cmd.Flags().Changed, &g.options
	if given("fail-over") && !given("kernel-fail-over") {
		o.KernelFailOver = o.FailOver
	}
	if g.config != "" {
		text, err := os.ReadFile(g.config)
		if err != nil {
			return fmt.Errorf("--config: %w", err)
		}
		file, err := diff.ParseOptions(string(text))
		if err != nil {
			return fmt.Errorf("%s: %w", g.config, err)
		}
		unless(given("fail-over"), &o.FailOver, file.FailOver)
		unless(given("fail-over") || given("kernel-fail-over"), &o.KernelFailOver, file.KernelFailOver)
		unless(given("min-share"), &o.MinShare, file.MinShare)
		unless(given("gate"), &o.Gate, file.Gate)
		unless(given("range"), &o.Range, file.Range)
		unless(given("skip"), &o.Skip, file.Skip)
		o.Ignore = append(o.Ignore, file.Ignore...)
	}
	if g.json && (g.markdown == "-" || g.html == "-") || g.markdown == "-" && g.html == "-" {
		return usageError(cmd, fmt.Errorf("only one of --json, --markdown - and --html - can be printed"))
	}
	return o.Check()
}

func unless[T any](given bool, setting *T, value T) {
	if !given {
		*setting = value
	}
}

// judge compares the runs at the paths, reports, and ends with the verdict.
func (g *gate) judge(cmd *cobra.Command, basePaths, headPaths []string) error {
	progress := report.StartProgress(cmd.ErrOrStderr(), "reading")
	defer progress.Stop()
	base, err := g.load(basePaths, progress)
	if err != nil {
		return err
	}
	head, err := g.load(headPaths, progress)
	if err != nil {
		return err
	}
	progress.Stop()
	result, err := diff.Compare(base, head, g.options)
	if err != nil {
		return err
	}
	out, doc := cmd.OutOrStdout(), report.Diff(result, g.top)
	switch {
	case g.json:
		err = report.JSON(out, result)
	case g.markdown != "-" && g.html != "-":
		err = doc.Write(out, report.StyleOf(out))
	}
	err = cmp.Or(err,
		writeReport(out, g.markdown, func(w io.Writer) error { return doc.Write(w, report.Markdown) }),
		writeReport(out, g.html, func(w io.Writer) error { return report.DiffHTML(w, result) }))
	if err != nil || result.Verdict == diff.Pass {
		return err
	}
	return exitError{status: verdictStatus[result.Verdict]}
}

// writeReport writes to a file, to stdout for "-", or nowhere for "". It will
// not replace a trace, which a forgotten file name after the flag would ask for.
func writeReport(stdout io.Writer, path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return nil
	case "-":
		return write(stdout)
	}
	if holdsEvents(path) {
		return fmt.Errorf("%s is a trace, and the report would replace it; name another file", path)
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

// load summarises the runs at the paths, several at a time.
func (g *gate) load(paths []string, progress *report.Progress) ([]diff.Run, error) {
	var all []*runs.Run
	for _, path := range paths {
		found, err := runs.Find(path)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	loaded := make([]diff.Run, len(all))
	return loaded, runs.InParallel(len(all), func(i int) (err error) {
		loaded[i], err = g.summarise(all[i], progress)
		return err
	})
}

func (g *gate) summarise(run *runs.Run, progress *report.Progress) (diff.Run, error) {
	s := summary.New()
	out, sink := diff.Run{Name: run.Name}, record.Sink(s)
	if g.options.Range != "" {
		selection, err := steps.Select(run.Read, g.options.Range, g.options.Skip)
		if err != nil {
			return out, fmt.Errorf("%s: %w", run.Name, err)
		}
		out.Steps, out.StepNS, sink = selection.Count, selection.MeanNS, selection.Filter(s)
	}
	info, err := overrun.Repair(run.Read)(progress.Count(sink))
	if err == nil {
		out.Summary = s.Result(info)
	}
	return out, err
}
