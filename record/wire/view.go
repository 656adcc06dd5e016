package wire

import (
	"bytes"
	"unsafe"
)

// View returns the record at the start of b, or nil if b is too short for one.
// b must be aligned to eight bytes, as slots are.
func View[T any](b []byte) *T {
	var zero T
	if uintptr(len(b)) < unsafe.Sizeof(zero) {
		return nil
	}
	return (*T)(unsafe.Pointer(&b[0]))
}

// Tail returns the text that follows a record of type T in b, cut to what b holds.
func Tail[T any](b []byte, length uint64) []byte {
	var zero T
	b = b[unsafe.Sizeof(zero):]
	return b[:min(length, uint64(len(b)))]
}

// CString returns the text before the first NUL.
func CString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}
