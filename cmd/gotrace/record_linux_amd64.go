package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"gotrace/export/perfetto"
	"gotrace/internal/control"
	"gotrace/internal/flight"
	"gotrace/internal/launch"
	"gotrace/internal/rank"
	"gotrace/internal/recorder"
	"gotrace/internal/report"
)

// statusRecordFailed is record's status for its own failures, as env and timeout have it.
const statusRecordFailed = 125

const maxSoftwareGPUs = 8

func init() { commands = append(commands, newRecord) }

// recordFlags holds the flags that need parsing before they are options.
type recordFlags struct {
	recorder.Options
	layers, dumpWhen                     []string
	compress, whenFull, maxMemory, ranks string
	strict                               bool
}

func newRecord() *cobra.Command {
	var f recordFlags
	cmd := &cobra.Command{
		Use:   "record [flags] [--] PROGRAM [ARGS...]",
		Short: "Run a program and trace it",
		Long: `Record runs an unmodified program, and traces the GPU calls, kernels, copies and
markers of it and of every process that it starts.

Messages go to stderr. Stdin, stdout, the terminal and the exit status are the
program's: 128+n after signal n, 125 when gotrace itself fails, and 126 and 127
as in a shell.`,
		Example: `  gotrace record ./app
  gotrace record --vgpu -o app.pftrace ./app
  gotrace record --trace +hsa,+rccl python train.py --steps 50
  gotrace record --counters SQ_WAVES,L2CacheHit --counter-kernels gemm ./app
  gotrace record --name llm --paused vllm serve model
  gotrace record --last 30s --dump-when 'range:decode>200ms' ./server
  mpirun -np 16 gotrace record -o run/ ./solver`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.parse(cmd, args); err != nil {
				return exitError{statusRecordFailed, usageError(cmd, err)}
			}
			if f.listsCounters() {
				return f.listCounters(cmd.OutOrStdout())
			}
			return f.record(cmd.ErrOrStderr())
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{statusRecordFailed, usageError(cmd, err)}
	})
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.StringVarP(&f.Output, "output", "o", "", "write to `FILE` (.pftrace, .json or .json.gz), or a file per rank into DIR/ (default PROGRAM-N.pftrace)")
	flags.StringSliceVar(&f.layers, "trace", recorder.DefaultLayers, "a `LIST` of "+strings.Join(recorder.AllLayers, ", ")+"; +NAME adds to the default, -NAME takes away")
	flags.StringSliceVar(&f.Counters, "counters", nil, "experimental: a `LIST` of hardware counters for each kernel, which then runs alone; 'list' shows them")
	flags.StringVar(&f.CounterKernels, "counter-kernels", "", "count only the kernels whose name matches this `REGEX`")
	flags.StringVar(&f.compress, "compress", "zstd", "`KIND`: zstd (for Perfetto v58 and later), deflate or none")
	flags.IntVar(&f.SoftwareGPUs, "vgpu", 0, "run on `N` software GPUs, whose times are simulated")
	flags.Lookup("vgpu").NoOptDefVal = "1"
	flags.BoolVar(&f.strict, "strict", false, "exit 125 if the program succeeded but the trace is incomplete")
	flags.StringVar(&f.maxMemory, "max-memory", "256MB", "`SIZE` that the rings and the flight recorder may grow to")
	flags.StringVar(&f.whenFull, "when-full", "wait", "`ACTION` at that size: wait, or drop and count events")
	flags.StringVar(&f.ranks, "ranks", "", "record only this `LIST` of ranks, such as 0-7,31")
	flags.StringVar(&f.Name, "name", "", "the `NAME` by which 'gotrace ctl' steers this recording")
	flags.BoolVar(&f.Paused, "paused", false, "record nothing until 'gotrace ctl NAME start' or roctxProfilerResume")
	flags.DurationVar(&f.Delay, "delay", 0, "start recording after this `TIME`")
	flags.DurationVar(&f.For, "for", 0, "stop recording after this `TIME`; the program runs on")
	flags.DurationVar(&f.Last, "last", 0, "keep only the last `TIME`, in memory, and write it at exit or on a dump")
	flags.StringArrayVar(&f.dumpWhen, "dump-when", nil, "with --last, dump on a `CONDITION` such as 'range:NAME>200ms' (or call:, kernel:)")
	flags.IntVar(&f.MaxDumps, "max-dumps", 5, "the most dumps, `N`, that --dump-when makes")
	for flag, values := range map[string][]string{
		"trace": recorder.AllLayers, "compress": {"zstd", "deflate", "none"}, "when-full": {"wait", "drop"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	return cmd
}

// parse checks the flags and completes the options.
func (f *recordFlags) parse(cmd *cobra.Command, args []string) (err error) {
	const leastMemory = 1_000_000
	f.Command, f.DropWhenFull = args, f.whenFull == "drop"
	memory, memoryErr := humanize.ParseBytes(f.maxMemory)
	f.MaxMemory = int64(min(memory, 1<<50))
	switch {
	case len(args) == 0 && !f.listsCounters():
		return errors.New("no program to run; name one, as in 'gotrace record ./app'")
	case f.whenFull != "wait" && f.whenFull != "drop":
		return fmt.Errorf("--when-full: %q is not known; choose wait or drop", f.whenFull)
	case memoryErr != nil || memory < leastMemory:
		return fmt.Errorf("--max-memory: %q is not a size of 1MB or more, such as 256MB", f.maxMemory)
	case cmd.Flags().Changed("vgpu") && (f.SoftwareGPUs < 1 || f.SoftwareGPUs > maxSoftwareGPUs):
		return fmt.Errorf("--vgpu: there can be 1 to %d software GPUs, not %d", maxSoftwareGPUs, f.SoftwareGPUs)
	case f.Delay < 0 || f.For < 0 || f.Last < 0:
		return errors.New("--delay, --for and --last take a time above zero, such as 30s")
	case f.Paused && f.Delay > 0:
		return errors.New("--paused and --delay both say when to start; give one")
	case len(f.dumpWhen) > 0 && f.Last == 0:
		return errors.New("--dump-when needs a flight recorder; add --last, as in --last 30s")
	case f.MaxDumps < 0:
		return fmt.Errorf("--max-dumps: %d is below zero", f.MaxDumps)
	}
	if f.Layers, err = recorder.ParseLayers(strings.Join(f.layers, ",")); err != nil {
		return fmt.Errorf("--trace: %w", err)
	}
	if err := f.checkCounters(cmd.Flags().Changed("counters")); err != nil {
		return err
	}
	if f.Compression, err = perfetto.ParseCompression(f.compress); err != nil {
		return fmt.Errorf("--compress: %w", err)
	}
	if cmd.Flags().Changed("ranks") {
		if f.Ranks, err = rank.ParseSet(f.ranks); err != nil {
			return fmt.Errorf("--ranks: %w", err)
		}
	}
	if err := control.CheckName(f.Name); err != nil && cmd.Flags().Changed("name") {
		return fmt.Errorf("--name: %w", err)
	}
	for _, condition := range f.dumpWhen {
		trigger, err := flight.ParseTrigger(condition)
		if err != nil {
			return fmt.Errorf("--dump-when: %w", err)
		}
		f.DumpWhen = append(f.DumpWhen, trigger)
	}
	return nil
}

func (f *recordFlags) record(stderr io.Writer) error {
	f.Messages = stderr
	result, err := recorder.Record(f.Options)
	if cannotRun := (*launch.Error)(nil); errors.As(err, &cannotRun) {
		return exitError{cannotRun.Status, err}
	} else if err != nil {
		return exitError{statusRecordFailed, err}
	}
	failure := result.WriteError
	if result.Summary != nil {
		// One write, so that the lines of several ranks do not mix.
		var text strings.Builder
		_ = report.Closing(&text, result.Summary)
		describeFiles(&text, result.Files)
		_, _ = io.WriteString(stderr, text.String()) // the status matters more than a closed stderr
		if failure == nil && f.strict && !result.Summary.Complete {
			failure = errors.New("the trace is incomplete, which --strict makes a failure")
		}
	}
	if failure != nil && result.Exit.Status == 0 {
		return exitError{statusRecordFailed, failure}
	}
	return exitError{result.Exit.Status, failure}
}

func describeFiles(w io.Writer, files []recorder.File) {
	for i, file := range files {
		fmt.Fprintf(w, "  wrote %s (%s)", report.Printable(file.Path), humanize.Bytes(uint64(file.Bytes)))
		if file.Restored {
			fmt.Fprint(w, ", again: it was deleted or replaced during the run")
		}
		if i == len(files)-1 {
			fmt.Fprint(w, ". Next: gotrace open, gotrace explain")
		}
		fmt.Fprintln(w)
	}
}
