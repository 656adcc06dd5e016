// Package marker lets a Go program put marks and ranges of its own into the
// trace that "gotrace record" makes of it.
//
// A range is ended through its handle, not through a stack, because goroutines
// move between threads. The package needs no cgo. Outside "gotrace record",
// and on other systems than Linux, its functions do nothing.
//
// The program must be built from the gotrace release that records it.
//
// This package is part of the promised Go API. Its csrc folder holds the
// agent's hooks for ROCTx, which give C and C++ programs the same.
package marker

import (
	"sync/atomic"

	"gotrace/record/wire"
)

// A Range is a named stretch of time that has begun. The zero Range is one
// that is not recorded.
type Range struct{ id uint64 }

var ranges atomic.Uint64

// Start begins a range. Ranges may overlap in any way.
func Start(name string) Range {
	r := Range{ranges.Add(1)}
	emit(wire.KindRangeStart, r.id, name)
	return r
}

// End ends the range. Any goroutine may call it; only the first call counts.
func (r Range) End() {
	if r.id != 0 {
		emit(wire.KindRangeStop, r.id, "")
	}
}

// Mark notes an instant.
func Mark(text string) { emit(wire.KindMark, 0, text) }
