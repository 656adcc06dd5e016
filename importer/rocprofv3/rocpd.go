package rocprofv3

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/jsonstream"
	"gotrace/importer/internal/sqlitedb"
	"gotrace/record"
)

// A rocpd database has a set of tables for each process, whose names end in
// that process's UUID.
const processTable = "rocpd_info_process"

// IsDatabase reports whether db is rocpd's.
func IsDatabase(db *sqlitedb.DB) bool { return len(tableSets(db)) > 0 }

func tableSets(db *sqlitedb.DB) (suffixes []string) {
	for _, table := range db.Tables {
		if suffix, ok := strings.CutPrefix(table, processTable); ok {
			suffixes = append(suffixes, suffix)
		}
	}
	return suffixes
}

// ReadDatabase passes the events of rocprofv3's results.db to sink.
func ReadDatabase(db *sqlitedb.DB, sink record.Sink) (*record.Run, error) {
	r := &databaseReader{converter: newConverter(sink), db: db}
	for _, r.suffix = range tableSets(db) {
		for _, step := range []struct {
			query string
			row   func(*sqlitedb.Row) error
		}{
			{processQuery, r.describeProcess}, {agentQuery, r.describeAgent},
			{regionQuery, r.emitRegion}, {sampleQuery, r.emitRegion}, {kernelQuery, r.emitDispatch},
			{copyQuery, func(row *sqlitedb.Row) error { return r.emitCopy(row) }},
			{allocationQuery, func(row *sqlitedb.Row) error { return r.emitAllocation(row) }},
		} {
			if err := r.each(step.query, step.row); err != nil {
				return nil, err
			}
		}
	}
	return r.Finish(db.Ended(nil))
}

type databaseReader struct {
	*converter
	db     *sqlitedb.DB
	suffix string
	parser fastjson.Parser
}

// In these queries {name} stands for the process's table rocpd_name. An
// event's stack_id is what the other formats call its correlation id.
const (
	processQuery = `SELECT p.pid, p.command, n.hostname FROM {info_process} p LEFT JOIN {info_node} n ON n.id = p.nid`
	agentQuery   = `SELECT logical_index AS logical_node_id, type, name, product_name, extdata FROM {info_agent}`
	regionQuery  = `SELECT p.pid, t.tid AS thread_id, r.start AS start_timestamp, r."end" AS end_timestamp,
			n.string AS function, c.string AS domain, e.stack_id AS correlation_id, e.extdata, a.args
		FROM {region} r LEFT JOIN {event} e ON e.id = r.event_id
		LEFT JOIN {string} n ON n.id = r.name_id LEFT JOIN {string} c ON c.id = e.category_id
		LEFT JOIN {info_thread} t ON t.id = r.tid LEFT JOIN {info_process} p ON p.id = r.pid
		LEFT JOIN (SELECT event_id, json_group_object(name, value) AS args FROM {arg} GROUP BY event_id) a ON a.event_id = e.id`
	sampleQuery = `SELECT p.pid, t.tid AS thread_id, s.timestamp AS start_timestamp, s.timestamp AS end_timestamp,
			c.string AS function, c.string AS domain, e.extdata
		FROM {sample} s JOIN {event} e ON e.id = s.event_id JOIN {string} c ON c.id = e.category_id
		LEFT JOIN {track} k ON k.id = s.track_id
		LEFT JOIN {info_thread} t ON t.id = k.tid LEFT JOIN {info_process} p ON p.id = k.pid
		WHERE c.string LIKE 'MARKER%'`
	kernelQuery = `SELECT p.pid, a.logical_index AS agent_id, k.queue_id, k.stream_id, e.stack_id AS correlation_id,
			k.start AS start_timestamp, k."end" AS end_timestamp, k.private_segment_size, k.group_segment_size,
			k.grid_size_x, k.grid_size_y, k.grid_size_z, k.workgroup_size_x, k.workgroup_size_y, k.workgroup_size_z,
			coalesce(nullif(s.display_name, ''), s.kernel_name) AS kernel_name, s.kernel_name AS symbol,
			s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count, s.sgpr_count, c.counters
		FROM {kernel_dispatch} k LEFT JOIN {info_kernel_symbol} s ON s.id = k.kernel_id
		LEFT JOIN {event} e ON e.id = k.event_id LEFT JOIN {info_agent} a ON a.id = k.agent_id
		LEFT JOIN {info_process} p ON p.id = k.pid
		LEFT JOIN (SELECT event_id, json_group_object(name, total) AS counters FROM (
			SELECT v.event_id, i.name, sum(v.value) AS total FROM {pmc_event} v JOIN {info_pmc} i ON i.id = v.pmc_id GROUP BY 1, 2
		) GROUP BY event_id) c ON c.event_id = k.event_id`
	copyQuery = `SELECT p.pid, m.start AS start_timestamp, m."end" AS end_timestamp, n.string AS direction, m.size AS bytes,
			m.stream_id, e.stack_id AS correlation_id, s.logical_index AS source_agent_id, d.logical_index AS destination_agent_id
		FROM {memory_copy} m LEFT JOIN {string} n ON n.id = m.name_id LEFT JOIN {event} e ON e.id = m.event_id
		LEFT JOIN {info_agent} s ON s.id = m.src_agent_id LEFT JOIN {info_agent} d ON d.id = m.dst_agent_id
		LEFT JOIN {info_process} p ON p.id = m.pid`
	allocationQuery = `SELECT p.pid, t.tid AS thread_id, m."end" AS end_timestamp, m.type AS operation, m.address,
			m.size AS allocation_size, a.logical_index AS agent_id
		FROM {memory_allocate} m LEFT JOIN {info_agent} a ON a.id = m.agent_id
		LEFT JOIN {info_thread} t ON t.id = m.tid LEFT JOIN {info_process} p ON p.id = m.pid
		WHERE m.level != 'SCRATCH' AND m.type IN ('ALLOC', 'FREE') ORDER BY m."end"`
)

