//go:build linux

package ringbuf

import (
	"sync/atomic"

	"gotrace/record/wire"
)

// Cell returns the cell of that number, or nil if there is none.
func (s *segment) Cell(number uint32) *wire.Cell {
	if number/wire.CellsPerChunk >= s.chunks {
		return nil
	}
	return wire.View[wire.Cell](s.memory[wire.ChunksOffset+uint64(number)*wire.SlotBytes:])
}

// ReleaseCell makes a cell that nothing will write again ready for reuse. Its
// chunk is freed with the last of its cells.
func (r *Reader) ReleaseCell(number uint32) {
	cell := r.Cell(number)
	cell.Start, cell.End, cell.Outcome = 0, 0, 0
	cell.Value = 1
	chunk := number / wire.CellsPerChunk
	if r.cellsDone[chunk]++; r.cellsDone[chunk] == wire.CellsPerChunk {
		delete(r.cellsDone, chunk)
		give(&r.control.FreeCells, &r.cellsGiven, chunk)
	}
}

// Completed reports whether a cell's operation has ended, after which its
// other fields are final.
func Completed(cell *wire.Cell) bool { return atomic.LoadInt64(&cell.Value) <= 0 }
