package rocmtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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

// blitPrefix starts the names of HIP's own kernels.
const blitPrefix = "__amd_rocclr_"

// IsKernel reports whether the packet ran a kernel of the program's, not one of a runtime's.
func (p Packet) IsKernel() bool {
	return p.Kind == "dispatch" && !strings.HasPrefix(p.Name, "<") && !strings.HasPrefix(p.Name, blitPrefix)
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
