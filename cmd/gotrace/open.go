package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"gotrace/internal/cut"
	"gotrace/internal/merge"
	"gotrace/internal/report"
	"gotrace/internal/runs"
	"gotrace/internal/tracefile"
	"gotrace/internal/viewer"
	"gotrace/record"
)

func init() { commands = append(commands, newOpen) }

type openFlags struct {
	rewriteFlags
	at        time.Duration
	ui        string
	port      int
	maxEvents int64
	noBrowser bool
}

func newOpen() *cobra.Command {
	var f openFlags
	cmd := &cobra.Command{
		Use:        "open [TRACE]",
		SuggestFor: []string{"show", "view"},
		Short:      "Show a trace in the Perfetto UI",
		Long: `Open shows a trace, by default the newest in this folder, in ui.perfetto.dev.
The UI runs in your browser and fetches the trace from 127.0.0.1, so nothing is
uploaded. Other tools' traces and folders of ranks are converted on the way.
The trace is served until you press Ctrl-C.`,
		Example: `  gotrace open
  gotrace open run/ --at 1.204s
  gotrace open night.pftrace --slowest step --around 2`,
		RunE: f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&f.at, "at", 0, "start zoomed in on `TIME`, such as 1.2s, from the trace's start")
	flags.StringVar(&f.ui, "ui", viewer.DefaultUI, "use the Perfetto UI at `URL`")
	flags.IntVar(&f.port, "port", viewer.DirectPort, "serve on `PORT`, or on any if that is taken")
	// Perfetto's engine has 4 GB in a browser, and a slice takes about 750 bytes.
	flags.Int64Var(&f.maxEvents, "max-events", 5_000_000, "offer to cut a trace of more than `N` events; 0 never does")
	flags.BoolVar(&f.noBrowser, "no-browser", false, "only print the address")
	return cmd
}

func (f *openFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	_, err := viewer.Origin(f.ui)
	if f.port < 0 || f.port > 65535 {
		err = fmt.Errorf("--port %d is not between 0 and 65535", f.port)
	}
	if err != nil {
		return usageError(cmd, err)
	}
	path, err := tracePath(cmd, args)
	if err != nil {
		return err
	}
	converted := filepath.Join(os.TempDir(), "gotrace-"+rand.Text()+".pftrace")
	defer os.Remove(converted)
	opts, err := f.prepare(cmd, path, converted)
	if err != nil {
		return err
	}
	stopped, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	server, err := viewer.Start(opts)
	if err != nil {
		return err
	}
	defer server.Close()
	f.announce(cmd.OutOrStdout(), server, path)
	<-stopped.Done()
	return nil
}

