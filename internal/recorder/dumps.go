//go:build linux && amd64

package recorder

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gotrace/importer/pftrace"
	"gotrace/internal/clock"
	"gotrace/internal/eventcodec"
	"gotrace/internal/flight"
	"gotrace/internal/report"
	"gotrace/internal/tracefile"
	"gotrace/record"
)

// watch arranges a dump if the event meets a trigger. The dump waits a little,
// to hold what came after too.
func (r *recorder) watch(e *record.Event, verb string) {
	const longestAfter = 2 * time.Second
	if r.dumpWhy != "" || r.dumps >= r.options.MaxDumps {
		return
	}
	for _, trigger := range r.options.DumpWhen {
		if trigger.Matches(e) {
			r.dumpWhy = fmt.Sprintf("%s %s %v", report.Printable(e.Name), verb, e.Duration().Round(time.Microsecond))
			r.dumpDue.Reset(min(r.options.Last/10, longestAfter))
		}
	}
}

// watchForHangs applies the triggers to what has been open for half the flight
// recorder's time, before the events that led to it are gone.
func (r *recorder) watchForHangs(now record.Time) {
	if len(r.options.DumpWhen) == 0 || r.dumpWhy != "" || r.dumps >= r.options.MaxDumps {
		return
	}
	r.writeUnfinished(record.SinkFunc(func(e *record.Event) error {
		if e.Start > r.lastHang && e.Duration() > r.options.Last/2 {
			r.watch(e, "has not ended after")
		}
		return nil
	}), now)
	if r.dumpWhy != "" {
		r.lastHang = now
	}
}

func (r *recorder) dumpForTrigger() {
	why := time.Now().Format(time.TimeOnly) + " " + r.dumpWhy
	r.dumps++
	last := r.dumps == r.options.MaxDumps
	r.dump("", func(file File, err error) {
		switch {
		case err != nil:
			r.say("%s, but %v", why, err)
		case last:
			r.say("%s; wrote %s, the last that --max-dumps allows", why, file.Path)
		default:
			r.say("%s; wrote %s", why, file.Path)
		}
	})
	r.dumpWhy = ""
}

func (r *recorder) snapshot(now record.Time) *flight.Snapshot {
	return r.flight.Snapshot(r.base.Start, now, func(sink record.Sink) { r.writeUnfinished(sink, now) })
}

// cutTo narrows a run's description to what a snapshot holds.
func cutTo(run *record.Run, s *flight.Snapshot) *record.Run {
	if s.Start == run.Start {
		return run
	}
	if run.Windows == nil {
		run.Windows = []record.Window{s.Window}
	}
	run.Windows = slices.DeleteFunc(run.Windows, func(w record.Window) bool { return w.End < s.Start })
	if len(run.Windows) > 0 {
		run.Windows[0].Start = max(run.Windows[0].Start, s.Start)
	}
	if s.Shortened {
		run.Notes = append(run.Notes, fmt.Sprintf("only the last %v fitted in memory; raise --max-memory to keep more",
			s.End.Sub(s.Start).Round(time.Millisecond)))
	}
	// The counts are of the whole run. Only a shortfall says anything about this part.
	run.Launches, run.Launched = run.Launches-run.Launched, 0
	run.OverheadNS = int64(float64(run.OverheadNS) * float64(s.End-s.Start) / float64(max(run.End-run.Start, 1)))
	run.Start = s.Start
	return run
}

// dump writes what has been recorded so far to a file of its own, while the
// recording goes on, and then calls done from another goroutine.
func (r *recorder) dump(path string, done func(File, error)) {
	for _, t := range r.traced {
		t.Tidy()
	}
	now := clock.Now()
	run := r.describer(now)(everyRank)
	var replay func(record.Sink) error
	var err error
	if r.flight != nil {
		snapshot := r.snapshot(now)
		run, replay = cutTo(run, snapshot), snapshot.Replay
	} else {
		replay, err = r.replayOfFiles(now)
	}
	var o *output
	if err == nil {
		o, err = r.createDump(path)
	}
	if err != nil {
		done(File{}, err)
		return
	}
	r.dumping.Go(func() {
		if err := replay(o); err != nil {
			o.discard()
			done(File{}, err)
			return
		}
		done(o.finish(run))
	})
}

// createDump starts the file at path, or a new one in that folder, or with no
// path a new one beside the recording's own.
func (r *recorder) createDump(path string) (*output, error) {
	stem, format := splitName(r.destination.main.path)
	switch {
	case path == "":
		return createNumbered(stem+"-dump", format, r.options.Compression)
	case isFolder(path):
		if err := os.MkdirAll(path, 0o777); err != nil {
			return nil, cannotWrite(path, err)
		}
		return createNumbered(filepath.Join(path, filepath.Base(stem)+"-dump"), format, r.options.Compression)
	}
	path = ofRank(path, r.place)
	for o := range r.destination.outputs {
		if o.isAt(path) {
			return nil, fmt.Errorf("%s is the file being recorded to; give the dump another name", path)
		}
	}
	return createAt(path, r.options.Compression)
}

// replayOfFiles returns a function that writes the events that are in the
// recording's files now, and then what is unfinished.
func (r *recorder) replayOfFiles(now record.Time) (func(record.Sink) error, error) {
	if _, format := splitName(r.destination.main.path); format != tracefile.Perfetto {
		return nil, errors.New("a recording to Chrome JSON cannot be dumped; record to a .pftrace, or with --last")
	}
	if err := r.destination.checkpoint(nil); err != nil {
		return nil, err
	}
	var parts []io.Reader
	for o := range r.destination.outputs {
		if !o.regular {
			return nil, fmt.Errorf("%s cannot be read back to be dumped; record to a file, or with --last", o.path)
		} else if o.err != nil {
			return nil, cannotWrite(o.path, o.err)
		}
		parts = append(parts, io.NewSectionReader(o.file, 0, o.file.written))
	}
	var unfinished eventcodec.Encoder
	r.writeUnfinished(&unfinished, now)
	block := unfinished.Block()
	return func(sink record.Sink) error {
		for _, part := range parts {
			if _, err := pftrace.Read(part, sink); err != nil {
				return err
			}
		}
		return new(eventcodec.Decoder).Decode(block, sink)
	}, nil
}
