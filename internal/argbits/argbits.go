// Package argbits compares arguments quickly, for encoders that skip those
// which are the same as last time.
package argbits

import (
	"unsafe"

	"gotrace/record"
)

// Identical reports whether two arguments are the same bit for bit, down to the
// addresses of their strings. It is == without the calls, and may be false for
// equal arguments.
func Identical(a, b *record.Arg) bool {
	if unsafe.Sizeof(*a) != 48 { // not a 64-bit machine
		return *a == *b
	}
	x, y := (*[6]uint64)(unsafe.Pointer(a)), (*[6]uint64)(unsafe.Pointer(b))
	return (x[0]^y[0])|(x[1]^y[1])|(x[2]^y[2])|(x[3]^y[3])|(x[4]^y[4])|(x[5]^y[5]) == 0
}