// prepare decides what to serve: the file itself if the UI can take it as it is,
// and otherwise what it writes to the path converted.
func (f *openFlags) prepare(cmd *cobra.Command, path, converted string) (opts viewer.Options, err error) {
	progress := report.StartProgress(cmd.ErrOrStderr(), "reading")
	defer progress.Stop()
	run, err := runs.One(path)
	if err != nil {
		return opts, err
	}
	timeline, err := merge.New(run, progress.Count)
	if err != nil {
		return opts, err
	}
	survey, err := cut.NewSurvey(timeline, f.slowest)
	if err != nil {
		return opts, err
	}
	files, length := timeline.Files(), survey.Span.End.Sub(survey.Span.Start)
	opts = viewer.Options{Path: files[0], Title: filepath.Base(path), UI: f.ui, Port: f.port, Expand: len(survey.Run.Processes) <= 2}
	// fits is how long a stretch has half the events allowed, were they even.
	fits := roundDown(time.Duration(float64(length) * float64(f.maxEvents) / 2 / float64(max(survey.Events, 1))))
	tooLarge := f.maxEvents > 0 && survey.Events > f.maxEvents
	if cmd.Flags().Changed("at") {
		if f.at < 0 || f.at > length {
			return opts, fmt.Errorf("--at %v is outside the trace, which lasts %v", f.at, length)
		}
		at, margin := survey.Span.Start+record.Time(f.at), record.Time(min(50*time.Millisecond, length/20)+1)
		opts.View = within(record.Window{Start: at - margin, End: at + margin}, survey.Shown)
		if tooLarge && !f.cuts() {
			f.from, f.to = max(f.at-fits/2, 0), f.at+fits/2+1
		}
	}
	if tooLarge && !f.cuts() {
		return opts, offerCut(path, survey.Events, survey.Ranges(1), 0, fits)
	}
	// The UI shows more of an unknown tool's Perfetto trace than gotrace reads.
	native := survey.Run.Recorder != "rocprofv3" && len(files) == 1 && strings.HasSuffix(files[0], string(tracefile.Perfetto))
	if native && !f.cuts() && !cmd.Flags().Changed("compress") {
		return opts, nil
	}
	result, err := f.rewrite(timeline, survey, converted)
	if err != nil {
		return opts, err
	}
	if f.maxEvents > 0 && result.Events > f.maxEvents {
		share := float64(f.maxEvents) / 2 / float64(result.Events)
		return opts, offerCut(path, result.Events, nil, result.From, roundDown(time.Duration(float64(result.To-result.From)*share)))
	}
	if progress.Stop(); f.cuts() {
		fmt.Fprintf(cmd.OutOrStdout(), "Showing %v to %v of %v: %s of %s events.\n", result.From, result.To, length, humanize.Comma(result.Events), humanize.Comma(survey.Events))
	}
	opts.Path, opts.View = converted, within(opts.View, result.tally.Shown)
	return opts, nil
}

// within returns the part of a view that is in a trace, since the UI ignores a
// view that reaches beyond.
func within(view, trace record.Window) record.Window {
	if view = (record.Window{Start: max(view.Start, trace.Start), End: min(view.End, trace.End)}); view.Start < view.End {
		return view
	}
	return record.Window{}
}

// roundDown keeps the first digit of d.
func roundDown(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for unit <= d/10 {
		unit *= 10
	}
	return max(d.Truncate(unit), 1)
}

var plainWord = regexp.MustCompile(`^[\w./][\w./:@=+-]*$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(report.Printable(text), "'", `'\''`) + "'"
}

func offerCut(path string, events int64, ranges []string, from, length time.Duration) error {
	command := "\n  gotrace open " + shellWord(path)
	offers := fmt.Sprintf("%s --from %v --to %v", command, from, from+length)
	for _, name := range ranges {
		offers += command + " --slowest " + shellWord(name)
	}
	return fmt.Errorf("%s: %s events will not fit in a browser; open a part, or try anyway with --max-events 0:%s",
		report.Printable(path), humanize.Comma(events), offers)
}

// announce prints the address, and opens it where there is a browser.
func (f *openFlags) announce(w io.Writer, server *viewer.Server, path string) {
	address, direct := server.PageURL(), server.Port() == viewer.DirectPort
	if direct {
		address = server.DirectURL()
	}
	if f.port != 0 && server.Port() != f.port {
		fmt.Fprintf(w, "Port %d is taken, so this uses %d.\n", f.port, server.Port())
	}
	fmt.Fprintf(w, "Serving %s to this machine only, until Ctrl-C. Open:\n  %s\n", report.Printable(path), address)
	if direct {
		fmt.Fprintf(w, "If the browser will not let Perfetto fetch it:\n  %s\n", server.PageURL())
	}
	remote := cmp.Or(os.Getenv("SSH_CONNECTION"), os.Getenv("SSH_TTY")) != ""
	if remote {
		host, _ := os.Hostname()
		fmt.Fprintf(w, "Over SSH, first run this on the machine with the browser:\n  ssh -N -L %d:127.0.0.1:%[1]d %s\n", server.Port(), shellWord(cmp.Or(host, "HOST")))
	}
	if f.noBrowser || remote && os.Getenv("BROWSER") == "" {
		return
	}
	if err := viewer.Browse(address); err != nil {
		fmt.Fprintf(w, "No browser was started: %v.\n", err)
	}
}
