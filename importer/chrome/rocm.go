package chrome

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/build"
	"gotrace/importer/rocprof"
	"gotrace/importer/rpd"
)

// argsRow presents an event's arguments as a row of a table.
type argsRow struct{ r *reader }

func (a argsRow) get(column string) (found *fastjson.Value) {
	a.r.event.args.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		if len(key) == len(column) && strings.EqualFold(string(key), column) {
			found = v
		}
	})
	return found
}

func (a argsRow) Has(column string) bool    { return a.get(column) != nil }
func (a argsRow) Text(column string) string { return a.r.Intern(a.r.text(a.get(column))) }
func (a argsRow) Int(column string) int64 {
	n, _ := a.r.integer(a.get(column))
	return n
}

// rocprofEvent reads an event of rocprof, whose arguments are a row of its
// database, with the times in nanoseconds.
func (r *reader) rocprofEvent() bool {
	table := rocprof.TableOfSection(r.processNames[r.id(r.event.pid)], argsRow{r})
	if table == "" {
		return false
	}
	r.Run.Recorder = rocprof.Recorder
	rocprof.Convert(r.Builder, table, argsRow{r})
	return true
}

// rpdEvent reads an event of rpd's export. Its "desc" is the kind of a GPU
// operation, or the arguments of a call.
func (r *reader) rpdEvent(start, end int64) error {
	f := &r.event
	name, desc := r.Intern(f.name), r.Intern(r.text(f.args.Get("desc")))
	if pid := r.id(f.pid); r.processNames[pid] == "GPU"+strconv.FormatInt(pid, 10) {
		r.Run.Recorder = rpd.Recorder
		rpd.Operation(r.Builder, r.Stream(r.gpuOwner(), int(pid), r.id(f.tid)), desc, name, start, end)
		return r.emitGPU()
	}
	if build.CallCategory(name).IsCall() {
		r.Run.Recorder = rpd.Recorder
	}
	p, err := r.hostProcess()
	if err != nil {
		return err
	}
	if desc == rpd.UserMarker { // the export swaps these two
		name, desc = desc, name
	}
	rpd.Call(r.Builder, r.thread(p), name, desc, start, end)
	return r.Emit()
}

// rpdCounter keeps the clock samples. rpd computes its other counters from
// the events.
func (r *reader) rpdCounter(at int64) error {
	f := &r.event
	if !bytes.Equal(f.name, []byte("sclk")) {
		return nil
	}
	rpd.Monitor(r.Builder, r.gpuOwner(), int(r.id(f.pid)), "sclk", at, f.args.GetFloat64("sclk"))
	return r.emitGPU()
}
