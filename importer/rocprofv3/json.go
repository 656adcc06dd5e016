package rocprofv3

import (
	"io"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/jsonstream"
	"gotrace/record"
)

// A jsonReader reads one process's object after another. Each lists its
// names first, and its records refer to them by number.
type jsonReader struct {
	*converter
	json *jsonstream.Reader

	agents   map[int64]int64 // logical node by handle
	kinds    []kind
	symbols  map[int64]*symbol
	markers  map[int64]string // by correlation id
	counters map[int64]string
}

type kind struct {
	name       string
	operations []string
}

type symbol struct {
	name, mangled       string
	vgprs, agprs, sgprs int64
}

// ReadJSON passes the events of rocprofv3's results.json to sink.
func ReadJSON(src io.Reader, sink record.Sink) (*record.Run, error) {
	r := &jsonReader{converter: newConverter(sink), json: jsonstream.NewReader(src)}
	err := r.json.Members(func(key string) error {
		if key != "rocprofiler-sdk-tool" {
			return r.json.Skip()
		}
		return r.json.Items(func() error {
			r.process, r.kinds = nil, nil
			r.agents, r.symbols = map[int64]int64{}, map[int64]*symbol{}
			r.markers, r.counters = map[int64]string{}, map[int64]string{}
			return r.json.Members(r.section)
		})
	})
	if err == nil {
		err = r.json.End()
	}
	return r.Finish(err)
}

func (r *jsonReader) section(key string) error {
	switch key {
	case "metadata":
		v, err := r.json.Value()
		if err == nil {
			r.metadata(v)
		}
		return err
	case "agents":
		return r.json.Elements(func(v *fastjson.Value) error {
			const gpuType = 2
			r.agents[jsonstream.Int(v, "id", "handle")] = jsonstream.Int(v, "logical_node_id")
			r.agent(jsonRow{r, v, v}, jsonstream.Int(v, "type") == gpuType)
			return tooMany(len(r.agents), "agents")
		})
	case "counters":
		return r.json.Elements(func(v *fastjson.Value) error {
			r.counters[jsonstream.Int(v, "id", "handle")] = jsonstream.String(v, "name")
			return tooMany(len(r.counters), "counters")
		})
	case "kernel_symbols":
		return r.json.Elements(func(v *fastjson.Value) error {
			s := &symbol{
				name: jsonstream.String(v, "formatted_kernel_name"), mangled: jsonstream.String(v, "kernel_name"),
				vgprs: jsonstream.Int(v, "arch_vgpr_count"), agprs: jsonstream.Int(v, "accum_vgpr_count"), sgprs: jsonstream.Int(v, "sgpr_count"),
			}
			if s.name == "" {
				s.name = s.mangled
			}
			r.symbols[jsonstream.Int(v, "kernel_id")] = s
			return tooMany(len(r.symbols), "kernel symbols")
		})
	case "strings":
		return r.json.Members(r.names)
	case "buffer_records", "callback_records":
		if r.process == nil {
			return r.json.Errorf("the records come before the metadata, so the keys have been sorted; give the file as rocprofv3 wrote it")
		}
		return r.json.Members(r.records)
	}
	return r.json.Skip()
}

func (r *jsonReader) metadata(v *fastjson.Value) {
	r.Run.Host = jsonstream.String(v, "node", "hostname")
	r.setProcess(jsonstream.Int(v, "pid"), record.NoRank)
	if r.Run.Command == nil {
		for _, word := range v.GetArray("command") {
			r.Run.Command = append(r.Run.Command, jsonstream.String(word))
		}
	}
}

func (r *jsonReader) names(key string) error {
	switch key {
	case "buffer_records":
		return r.json.Elements(func(v *fastjson.Value) error {
			k := kind{name: jsonstream.String(v, "kind")}
			for _, operation := range v.GetArray("operations") {
				k.operations = append(k.operations, jsonstream.String(operation))
			}
			r.kinds = append(r.kinds, k)
			return tooMany(len(r.kinds), "kinds of record")
		})
	case "marker_api":
		return r.json.Elements(func(v *fastjson.Value) error {
			r.markers[jsonstream.Int(v, "key")] = r.Intern(v.GetStringBytes("value"))
			return tooMany(len(r.markers), "ranges")
		})
	}
	return r.json.Skip()
}

