package pftrace

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// fields steps through the fields of a message.
type fields struct {
	rest   []byte
	number protowire.Number
	value  uint64 // of a number
	bytes  []byte // of a string or message; otherwise nil
	bad    bool
}

func (f *fields) err() error {
	if f.bad {
		return errMalformed
	}
	return nil
}

// next moves to the next field. It is false at the end and at damage.
func (f *fields) next() bool {
	b := f.rest
	if len(b) < 2 {
		f.bad = len(b) != 0
		return false
	}
	tag, value, at := uint64(b[0]), uint64(b[1]), 2
	if (tag|value)&0x80 != 0 || tag&5 != 0 { // not a one-byte tag, then a one-byte number or length
		if tag, value, at = longField(b); at == 0 {
			f.bad = true
			return false
		}
	}
	f.number, f.value, f.bytes, b = protowire.Number(tag>>3), value, nil, b[at:]
	if protowire.Type(tag&7) == protowire.BytesType {
		if value > uint64(len(b)) {
			f.bad = true
			return false
		}
		f.value, f.bytes, b = 0, b[:value], b[value:]
	}
	f.rest = b
	return true
}

// longField decodes any tag and the number or length after it. At damage, size
// is zero.
func longField(b []byte) (tag, value uint64, size int) {
	tag, n := binary.Uvarint(b)
	if n <= 0 || tag>>3 > uint64(protowire.MaxValidNumber) {
		return 0, 0, 0
	}
	var m int
	switch protowire.Type(tag & 7) {
	case protowire.VarintType, protowire.BytesType:
		value, m = binary.Uvarint(b[n:])
	case protowire.Fixed64Type:
		value, m = protowire.ConsumeFixed64(b[n:])
	case protowire.Fixed32Type:
		var v uint32
		v, m = protowire.ConsumeFixed32(b[n:])
		value = uint64(v)
	}
	if m <= 0 {
		return 0, 0, 0
	}
	return tag, value, n + m
}
