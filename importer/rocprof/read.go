package rocprof

import (
	"errors"
	"slices"
	"strings"

	"gotrace/importer/internal/build"
	"gotrace/importer/internal/csvtable"
	"gotrace/importer/internal/sqlitedb"
	"gotrace/record"
)

var tables = []string{Markers, HIPCalls, HSACalls, Kernels, Operations, Copies}

var errNoTimes = errors.New("the kernels have no times; run rocprof with --timestamp on")

// IsDatabase reports whether db is rocprof's.
func IsDatabase(db *sqlitedb.DB) bool { return slices.ContainsFunc(tables, db.Has) }

// ReadDatabase passes the events of rocprof's results.db to sink.
func ReadDatabase(db *sqlitedb.DB, sink record.Sink) (*record.Run, error) {
	b := build.New(Recorder, sink)
	for _, table := range tables {
		if !db.Has(table) {
			continue
		}
		err := db.Each("SELECT * FROM "+table, func(row *sqlitedb.Row) error {
			if !row.Has("beginns") {
				return errNoTimes
			}
			Convert(b, table, row)
			return b.Emit()
		})
		if err != nil {
			return nil, err
		}
	}
	return b.Finish(db.Ended(nil))
}

// IsTable reports whether t is rocprof's.
func IsTable(t *csvtable.Table) bool { return t.HasColumn("kernelname") }

// ownColumns are those of results.csv that are not hardware counters.
var ownColumns = strings.Fields(`index kernelname gpu-id queue-id queue-index pid tid grd wgr lds scr vgpr arch_vgpr
	accum_vgpr sgpr wave_size fbar sig obj dispatchns beginns endns completens durationns`)

// ReadTable passes the kernels of rocprof's results.csv to sink.
func ReadTable(t *csvtable.Table, sink record.Sink) (*record.Run, error) {
	if !t.HasColumn("beginns") {
		return nil, errNoTimes
	}
	var columns, counters []string
	for _, name := range t.Columns {
		if key := csvtable.Key(name); key != "" && !slices.Contains(ownColumns, key) {
			columns, counters = append(columns, key), append(counters, record.ArgCounterPrefix+name)
		}
	}
	b := build.New(Recorder, sink)
	return b.Finish(t.Each(func() error {
		if err := t.CheckSpan("kernelname", "beginns", "endns"); err != nil {
			return err
		}
		Convert(b, Kernels, t)
		for i, column := range columns {
			if v, ok := t.Float(column); ok {
				b.Arg(counters[i], record.Float(v))
			}
		}
		return b.Emit()
	}))
}
