package rocmtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gotrace/record"
)

// A Packet is a line of the software GPU's log; internal/vgpu/README.md explains it.
type Packet struct {
	PID, GPU, Queue int
	HSAQueue        int `json:"hsa_queue"`
	Index           int64
	Kind, Name      string
	Grid, Workgroup [3]uint32
	Bytes, Signal   uint64
	Begin, End      record.Time
}

// IsKernel reports whether the packet ran a kernel of the program's, not one of a runtime's.
func (p Packet) IsKernel() bool {
	return p.Kind == "dispatch" && !strings.HasPrefix(p.Name, "<") && !strings.HasPrefix(p.Name, "__amd_rocclr_")
}

func (r *Run) truthPath() string { return filepath.Join(r.Dir, "truth.jsonl") }

// Truth returns what the software GPU ran, each queue's packets in their order.
func (r *Run) Truth() (packets []Packet) {
	r.t.Helper()
	log, err := os.ReadFile(r.truthPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.t.Fatal(err)
	}
	for line := range bytes.Lines(log) {
		var p Packet
		if err := json.Unmarshal(line, &p); err != nil {
			r.t.Fatalf("the software GPU's log: %v: %s", err, line)
		}
		packets = append(packets, p)
	}
	return packets
}

// Tolerance is how far a recorded time may be from the true one.
const Tolerance = time.Microsecond

// CheckKernels fails the test unless the trace is complete, and has each kernel
// of the log once, with its process, shape and times. It returns the trace.
func (r *Run) CheckKernels() *Trace {
	r.t.Helper()
	trace := r.Trace()
	if !trace.Complete() {
		r.t.Errorf("the trace is incomplete:\n%s", r.Stderr)
	}
	want := slices.DeleteFunc(r.Truth(), func(p Packet) bool { return !p.IsKernel() })
	slices.SortFunc(want, func(a, b Packet) int { return cmp.Compare(a.Begin, b.Begin) })
	matched := make([]bool, len(want))
	var worst time.Duration
	for _, e := range trace.Of(record.Kernel) {
		symbol := e.Arg(record.ArgSymbol).String()
		if e.Flags&record.Unfinished != 0 || strings.HasPrefix(symbol, "__amd_rocclr_") {
			continue
		}
		start, end := e.Raw()
		i, _ := slices.BinarySearchFunc(want, start-record.Time(Tolerance), func(p Packet, t record.Time) int { return cmp.Compare(p.Begin, t) })
		best, bestError := -1, Tolerance+1
		for ; i < len(want) && want[i].Begin.Sub(start) <= Tolerance; i++ {
			p := want[i]
			off := max(p.Begin.Sub(start).Abs(), p.End.Sub(end).Abs())
			if !matched[i] && off < bestError && p.Name == symbol && p.PID == e.Track.Process.PID && p.hasShapeOf(e) {
				best, bestError = i, off
			}
		}
		if best < 0 {
			r.t.Fatalf("the log has no kernel within %v of %s at %d-%d, %v\n%s", Tolerance, e.Name, start, end, e.Args, r.Stderr)
		}
		matched[best], worst = true, max(worst, bestError)
	}
	if i := slices.Index(matched, false); i >= 0 {
		r.t.Fatalf("the trace lacks %+v\n%s", want[i], r.Stderr)
	}
	r.t.Logf("%d kernels match the log, at worst by %v", len(want), worst)
	return trace
}

func (p Packet) hasShapeOf(e *record.Event) bool {
	blocks := func(i int) uint32 { return (p.Grid[i] + p.Workgroup[i] - 1) / p.Workgroup[i] }
	return e.Arg(record.ArgBlock) == record.Dim3(p.Workgroup[0], p.Workgroup[1], p.Workgroup[2]) &&
		e.Arg(record.ArgGrid) == record.Dim3(blocks(0), blocks(1), blocks(2))
}
