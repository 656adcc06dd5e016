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
	Counters                 // counter_collection.csv: a row for each hardware counter of a kernel
	KernelStats              // kernel_stats.csv: a row for each name, written by Finish
)

// Holds reports whether e goes into the table.
func (t Table) Holds(e *record.Event) bool {
	if t == KernelStats {
		return Kernels.Holds(e)
	}
	if t == Counters {
		return Kernels.Holds(e) && slices.ContainsFunc(e.Args, func(a record.Arg) bool { return strings.HasPrefix(a.Name, record.ArgCounterPrefix) })
	}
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
		"Grid_Size_X Grid_Size_Y Grid_Size_Z Process_Id Occupancy Rank"
	counterColumns = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id Kernel_Name Workgroup_Size " +
		"LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Counter_Name Counter_Value Start_Timestamp End_Timestamp Rank"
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
	calls  []call
	totals map[string]*total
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
		columns = kernelColumns
	case Counters:
		columns = counterColumns
	case KernelStats:
		columns, c.totals = statsColumns, map[string]*total{}
	case Copies:
		columns = copyColumns
	}
	if opts.Table == Kernels || opts.Table == Counters {
		c.kernelIDs, c.calls = map[string]int64{}, make([]call, recentCalls)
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
	if w.calls != nil && e.Category.IsCall() && e.Correlation != 0 {
		w.calls[e.Correlation%recentCalls] = call{e.Correlation, e.Track.ID}
	} else if w.calls != nil && Kernels.Holds(e) {
		// Both tables number every kernel, so that they can be joined.
		w.dispatches++
		w.kernelID(e)
	}
	if w.err != nil || !w.table.Holds(e) {
		return w.err
	}
	switch w.table {
	case Kernels:
		w.kernel(e)
	case Counters:
		w.counters(e)
	case KernelStats:
		w.addToTotal(e)
	case Copies:
		w.copy(e)
	default:
		w.texts(domains[e.Category], e.Name)
		w.numbers(int64(e.Track.Process.PID), e.Track.ID)
		w.correlation(e)
		w.times(e)
		w.endRow(e)
	}
	if len(w.buf) >= 64<<10 {
		return w.Checkpoint(nil)
	}
	return nil
}

// endRow writes the rank, with which every table ends.
func (w *Writer) endRow(e *record.Event) {
	if rank := e.Track.Process.Rank; rank != record.NoRank {
		w.buf = strconv.AppendInt(w.buf, int64(rank), 10)
	}
	w.buf = append(w.buf, '\n')
}

func (w *Writer) kernelID(e *record.Event) int64 {
	id, known := w.kernelIDs[e.Name]
	if !known {
		if len(w.kernelIDs) == maxNames {
			clear(w.kernelIDs)
		}
		w.kernels++
		id, w.kernelIDs[e.Name] = w.kernels, w.kernels
	}
	return id
}

// launcher returns the thread that launched a kernel, or 0.
func (w *Writer) launcher(e *record.Event) int64 {
	if c := w.calls[e.Correlation%recentCalls]; c.id == e.Correlation {
		return c.thread
	}
	return 0
}

// shape returns a kernel's block and grid, both in work-items as rocprofv3 has them.
func shape(e *record.Event) (block, grid [3]int64) {
	bx, by, bz := e.Arg(record.ArgBlock).Dim3()
	gx, gy, gz := e.Arg(record.ArgGrid).Dim3()
	block = [3]int64{int64(bx), int64(by), int64(bz)}
	return block, [3]int64{int64(gx) * block[0], int64(gy) * block[1], int64(gz) * block[2]}
}

func (w *Writer) resources(e *record.Event) {
	for _, name := range [...]string{record.ArgLDS, record.ArgScratch, record.ArgVGPRs, record.ArgAGPRs, record.ArgSGPRs} {
		w.numbers(e.Arg(name).Int())
	}
}

func (w *Writer) kernel(e *record.Event) {
	block, grid := shape(e)
	w.texts("KERNEL_DISPATCH", agent(e, record.ArgDevice))
	w.numbers(e.Arg(record.ArgQueue).Int(), e.Track.ID, w.launcher(e), w.dispatches, w.kernelID(e))
	w.texts(e.Name)
	w.correlation(e)
	w.times(e)
	w.resources(e)
	w.numbers(block[0], block[1], block[2], grid[0], grid[1], grid[2], int64(e.Track.Process.PID))
	w.fraction(e.Arg(record.ArgOccupancy))
	w.endRow(e)
}

func (w *Writer) counters(e *record.Event) {
	block, grid := shape(e)
	for _, arg := range e.Args {
		name, ok := strings.CutPrefix(arg.Name, record.ArgCounterPrefix)
		if !ok {
			continue
		}
		w.correlation(e)
		w.numbers(w.dispatches)
		w.texts(agent(e, record.ArgDevice))
		w.numbers(e.Arg(record.ArgQueue).Int(), int64(e.Track.Process.PID), w.launcher(e), grid[0]*grid[1]*grid[2], w.kernelID(e))
		w.texts(e.Name)
		w.numbers(block[0] * block[1] * block[2])
		w.resources(e)
		w.texts(name)
		w.fraction(arg.Value)
		w.times(e)
		w.endRow(e)
	}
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
	w.correlation(e)
	w.times(e)
	w.numbers(e.Arg(record.ArgBytes).Int(), int64(e.Track.Process.PID))
	w.endRow(e)
}

// agent names the device in an argument, or else the track's.
func agent(e *record.Event, arg string) string {
	v := e.Arg(arg)
	if v.Type() == record.TypeNone && e.Track.Device != nil {
		v = record.Int(int64(e.Track.Device.Index))
	}
	return "Agent " + strconv.FormatInt(v.Int(), 10)
}

func (w *Writer) correlation(e *record.Event) {
	w.buf = append(strconv.AppendUint(w.buf, uint64(e.Correlation), 10), ',')
}

// measured returns an event's times as measured, unless they cannot be true.
func measured(e *record.Event) (start, end record.Time) {
	if start, end = e.Raw(); e.Flags&record.Suspect != 0 || end < start {
		return e.Start, e.End
	}
	return start, end
}

func (w *Writer) times(e *record.Event) {
	start, end := measured(e)
	w.numbers(int64(start), int64(end))
}

func (w *Writer) numbers(cells ...int64) {
	for _, n := range cells {
		w.buf = append(strconv.AppendInt(w.buf, n, 10), ',')
	}
}

// fraction writes a number that need not be whole, or an empty cell for none.
func (w *Writer) fraction(v record.Value) {
	if v.Type() != record.TypeNone {
		w.buf = strconv.AppendFloat(w.buf, v.Float(), 'f', -1, 64)
	}
	w.buf = append(w.buf, ',')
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
	w.writeTotals()
	if err := w.Checkpoint(nil); err != nil {
		return err
	}
	w.err = errFinished
	return nil
}
