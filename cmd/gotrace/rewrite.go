package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"gotrace/export/perfetto"
	"gotrace/internal/cut"
	"gotrace/internal/merge"
	"gotrace/internal/report"
	"gotrace/internal/tracefile"
	"gotrace/record"
)

// rewriteFlags say what to keep of a trace and how to store it. They are shared
// by convert, merge and open.
type rewriteFlags struct {
	from, to time.Duration
	slowest  string
	around   int
	redact   bool
	compress string

	compression perfetto.Compression
}

func (f *rewriteFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&f.from, "from", 0, "keep what happened after `TIME`, such as 1.5s, from the trace's start")
	flags.DurationVar(&f.to, "to", 0, "keep what happened before `TIME`")
	flags.StringVar(&f.slowest, "slowest", "", "keep the slowest of the ranges named `RANGE`, and the GPU work that it launched")
	flags.IntVar(&f.around, "around", 0, "with --slowest, keep `N` more of those ranges on each side")
	flags.StringVar(&f.compress, "compress", "zstd", "`METHOD` for a .pftrace: zstd (Perfetto v58 and later), deflate or none")
	_ = cmd.RegisterFlagCompletionFunc("compress", cobra.FixedCompletions([]string{"zstd", "deflate", "none"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// registerOutput adds the flags of a command that writes a file.
func (f *rewriteFlags) registerOutput(cmd *cobra.Command, output *string) {
	f.register(cmd)
	cmd.Flags().StringVarP(output, "output", "o", "", "write `OUT`: .pftrace, .json, .json.gz, .csv or .parquet")
	cmd.Flags().BoolVar(&f.redact, "redact", false, "remove host names, paths, the command line, the environment and GPU addresses")
}

// check finds what is wrong with the flags before anything is read.
func (f *rewriteFlags) check(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	switch f.compression, err = perfetto.ParseCompression(f.compress); {
	case err != nil:
	case f.from < 0 || given("to") && f.to <= f.from:
		err = errors.New("--from and --to count from the trace's start, and --to must be the later")
	case given("slowest") && (f.slowest == "" || given("from") || given("to")):
		err = errors.New("--slowest takes the name of a range, and neither --from nor --to")
	case f.around < 0 || given("around") && f.slowest == "":
		err = errors.New("--around takes a count of ranges, and needs --slowest")
	case given("output"):
		_, err = tracefile.FormatOf(cmd.Flag("output").Value.String())
	case cmd.Flag("output") != nil:
		err = fmt.Errorf("%s needs -o OUT, such as -o out.pftrace", cmd.Name())
	}
	if err != nil {
		return usageError(cmd, err)
	}
	return nil
}

func (f *rewriteFlags) cuts() bool { return f.from != 0 || f.to != 0 || f.slowest != "" }

// newCut returns the cut that the flags ask for.
func (f *rewriteFlags) newCut(timeline *merge.Timeline, survey *cut.Survey) (*cut.Cut, record.Window, error) {
	if f.slowest != "" {
		window, err := survey.Slowest(f.around)
		if err != nil {
			return nil, window, err
		}
		c := cut.New(window)
		return c, window, c.Follow(timeline)
	}
	window := survey.Span
	length := window.End.Sub(window.Start)
	if f.from > length {
		return nil, window, fmt.Errorf("--from %v is past the end of the trace, which lasts %v", f.from, length)
	}
	window.Start, window.End = window.Start+record.Time(f.from), window.Start+record.Time(min(cmp.Or(f.to, length), length))
	return cut.New(window), window, nil
}

// rewritten is what a rewrite made.
type rewritten struct {
	Output string `json:"output"`
	Events int64  `json:"events"`
	Bytes  int64  `json:"bytes"`
	// The window that was cut, from the start of the original.
	From time.Duration `json:"from_ns,omitempty"`
	To   time.Duration `json:"to_ns,omitempty"`
	// Complete is whether the recording lost nothing.
	Complete bool `json:"complete"`

	omitted int64 // events that the format has no place for
	tally   cut.Tally
	run     *record.Run
}

// rewrite stores the timeline at path. The survey may be nil.
func (f *rewriteFlags) rewrite(timeline *merge.Timeline, survey *cut.Survey, path string) (*rewritten, error) {
	file, err := tracefile.Create(path, f.compression, timeline.Files()...)
	if err != nil {
		return nil, err
	}
	defer cleanUp(file.Discard)()
	if survey == nil && (f.cuts() || f.redact) {
		if survey, err = cut.NewSurvey(timeline, f.slowest); err != nil {
			return nil, err
		}
	}
	result := &rewritten{Output: path}
	format, _ := tracefile.FormatOf(path)
	table := tracefile.TableOf(path)
	sink := record.Sink(record.SinkFunc(func(e *record.Event) error {
		if format == tracefile.CSV && !table.Holds(e) {
			result.omitted++
		} else {
			result.tally.Add(e)
		}
		return file.Write(e)
	}))
	describe := func(run *record.Run) *record.Run { return run }
	if f.redact {
		r := cut.NewRedactor(survey.Run)
		sink, describe = r.Sink(sink), r.Run
	}
	if f.cuts() {
		c, window, err := f.newCut(timeline, survey)
		if err == nil {
			result.run, err = timeline.Read(c.Filter, c.Clip(sink))
		}
		if err == nil {
			err = c.Finish(sink, result.run)
		}
		if err != nil {
			return nil, err
		}
		result.From, result.To = window.Start.Sub(survey.Span.Start), window.End.Sub(survey.Span.Start)
	} else if result.run, err = timeline.Read(nil, sink); err != nil {
		return nil, err
	}
	if err := file.Finish(describe(result.run)); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	result.Events, result.Bytes, result.Complete = result.tally.Events, info.Size(), result.run.Complete()
	return result, nil
}

// print says what was written, and what a user should know about it.
func (r *rewritten) print(w io.Writer, f *rewriteFlags) {
	fmt.Fprintf(w, "wrote %s: %s events, %s\n", report.Printable(r.Output), humanize.Comma(r.Events), humanize.Bytes(uint64(r.Bytes)))
	if f.cuts() {
		fmt.Fprintf(w, "  kept %v to %v of the original\n", r.From, r.To)
	}
	if r.omitted > 0 {
		fmt.Fprintf(w, "  %s other events have no place in this table; 'gotrace convert --help' lists the other tables\n", humanize.Comma(r.omitted))
	}
	if f.redact {
		fmt.Fprintln(w, "  removed host names, paths, the command line, the environment and GPU addresses; kernel and range names are kept")
	}
	if r.run.Truncated {
		fmt.Fprintln(w, "  the input is truncated; what was whole is kept")
	} else if !r.Complete {
		fmt.Fprintln(w, "  the recording is incomplete; 'gotrace summary' says what is missing")
	}
}

// cleanUp arranges for remove to run if gotrace is interrupted. The function
// that it returns runs remove at once instead.
func cleanUp(remove func()) func() {
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case s := <-signals:
			remove()
			os.Exit(128 + int(s.(syscall.Signal)))
		case <-done:
		}
	}()
	return func() {
		signal.Stop(signals)
		close(done)
		remove()
	}
}
