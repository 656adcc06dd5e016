//go:build linux

package ringbuf

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"gotrace/record/wire"
)

// A segment is either side's mapping of the shared memory.
type segment struct {
	memory  []byte
	control *wire.Segment
	rings   *[wire.MaxRings]wire.Ring
	chunks  uint32
}

func segmentBytes(chunks uint32) int { return wire.ChunksOffset + int(chunks)*wire.ChunkBytes }

func mapSegment(fd int, chunks uint32) (segment, error) {
	memory, err := unix.Mmap(fd, 0, segmentBytes(chunks), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return segment{}, fmt.Errorf("mapping its rings: %w", err)
	}
	return segment{
		memory:  memory,
		control: wire.View[wire.Segment](memory),
		rings:   (*[wire.MaxRings]wire.Ring)(unsafe.Pointer(&memory[wire.RingsOffset])),
		chunks:  chunks,
	}, nil
}

// SetOpen opens or closes the window in which the process records.
func (s *segment) SetOpen(open bool) {
	if open {
		atomic.OrUint32(&s.control.Gate, wire.GateOpen)
	} else {
		atomic.AndUint32(&s.control.Gate, ^uint32(wire.GateOpen))
	}
}

func chunkStart(chunk uint32) uint64 { return uint64(segmentBytes(chunk)) }

func chunkOf(offset uint64) uint32 { return uint32((offset - wire.ChunksOffset) / wire.ChunkBytes) }