func (r *jsonReader) records(key string) error {
	var emit func(jsonRow) error
	switch {
	case key == "kernel_dispatch":
		emit = func(row jsonRow) error { return r.emitKernel(row) }
	case key == "memory_copy":
		emit = func(row jsonRow) error { return r.emitCopy(row) }
	case key == "memory_allocation":
		emit = func(row jsonRow) error { return r.emitAllocation(row) }
	case key == "counter_collection":
		emit = r.emitCounted
	case strings.HasSuffix(key, "_api"):
		emit = r.emitCall
	default:
		return r.json.Skip()
	}
	scratch := make([]byte, 0, 32)
	return r.json.Elements(func(v *fastjson.Value) error {
		row := jsonRow{r, v, v}
		if data := v.Get("dispatch_data"); data != nil {
			row.record = data
		}
		for _, column := range []string{"start_timestamp", "end_timestamp"} {
			// Older records of counters have no times.
			if _, ok := jsonstream.Fixed(jsonstream.Text(scratch, row.get(column)), 0); !ok && key != "counter_collection" {
				return r.json.Errorf("a record of %.40q has no number for %s; the file is damaged", key, column)
			}
		}
		return emit(row)
	})
}

func (r *jsonReader) emitCall(row jsonRow) error {
	r.call(row)
	for _, arg := range row.record.GetArray("args") {
		r.Arg(r.Intern(arg.GetStringBytes("name")), record.String(r.Intern(arg.GetStringBytes("value"))))
	}
	return r.Emit()
}

func (r *jsonReader) emitCounted(row jsonRow) error {
	if err := r.countedKernel(row); err != nil {
		return err
	}
	for _, v := range row.outer.GetArray("records") {
		r.counter(r.counters[jsonstream.Int(v, "counter_id", "handle")], v.GetFloat64("value"))
	}
	return r.Emit()
}

// A jsonRow is a record as a build.Row. A record of counters wraps its dispatch.
type jsonRow struct {
	r             *jsonReader
	record, outer *fastjson.Value
}

// paths gives the columns that are not a member of the same name.
var paths = map[string][]string{
	"correlation_id":       {"correlation_id", "internal"},
	"source_agent_id":      {"src_agent_id"},
	"destination_agent_id": {"dst_agent_id"},
	"grid_size_x":          {"dispatch_info", "grid_size", "x"},
	"grid_size_y":          {"dispatch_info", "grid_size", "y"},
	"grid_size_z":          {"dispatch_info", "grid_size", "z"},
	"workgroup_size_x":     {"dispatch_info", "workgroup_size", "x"},
	"workgroup_size_y":     {"dispatch_info", "workgroup_size", "y"},
	"workgroup_size_z":     {"dispatch_info", "workgroup_size", "z"},
}

func (row jsonRow) get(column string) *fastjson.Value {
	var v *fastjson.Value
	if path, ok := paths[column]; ok {
		v = row.record.Get(path...)
	} else if v = row.record.Get("dispatch_info", column); v == nil {
		v = row.record.Get(column)
	}
	if v == nil {
		v = row.outer.Get(column)
	}
	if handle := v.Get("handle"); handle != nil {
		return handle
	}
	return v
}

func (row jsonRow) symbol() *symbol {
	id := row.Int("kernel_id")
	if s := row.r.symbols[id]; s != nil {
		return s
	}
	return &symbol{name: "kernel " + strconv.FormatInt(id, 10)}
}

func (row jsonRow) Has(column string) bool {
	switch column {
	case "symbol", "vgpr_count", "accum_vgpr_count", "sgpr_count":
		return row.symbol().mangled != ""
	}
	return row.get(column) != nil
}

func (row jsonRow) Int(column string) int64 {
	switch column {
	case "vgpr_count":
		return row.symbol().vgprs
	case "accum_vgpr_count":
		return row.symbol().agprs
	case "sgpr_count":
		return row.symbol().sgprs
	case "agent_id", "source_agent_id", "destination_agent_id":
		return row.r.agents[jsonstream.Int(row.get(column))]
	case "address":
		if hex := row.get(column).GetStringBytes(); hex != nil {
			n, _ := strconv.ParseUint(string(hex), 0, 64)
			return int64(n)
		}
	}
	return jsonstream.Int(row.get(column))
}

func (row jsonRow) Text(column string) string {
	var k kind
	if i := uint64(jsonstream.Int(row.record, "kind")); i < uint64(len(row.r.kinds)) {
		k = row.r.kinds[i]
	}
	switch column {
	case "kernel_name":
		return row.symbol().name
	case "symbol":
		return row.symbol().mangled
	case "domain":
		return k.name
	case "function", "direction", "operation":
		if message, ok := row.r.markers[row.Int("correlation_id")]; ok && strings.HasPrefix(k.name, "MARKER") {
			return message
		}
		if i := uint64(jsonstream.Int(row.record, "operation")); i < uint64(len(k.operations)) {
			return k.operations[i]
		}
		return k.name
	}
	return jsonstream.String(row.get(column))
}
