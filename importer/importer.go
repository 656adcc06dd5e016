// Package importer reads GPU traces into the event model of package record.
//
// It reads gotrace's own Perfetto and Chrome files; Kineto (PyTorch) JSON;
// rocprofv3 JSON, CSV, pftrace and rocpd; rocprof JSON, CSV and SQLite; and
// rpd. The format is told by content, through gzip and zstd, and every reader
// streams.
//
// Events come in the file's order, with the times that their recorder
// measured. Other tools' calls and GPU work are joined by Correlation alone.
//
// This package is part of the promised Go API. Its subpackages are not.
package importer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"gotrace/importer/chrome"
	"gotrace/importer/internal/csvtable"
	"gotrace/importer/internal/sqlitedb"
	"gotrace/importer/pftrace"
	"gotrace/importer/rocprof"
	"gotrace/importer/rocprofv3"
	"gotrace/importer/rpd"
	"gotrace/record"
)

// ReadFile passes the events of a trace to sink and returns its description.
// The path is a file, or a folder that holds one trace, such as the CSV files
// of a rocprofv3 run.
//
// A file that ends early gives the events that are whole, and a Run with
// Truncated set. An error from sink ends the reading and is wrapped.
func ReadFile(path string, sink record.Sink) (*record.Run, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return Trace{path}.Read(sink)
	}
	traces, err := List(path)
	if err != nil {
		return nil, err
	}
	if len(traces) != 1 {
		return nil, fmt.Errorf("%s: the folder holds %d traces, not one; name a file", path, len(traces))
	}
	return traces[0].Read(sink)
}

// Read is ReadFile for a stream.
func Read(r io.Reader, sink record.Sink) (*record.Run, error) {
	in, err := openInput(r)
	if err != nil {
		return nil, err
	}
	defer in.close()
	return read(in, "", sink)
}

// A Trace is the paths of the files that one recording is stored in. Only
// rocprofv3's CSV takes more than one.
type Trace []string

// Read is ReadFile for the trace's files.
func (t Trace) Read(sink record.Sink) (run *record.Run, err error) {
	if len(t) != 1 {
		return readTables(t, sink)
	}
	err = withFile(t[0], func(in *input) (err error) {
		run, err = read(in, t[0], sink)
		return err
	})
	return run, err
}

// withFile calls f with a file's contents, and names the file in any error.
func withFile(path string, f func(*input) error) error {
	file, err := os.Open(path)
	if err != nil {
		return pathError(path, err)
	}
	defer file.Close()
	in, err := openInput(file)
	if err == nil {
		defer in.close()
		err = f(in)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s: %w; check the path", path, err)
}

// read picks the reader. The path is empty for a stream.
func read(in *input, path string, sink record.Sink) (*record.Run, error) {
	switch detect(in.head) {
	case chromeJSON, otherJSON:
		return chrome.Read(in, sink)
	case perfetto:
		return pftrace.Read(in, sink)
	case rocprofv3JSON:
		return rocprofv3.ReadJSON(in, sink)
	case sqlite:
		return readDatabase(in, path, sink)
	case csvTable:
		t, err := csvtable.Open(in)
		if err != nil {
			return nil, err
		}
		if rocprof.IsTable(t) {
			return rocprof.ReadTable(t, sink)
		}
		tables := rocprofv3.NewTables(sink)
		return tables.Finish(tables.Read(t))
	}
	return nil, whyUnknown(in.head)
}

// readDatabase reads SQLite, which needs a plain file.
func readDatabase(in *input, path string, sink record.Sink) (*record.Run, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !in.plain {
		temp, err := os.CreateTemp("", "gotrace-*.db")
		if err != nil {
			return nil, fmt.Errorf("cannot unpack the database: %w; set TMPDIR to a folder with room", err)
		}
		path = temp.Name()
		defer os.Remove(path)
		if _, err = io.Copy(temp, in); errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil // the database's own header will tell
		}
		if err := errors.Join(err, temp.Close()); err != nil {
			return nil, fmt.Errorf("cannot unpack the database: %w", err)
		}
	}
	db, err := sqlitedb.Open(path)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	switch {
	case rpd.IsDatabase(db):
		return rpd.ReadDatabase(db, sink)
	case rocprofv3.IsDatabase(db):
		return rocprofv3.ReadDatabase(db, sink)
	case rocprof.IsDatabase(db):
		return rocprof.ReadDatabase(db, sink)
	}
	return nil, errors.New("the database has none of the tables of rocpd, rpd or rocprof, so it is not a trace that gotrace knows")
}

// readTables reads the CSV files of one rocprofv3 run.
func readTables(paths Trace, sink record.Sink) (*record.Run, error) {
	paths = slices.Clone(paths)
	slices.SortStableFunc(paths, func(a, b string) int { return rocprofv3.Order(a) - rocprofv3.Order(b) })
	tables := rocprofv3.NewTables(sink)
	var cut error
	for _, path := range paths {
		err := withFile(path, func(in *input) error {
			t, err := csvtable.Open(in)
			if err != nil {
				return err
			}
			return tables.Read(t)
		})
		if errors.Is(err, io.ErrUnexpectedEOF) {
			cut = err
		} else if err != nil {
			return nil, err
		}
	}
	return tables.Finish(cut)
}
