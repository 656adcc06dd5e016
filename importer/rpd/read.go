package rpd

import (
	"fmt"
	"strconv"

	"gotrace/importer/internal/build"
	"gotrace/importer/internal/sqlitedb"
	"gotrace/record"
)

// IsDatabase reports whether db is rpd's.
func IsDatabase(db *sqlitedb.DB) bool {
	return db.Has("rocpd_api") && db.Has("rocpd_op") && db.Has("rocpd_string")
}

// ReadDatabase passes the events of an rpd file, of schema 2 or 3, to sink.
func ReadDatabase(db *sqlitedb.DB, sink record.Sink) (*record.Run, error) {
	r := &reader{Builder: build.New(Recorder, sink), db: db}
	err := r.calls()
	if err == nil {
		err = r.operations()
	}
	if err == nil && db.Has("rocpd_monitor") {
		err = r.sensors()
	}
	return r.Finish(db.Ended(err))
}

type reader struct {
	*build.Builder
	db *sqlitedb.DB
	// firstPID owns what the file gives no process.
	firstPID int
}

func (r *reader) calls() error {
	args := "rocpd_string"
	if r.db.Has("rocpd_ustring") { // schema 3
		args = "rocpd_ustring"
	}
	query := `SELECT a.id, a.pid, a.tid, a.start, a."end", n.string AS name, s.string AS args FROM rocpd_api a
		LEFT JOIN rocpd_string n ON n.id = a.apiName_id LEFT JOIN ` + args + ` s ON s.id = a.args_id`
	return r.db.Each(query, func(row *sqlitedb.Row) error {
		pid := int(row.Int("pid"))
		if r.firstPID == 0 {
			r.firstPID = pid
		}
		Call(r.Builder, r.Thread(r.Process(pid), row.Int("tid")), r.Shared(row.Text("name")), r.Shared(row.Text("args")), row.Int("start"), row.Int("end"))
		if r.Event.Category.IsCall() {
			r.Event.Correlation = record.CorrelationID(row.Int("id")) // one table serves all processes
		}
		return r.Emit()
	})
}

func (r *reader) operations() error {
	columns, joins := "", ""
	if r.db.Has("rocpd_api_ops") {
		columns = ", a.id AS call, a.pid, n.string AS function"
		joins = ` LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM rocpd_api_ops GROUP BY op_id) l ON l.op_id = o.id
			LEFT JOIN rocpd_api a ON a.id = l.api_id LEFT JOIN rocpd_string n ON n.id = a.apiName_id`
		if r.db.Has("rocpd_copyapi") {
			columns += ", c.size, c.width * c.height AS area"
			joins += " LEFT JOIN rocpd_copyapi c ON c.api_ptr_id = a.id"
		}
		if r.db.Has("rocpd_kernelapi") {
			columns += ", k.gridX, k.gridY, k.gridZ, k.workgroupX, k.workgroupY, k.workgroupZ, k.groupSegmentSize, k.privateSegmentSize"
			joins += " LEFT JOIN rocpd_kernelapi k ON k.api_ptr_id = a.id"
		}
	}
	query := fmt.Sprintf(`SELECT o.gpuId, o.queueId, o.start, o."end", d.string AS description, t.string AS kind%s FROM rocpd_op o
		LEFT JOIN rocpd_string d ON d.id = o.description_id LEFT JOIN rocpd_string t ON t.id = o.opType_id%s`, columns, joins)
	return r.db.Each(query, func(row *sqlitedb.Row) error {
		pid := r.firstPID
		if row.Has("pid") {
			pid = int(row.Int("pid"))
		}
		track := r.Stream(r.Process(pid), int(row.Int("gpuid")), row.Int("queueid"))
		Operation(r.Builder, track, row.Text("kind"), r.Shared(row.Text("description")), row.Int("start"), row.Int("end"))
		r.Event.Correlation = record.CorrelationID(row.Int("call"))
		if r.Event.Category == record.Kernel {
			r.launch(row)
		} else if bytes := max(row.Int("size"), row.Int("area")); bytes > 0 {
			r.Bytes(bytes)
		}
		return r.Emit()
	})
}

func (r *reader) launch(row *sqlitedb.Row) {
	grid := [3]int64{row.Int("gridx"), row.Int("gridy"), row.Int("gridz")}
	block := [3]int64{row.Int("workgroupx"), row.Int("workgroupy"), row.Int("workgroupz")}
	// rpd stores the call's own parameters: threads for these two, else blocks.
	if f := row.Text("function"); f != "hipExtModuleLaunchKernel" && f != "hipHccModuleLaunchKernel" {
		for i := range grid {
			grid[i] *= block[i]
		}
	}
	r.Launch(grid, block)
	r.Ints(row, record.ArgLDS, "groupsegmentsize", record.ArgScratch, "privatesegmentsize")
}

func (r *reader) sensors() error {
	return r.db.Each("SELECT deviceId, monitorType, start, value FROM rocpd_monitor", func(row *sqlitedb.Row) error {
		value, err := strconv.ParseFloat(row.Text("value"), 64)
		if err != nil {
			return nil // some sensors give words
		}
		Monitor(r.Builder, r.Process(r.firstPID), int(row.Int("deviceid")), row.Text("monitortype"), row.Int("start"), value)
		return r.Emit()
	})
}
