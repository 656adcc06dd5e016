// Package parquet writes a trace as a Parquet table with a row for each event,
// for engines such as DuckDB and Spark. docs/trace-format.md has the schema.
package parquet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"gotrace/internal/jsontext"
	"gotrace/internal/layout"
	"gotrace/record"
)

// Options configure a Writer. There are none yet.
type Options struct{}

// row is the schema. A nil pointer is null.
type row struct {
	Kind        string   `parquet:"kind,dict"`
	Category    string   `parquet:"category,dict"`
	Name        string   `parquet:"name,dict"`
	Start       int64    `parquet:"start_ns,delta"`
	End         int64    `parquet:"end_ns,delta"`
	Duration    *int64   `parquet:"duration_ns"`
	Rank        *int64   `parquet:"rank"`
	Host        *string  `parquet:"host"`
	PID         int64    `parquet:"pid,dict"`
	Thread      *int64   `parquet:"tid"`
	Device      *int64   `parquet:"device"`
	Stream      *int64   `parquet:"stream"`
	Correlation *int64   `parquet:"correlation"`
	Unfinished  bool     `parquet:"unfinished"`
	Failed      bool     `parquet:"failed"`
	Clipped     bool     `parquet:"clipped"`
	RawStart    *int64   `parquet:"raw_start_ns"`
	RawEnd      *int64   `parquet:"raw_end_ns"`
	Value       *float64 `parquet:"value"`
	Args        string   `parquet:"args"`
}

const (
	batchRows = 1024
	// A row group is held in memory until it is whole.
	groupBytes = 128 << 20
	rowBytes   = 128
)

var (
	kinds       = [...]string{record.Span: "span", record.Instant: "instant", record.Counter: "counter"}
	errFinished = errors.New("the table is already finished")
)

// A Writer writes a row for each event. It is not safe for concurrent use.
type Writer struct {
	table   *parquet.GenericWriter[row]
	rows    []row
	numbers []int64 // what the rows' optional numbers point to
	grouped int     // roughly the bytes in the row group
	host    *string // the latest
	args    []byte
	err     error
}

var _ record.Writer = (*Writer)(nil)

// NewWriter returns a Writer that writes to w, which needs no buffering.
func NewWriter(w io.Writer, _ Options) *Writer {
	return &Writer{table: parquet.NewGenericWriter[row](w, parquet.Compression(&zstd.Codec{Level: zstd.SpeedFastest}))}
}

// Write adds e's row.
func (w *Writer) Write(e *record.Event) error {
	if w.err != nil || e.Kind > record.Counter {
		return w.err
	}
	t := e.Track
	if t == nil || t.Process == nil {
		return fmt.Errorf("event %q has no track, or its track has no process", e.Name)
	}
	start, end := e.Raw()
	repaired := e.Flags&record.Repaired != 0
	r := row{
		Kind: kinds[e.Kind], Category: e.Category.String(), Name: layout.Shown(e.Name), Start: int64(e.Start), End: int64(e.End),
		Duration: w.optional(int64(end-start), e.Kind == record.Span && e.Flags&(record.Unfinished|record.Suspect) == 0 && end >= start),
		Rank:     w.optional(int64(t.Process.Rank), t.Process.Rank != record.NoRank), PID: int64(t.Process.PID),
		Thread: w.optional(t.ID, t.Kind == record.ThreadTrack || t.Kind == record.CPUTrack), Correlation: w.optional(int64(e.Correlation), e.Correlation != 0),
		Unfinished: e.Flags&record.Unfinished != 0, Failed: e.Flags&record.Failed != 0, Clipped: e.Flags&record.Clipped != 0,
		RawStart: w.optional(int64(start), repaired), RawEnd: w.optional(int64(end), repaired), Args: w.object(e.Args),
	}
	if host := layout.Shown(t.Process.Host); host != "" {
		if w.host == nil || *w.host != host {
			w.host = new(host)
		}
		r.Host = w.host
	}
	if t.Device != nil {
		r.Device, r.Stream = w.optional(int64(t.Device.Index), true), w.optional(t.ID, t.Kind == record.StreamTrack || t.Kind == record.RangeTrack)
	}
	if e.Kind == record.Counter {
		if r.Value = new(e.Value); r.Name == "" {
			r.Name = layout.TrackName(t)
		}
	}
	w.rows = append(w.rows, r)
	if w.grouped += rowBytes + len(r.Name) + len(r.Args); w.grouped >= groupBytes {
		w.grouped = 0
		if w.flush() == nil {
			w.err = w.table.Flush()
		}
	} else if len(w.rows) == batchRows {
		return w.flush()
	}
	return w.err
}

func (w *Writer) optional(n int64, present bool) *int64 {
	if !present {
		return nil
	}
	w.numbers = append(w.numbers, n)
	return &w.numbers[len(w.numbers)-1]
}

// object returns arguments as a JSON object.
func (w *Writer) object(args []record.Arg) string {
	b := append(w.args[:0], '{')
	for i, a := range args {
		if jsontext.Repeated(args, i) {
			continue
		}
		if i > 0 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendString(b, a.Name)
		b, _ = jsontext.AppendValue(append(b, ':'), a.Value)
	}
	w.args = append(b, '}')
	return string(w.args)
}

func (w *Writer) flush() error {
	if w.err == nil && len(w.rows) > 0 {
		_, w.err = w.table.Write(w.rows)
	}
	w.rows, w.numbers = w.rows[:0], w.numbers[:0]
	return w.err
}

// Checkpoint only reports an earlier error: no Parquet file can be read before
// it is finished.
func (w *Writer) Checkpoint(*record.Run) error { return w.err }

// Finish ends the table, and stores run, unless it is nil, as JSON under the
// key "gotrace.run" of the file's metadata.
func (w *Writer) Finish(run *record.Run) error {
	if err := w.flush(); err != nil {
		return err
	}
	w.err = errFinished
	if run != nil {
		text, err := json.Marshal(run)
		if err != nil {
			return err
		}
		w.table.SetKeyValueMetadata("gotrace.run", string(text))
	}
	return w.table.Close()
}
