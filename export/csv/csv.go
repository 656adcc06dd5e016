// Package csv writes tables with the columns of rocprofv3's CSV files, so that
// scripts written for those keep working.
//
// Times are as measured, unless they cannot be true. Unfinished spans are left
// out. A name that a spreadsheet would take for a formula gains a leading
// apostrophe.
package csv

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gotrace/internal/layout"
	"gotrace/record"
)

// A Table is one of rocprofv3's files.
type Table uint8

// The tables.
const (
	Kernels     Table = iota // kernel_trace.csv
	Copies                   // memory_copy_trace.csv
	HIPCalls                 // hip_api_trace.csv; CUDA calls too
	HSACalls                 // hsa_api_trace.csv
	RCCLCalls                // rccl_api_trace.csv
	MarkerCalls              // marker_api_trace.csv
)

// Holds reports whether e has a row in the table.
func (t Table) Holds(e *record.Event) bool {
	held := [...]record.Category{record.Kernel, record.Copy, record.HIP, record.HSA, record.RCCL, record.Marker}
	return int(t) < len(held) && e.Kind < record.Counter && e.Flags&record.Unfinished == 0 &&
		(e.Category == held[t] || t == HIPCalls && e.Category == record.CUDA)
}

// Options configure a Writer. The zero value gives the table of kernels.
type Options struct {
	Table Table
}

// After rocprofv3's columns come those that it leaves to the file's name.
const (
	kernelColumns = "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id Start_Timestamp End_Timestamp " +
		"LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z " +
		"Grid_Size_X Grid_Size_Y Grid_Size_Z Process_Id Rank"
	copyColumns = "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp End_Timestamp Bytes Process_Id Rank"
	callColumns = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp Rank"

	recentCalls = 1 << 16
	maxNames    = 1 << 16
)

var (
	domains = map[record.Category]string{
		record.HIP: "HIP_RUNTIME_API", record.CUDA: "CUDA_RUNTIME_API", record.HSA: "HSA_CORE_API", record.RCCL: "RCCL_API", record.Marker: "MARKER_CORE_API",
	}
	directions = map[string]string{
		record.CopyHtoD: "MEMORY_COPY_HOST_TO_DEVICE", record.CopyDtoH: "MEMORY_COPY_DEVICE_TO_HOST", record.CopyHtoH: "MEMORY_COPY_HOST_TO_HOST",
		record.CopyDtoD: "MEMORY_COPY_DEVICE_TO_DEVICE", record.CopyPtoP: "MEMORY_COPY_DEVICE_TO_DEVICE",
	}
	errFinished = errors.New("the table is already finished")
)

// A Writer writes a row for each event that its table holds. It is not safe for
// concurrent use.
type Writer struct {
	w     io.Writer
	table Table
	buf   []byte
	err   error

	dispatches, kernels int64
	kernelIDs           map[string]int64
	// calls gives a kernel the thread that launched it, if that came shortly before.
	calls []call
}

type call struct {
	id     record.CorrelationID
	thread int64
}

var _ record.Writer = (*Writer)(nil)

// NewWriter returns a Writer that writes to w, which needs no buffering.
func NewWriter(w io.Writer, opts Options) *Writer {
	c, columns := &Writer{w: w, table: opts.Table}, callColumns
	switch opts.Table {
	case Kernels:
		columns, c.kernelIDs, c.calls = kernelColumns, map[string]int64{}, make([]call, recentCalls)
	case Copies:
		columns = copyColumns
	}
	c.texts(strings.Fields(columns)...)
	c.buf[len(c.buf)-1] = '\n'
	return c
}

// Write adds e's row, if the table holds it.
func (w *Writer) Write(e *record.Event) error {
	if e.Track == nil || e.Track.Process == nil {
		return fmt.Errorf("event %q has no track, or its track has no process", e.Name)
	}
	if w.table == Kernels && e.Category.IsCall() && e.Correlation != 0 {
		w.calls[e.Correlation%recentCalls] = call{e.Correlation, e.Track.ID}
	}
	if w.err != nil || !w.table.Holds(e) {
		return w.err
	}
	process := e.Track.Process
	switch w.table {
	case Kernels:
		w.kernel(e)
	case Copies:
		w.copy(e)
	default:
		w.texts(domains[e.Category], e.Name)
		w.numbers(int64(process.PID), e.Track.ID)
		w.times(e)
	}
	if process.Rank != record.NoRank {
		w.buf = strconv.AppendInt(w.buf, int64(process.Rank), 10)
	}
	if w.buf = append(w.buf, '\n'); len(w.buf) >= 64<<10 {
		return w.Checkpoint(nil)
	}
	return nil
}

