package rocprofv3

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/importer/internal/csvtable"
	"gotrace/record"
)

// Tables reads the CSV files of one run.
type Tables struct {
	c *converter
	// "rocpd convert" may put several processes in a table, each with a Guid.
	pids map[string]int64
}

// NewTables returns a reader that passes events to sink.
func NewTables(sink record.Sink) *Tables { return &Tables{newConverter(sink), map[string]int64{}} }

// Order ranks a run's files by name. Those read first tell the devices, the
// process and the dispatches that have counters.
func Order(path string) int {
	first := []string{"agent_info", "_api_trace", "counter_collection", ""}
	name := strings.ToLower(filepath.Base(path))
	return slices.IndexFunc(first, func(part string) bool { return strings.Contains(name, part) })
}

// Finish returns the run, given how reading ended.
func (r *Tables) Finish(err error) (*record.Run, error) { return r.c.Finish(err) }

// Read reads one table, and tells which it is by its columns.
func (r *Tables) Read(t *csvtable.Table) error {
	c := r.c
	if t.HasColumn("logical_node_id") {
		return t.Each(func() error {
			c.agent(t, strings.EqualFold(t.Text("agent_type"), "GPU"))
			return nil
		})
	}
	if !t.HasColumn("start_timestamp") || !t.HasColumn("end_timestamp") {
		return errors.New("the table has no Start_Timestamp and End_Timestamp columns; record with rocprofv3 --kernel-trace")
	}
	switch {
	case t.HasColumn("counter_value"):
		return r.counters(t)
	case t.HasColumn("kernel_name"):
		return r.each(t, "kernel_name", func() error { return c.emitKernel(t) })
	case t.HasColumn("function"):
		return r.each(t, "function", func() error { c.call(t); return c.Emit() })
	case t.HasColumn("direction"):
		return r.each(t, "direction", func() error { return c.emitCopy(t) })
	case t.HasColumn("alloc_flags"): // scratch, which is the runtime's own
		return nil
	case t.HasColumn("allocation_size"):
		return r.each(t, "operation", func() error { return c.emitAllocation(t) })
	}
	return errors.New("the table has no Kernel_Name, Function, Direction or Allocation_Size column; give the file as rocprofv3 wrote it")
}

// each checks every row's name and times, and finds its process, before calling f.
func (r *Tables) each(t *csvtable.Table, name string, f func() error) error {
	return t.Each(func() error {
		if err := t.CheckSpan(name, "start_timestamp", "end_timestamp"); err != nil {
			return err
		}
		guid := t.Text("guid")
		pid, known := r.pids[guid]
		if t.Has("process_id") {
			pid = t.Int("process_id")
		} else if !known {
			pid = t.Int("thread_id") // the first to launch is usually the main thread
		}
		if !known {
			r.pids[strings.Clone(guid)] = pid
		}
		if err := tooMany(len(r.pids), "processes"); err != nil {
			return err
		}
		rank := record.NoRank
		if t.Has("rank") { // in gotrace's own tables
			rank = int(t.Int("rank"))
		}
		r.c.setProcess(pid, rank)
		return f()
	})
}

// counters reads a table with a row for each counter of each dispatch.
func (r *Tables) counters(t *csvtable.Table) error {
	c, dispatch, pending := r.c, int64(0), false
	err := r.each(t, "kernel_name", func() error {
		if id := t.Int("dispatch_id"); !pending || id != dispatch || c.Event.Track.Process != c.process {
			if pending {
				if err := c.Emit(); err != nil {
					return err
				}
			}
			dispatch, pending = id, true
			if err := c.countedKernel(t); err != nil {
				return err
			}
		}
		value, ok := t.Float("counter_value")
		if !ok {
			return fmt.Errorf("line %d: Counter_Value is %.40q, which is not a number; correct it", t.Line(), t.Text("counter_value"))
		}
		if !t.Has("counter_name") {
			return fmt.Errorf("line %d lacks Counter_Name; give the file as rocprofv3 wrote it", t.Line())
		}
		c.counter(t.Text("counter_name"), value)
		return nil
	})
	if pending && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
		return errors.Join(c.Emit(), err)
	}
	return err
}
