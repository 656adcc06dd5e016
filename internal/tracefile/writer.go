// Package tracefile chooses a trace's format by its file's name, and replaces
// files safely.
package tracefile

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"

	"gotrace/export/chrome"
	"gotrace/export/csv"
	"gotrace/export/parquet"
	"gotrace/export/perfetto"
	"gotrace/record"
)

// A Format is a kind of file that gotrace writes, named by its extension.
type Format string

// The formats.
const (
	Perfetto Format = ".pftrace"
	Chrome   Format = ".json"
	ChromeGz Format = ".json.gz"
	CSV      Format = ".csv"
	Parquet  Format = ".parquet"
)

var formats = []Format{Perfetto, Chrome, ChromeGz, CSV, Parquet}

// FormatOf returns the format that a file's name asks for.
func FormatOf(name string) (Format, error) {
	var known []string
	for _, f := range formats {
		if strings.HasSuffix(strings.ToLower(name), string(f)) {
			return f, nil
		}
		known = append(known, string(f))
	}
	return "", fmt.Errorf("cannot tell which format to write from the name %q; end it with one of %s", name, strings.Join(known, ", "))
}

// IsTimeline reports whether viewers, and gotrace without loss, read the
// format. The others are tables.
func (f Format) IsTimeline() bool { return f == Perfetto || f == Chrome || f == ChromeGz }

// NewWriter returns a writer of the format that name asks for. Only Perfetto
// traces heed c.
func NewWriter(w io.Writer, name string, c perfetto.Compression) (record.Writer, error) {
	format, err := FormatOf(name)
	switch format {
	case Perfetto:
		return perfetto.NewWriter(w, perfetto.Options{Compression: c}), nil
	case Chrome:
		return chrome.NewWriter(w, chrome.Options{}), nil
	case ChromeGz:
		z, err := gzip.NewWriterLevel(w, 3)
		return gzipped{chrome.NewWriter(z, chrome.Options{}), z}, err
	case CSV:
		return csv.NewWriter(w, csv.Options{Table: TableOf(name)}), nil
	case Parquet:
		return parquet.NewWriter(w, parquet.Options{}), nil
	}
	return nil, err
}

// TableOf returns the table that a CSV file's name asks for: the one that
// rocprofv3 gives the same ending, and otherwise the kernels.
func TableOf(name string) csv.Table {
	for ending, table := range map[string]csv.Table{
		"memory_copy_trace.csv": csv.Copies, "hip_api_trace.csv": csv.HIPCalls, "hsa_api_trace.csv": csv.HSACalls,
		"rccl_api_trace.csv": csv.RCCLCalls, "marker_api_trace.csv": csv.MarkerCalls,
		"counter_collection.csv": csv.Counters, "kernel_stats.csv": csv.KernelStats,
	} {
		if strings.HasSuffix(strings.ToLower(name), ending) {
			return table
		}
	}
	return csv.Kernels
}

type gzipped struct {
	record.Writer
	z *gzip.Writer
}

func (g gzipped) Checkpoint(run *record.Run) error {
	return cmp.Or(g.Writer.Checkpoint(run), g.z.Flush())
}
func (g gzipped) Finish(run *record.Run) error { return cmp.Or(g.Writer.Finish(run), g.z.Close()) }
