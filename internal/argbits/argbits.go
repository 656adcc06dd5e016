// Package argbits builds and compares arguments quickly, for the code that
// handles every one of a recording.
package argbits

import (
	"unsafe"

	"gotrace/record"
)

// Append adds an argument field by field. The built-in append would build it on
// the stack and copy it in wider pieces, which stalls the processor.
func Append(args []record.Arg, name string, value record.Value) []record.Arg {
	args = append(args, record.Arg{})
	last := &args[len(args)-1]
	last.Name, last.Value = name, value
	return args
}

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
