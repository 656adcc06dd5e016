// Package chrome writes traces as Chrome JSON, in the shape of PyTorch's
// Kineto, so that Perfetto, chrome://tracing, Holistic Trace Analysis and
// TraceLens read them. Extra keys let gotrace read the same events back;
// docs/trace-format.md lists them.
package chrome

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"gotrace/internal/chromekeys"
	"gotrace/internal/layout"
	"gotrace/internal/version"
	"gotrace/record"
)

// Options configure a Writer. There are none yet.
type Options struct{}

const (
	bufferSize = 64 << 10
	// Viewers parse times as float64 microseconds, which hold nanoseconds only
	// so far. maxTime is 52 days; lead, about a day, is how much earlier than
	// the first event a later one may start.
	maxTime = 1 << 52
	lead    = 100_000e9
)

var errFinished = errors.New("the trace is already finished")

// A Writer encodes events, in any order, as Chrome JSON. It is not safe for
// concurrent use. After an error from the underlying writer, every method
// returns it.
type Writer struct {
	w   io.Writer
	buf []byte
	err error

	begun, listed bool        // whether the header, and an event, have been written
	base          record.Time // what timestamps are relative to
	run           string      // as last stored

	rows    map[*record.Track]*row
	byValue map[layout.TrackKey]*row
	groups  map[groupKey]int64 // their pids
	pids    map[int64]bool
	tids    map[[2]int64]bool
	spareID int64
	nested  int // rows that can be forgotten
	rank    int // of the first process
	mixed   bool
}

var _ record.Writer = (*Writer)(nil)

// NewWriter returns a Writer that writes to w, which needs no buffering.
func NewWriter(w io.Writer, _ Options) *Writer {
	return &Writer{
		w: w, rows: map[*record.Track]*row{}, byValue: map[layout.TrackKey]*row{},
		groups: map[groupKey]int64{}, pids: map[int64]bool{}, tids: map[[2]int64]bool{},
	}
}

// Write adds an event to the trace.
func (w *Writer) Write(e *record.Event) error {
	if w.err != nil || e.Kind > record.Counter {
		return w.err
	}
	if e.Track == nil || e.Track.Process == nil {
		return fmt.Errorf("event %q has no track, or its track has no process", e.Name)
	}
	w.begin(e.Start)
	w.event(w.row(e.Track), e)
	if len(w.buf) >= bufferSize {
		return w.flush()
	}
	return nil
}

// Checkpoint writes out all events so far, and run unless it is nil. The JSON
// is left unclosed, which Perfetto and gotrace accept.
func (w *Writer) Checkpoint(run *record.Run) error {
	// Before the first event, only the run can say where time begins.
	if run != nil && (w.begun || run.Start != 0) {
		w.begin(run.Start)
		w.storeRun(run)
	}
	return w.flush()
}

// Finish stores run, unless it is nil, and closes the JSON.
func (w *Writer) Finish(run *record.Run) error {
	w.begin(0)
	if run == nil {
		run = &record.Run{}
	} else {
		w.storeRun(run)
	}
	devices := []any{}
	for i, d := range run.Devices {
		if !slices.ContainsFunc(run.Devices[:i], func(o record.Device) bool { return o.Index == d.Index }) {
			devices = append(devices, map[string]any{"id": d.Index, "name": d.Model, "totalGlobalMem": d.MemoryBytes, "numSms": d.ComputeUnits})
		}
	}
	w.buf = append(append(w.buf, "\n],\n\"deviceProperties\": "...), w.marshal(devices)...)
	if !w.mixed { // Holistic Trace Analysis needs the space after "rank":
		w.buf = fmt.Appendf(w.buf, ",\n\"distributedInfo\": {\"rank\": %d, \"world_size\": %d}", max(w.rank, 0), max(run.WorldSize, w.rank+1, 1))
	}
	w.buf = append(w.buf, "}\n"...)
	if err := w.flush(); err != nil {
		return err
	}
	w.err = errFinished
	return nil
}

func (w *Writer) begin(first record.Time) {
	if w.begun {
		return
	}
	if w.begun = true; first > lead {
		w.base = (first - lead) / 1e9 * 1e9
	}
	w.buf = fmt.Appendf(w.buf, `{"gotrace": {"version": %d, "writer": %s}, "schemaVersion": 1, "displayTimeUnit": "ns", "baseTimeNanoseconds": %d,`+"\n"+`"traceEvents": [`,
		chromekeys.Version, w.marshal(version.Version), w.base)
}

// open starts the next element of the list of events.
func (w *Writer) open() []byte {
	if w.listed {
		w.buf = append(w.buf, ',')
	}
	w.listed = true
	return append(w.buf, "\n{"...)
}

func (w *Writer) metadata(name string, pid, tid int64, args any) {
	w.buf = fmt.Appendf(w.open(), `"ph":"M","name":"%s","pid":%d,"tid":%d,"args":%s}`, name, pid, tid, w.marshal(args))
}

func (w *Writer) storeRun(run *record.Run) {
	if text := w.marshal(run); string(text) != w.run {
		w.run = string(text)
		w.metadata(chromekeys.RunEvent, 0, 0, text)
	}
}

func (w *Writer) marshal(v any) json.RawMessage {
	text, err := json.Marshal(v)
	if w.err == nil {
		w.err = err
	}
	return bytes.ReplaceAll(text, []byte{0x7f}, []byte(`\u007f`)) // Perfetto refuses it unescaped
}

func (w *Writer) flush() error {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.w.Write(w.buf)
	}
	w.buf = w.buf[:0]
	return w.err
}