func (w *Writer) kernel(e *record.Event) {
	id, known := w.kernelIDs[e.Name]
	if !known {
		if len(w.kernelIDs) == maxNames {
			clear(w.kernelIDs)
		}
		w.kernels++
		id, w.kernelIDs[e.Name] = w.kernels, w.kernels
	}
	var thread int64
	if c := w.calls[e.Correlation%recentCalls]; c.id == e.Correlation {
		thread = c.thread
	}
	w.dispatches++
	w.texts("KERNEL_DISPATCH", agent(e, record.ArgDevice))
	w.numbers(e.Arg(record.ArgQueue).Int(), e.Track.ID, thread, w.dispatches, id)
	w.texts(e.Name)
	w.times(e)
	for _, name := range [...]string{record.ArgLDS, record.ArgScratch, record.ArgVGPRs, record.ArgAGPRs, record.ArgSGPRs} {
		w.numbers(e.Arg(name).Int())
	}
	bx, by, bz := e.Arg(record.ArgBlock).Dim3()
	gx, gy, gz := e.Arg(record.ArgGrid).Dim3()
	// rocprofv3 counts a grid in work-items.
	w.numbers(int64(bx), int64(by), int64(bz), int64(gx)*int64(bx), int64(gy)*int64(by), int64(gz)*int64(bz), int64(e.Track.Process.PID))
}

func (w *Writer) copy(e *record.Event) {
	direction, known := directions[e.Name]
	if !known {
		direction = "MEMORY_COPY_NONE"
	}
	source, target := agent(e, record.ArgSource), agent(e, record.ArgTarget)
	if slices.Contains([]string{record.CopyHtoD, record.CopyHtoH}, e.Name) {
		source = ""
	}
	if slices.Contains([]string{record.CopyDtoH, record.CopyHtoH}, e.Name) {
		target = ""
	}
	w.texts("MEMORY_COPY", direction)
	w.numbers(e.Track.ID)
	w.texts(source, target)
	w.times(e)
	w.numbers(e.Arg(record.ArgBytes).Int(), int64(e.Track.Process.PID))
}

// agent names the device in an argument, or else the track's.
func agent(e *record.Event, arg string) string {
	v := e.Arg(arg)
	if v.Type() == record.TypeNone && e.Track.Device != nil {
		v = record.Int(int64(e.Track.Device.Index))
	}
	return "Agent " + strconv.FormatInt(v.Int(), 10)
}

// times writes the correlation id, the start and the end.
func (w *Writer) times(e *record.Event) {
	start, end := e.Raw()
	if e.Flags&record.Suspect != 0 || end < start {
		start, end = e.Start, e.End
	}
	w.buf = append(strconv.AppendUint(w.buf, uint64(e.Correlation), 10), ',')
	w.numbers(int64(start), int64(end))
}

func (w *Writer) numbers(cells ...int64) {
	for _, n := range cells {
		w.buf = append(strconv.AppendInt(w.buf, n, 10), ',')
	}
}

// texts writes cells in quotes whatever they hold, as rocprofv3 does and
// encoding/csv cannot.
func (w *Writer) texts(cells ...string) {
	for _, text := range cells {
		w.buf = append(w.buf, '"')
		if rest := strings.TrimLeft(text, " \n"); rest != "" && strings.IndexByte("=+-@\t\r", rest[0]) >= 0 {
			w.buf = append(w.buf, '\'')
		}
		w.buf = append(append(w.buf, strings.ReplaceAll(layout.Shown(text), `"`, `""`)...), '"', ',')
	}
}

// Checkpoint writes out all rows so far. The table has no place for the run.
func (w *Writer) Checkpoint(*record.Run) error {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.w.Write(w.buf)
	}
	w.buf = w.buf[:0]
	return w.err
}

// Finish writes out all rows and ends the table.
func (w *Writer) Finish(*record.Run) error {
	if err := w.Checkpoint(nil); err != nil {
		return err
	}
	w.err = errFinished
	return nil
}