var tableInQuery = regexp.MustCompile(`\{(\w+)\}`)

func (r *databaseReader) each(query string, f func(*sqlitedb.Row) error) error {
	query = tableInQuery.ReplaceAllStringFunc(query, func(name string) string {
		table := "rocpd_" + strings.Trim(name, "{}") + r.suffix
		if !r.db.Has(table) { // it may be a view; SQLite will name it as missing
			table = "table " + table
		}
		return sqlitedb.Quote(table)
	})
	return r.db.Each(query, func(row *sqlitedb.Row) error {
		if row.Has("hostname") {
			r.Run.Host = row.Text("hostname")
		}
		if row.Has("pid") || r.process == nil {
			r.setProcess(row.Int("pid"), record.NoRank)
		}
		return f(row)
	})
}

// object parses a column that holds JSON. It is valid until the next call.
func (r *databaseReader) object(row *sqlitedb.Row, column string) *fastjson.Value {
	const longest = 1 << 20
	if text := row.Text(column); len(text) > len("{}") && len(text) < longest {
		v, _ := r.parser.Parse(text) // these details are optional
		return v
	}
	return nil
}

func (r *databaseReader) describeProcess(row *sqlitedb.Row) error {
	if r.Run.Command == nil {
		r.Run.Command = strings.Fields(row.Text("command"))
	}
	return nil
}

func (r *databaseReader) describeAgent(row *sqlitedb.Row) error {
	if details := r.object(row, "extdata"); details.Exists("logical_node_id") {
		r.agent(jsonRow{&jsonReader{}, details, details}, row.Text("type") == "GPU")
	} else {
		r.agent(row, row.Text("type") == "GPU")
	}
	return nil
}

func (r *databaseReader) emitRegion(row *sqlitedb.Row) error {
	r.call(row)
	if message := r.object(row, "extdata").GetStringBytes("message"); len(message) > 0 {
		r.Event.Name = r.Intern(message)
	}
	r.object(row, "args").GetObject().Visit(func(name []byte, v *fastjson.Value) {
		r.Arg(r.Intern(name), record.String(r.Intern(jsonstream.Text(nil, v))))
	})
	return r.Emit()
}

func (r *databaseReader) emitDispatch(row *sqlitedb.Row) error {
	r.kernel(row)
	r.object(row, "counters").GetObject().Visit(func(name []byte, v *fastjson.Value) {
		if value, err := strconv.ParseFloat(v.String(), 64); err == nil {
			r.counter(string(name), value)
		}
	})
	return r.Emit()
}
