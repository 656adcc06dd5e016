package api

import (
	"encoding/binary"
	"math"

	"gotrace/internal/argbits"
	"gotrace/record"
	"gotrace/record/wire"
)

// Ellipsis ends a text that the agent had to cut.
const Ellipsis = "… [cut by gotrace]"

// A step decodes one argument. The step of an In or Out pointer is followed
// by those of its target, and stands in for them when that was not read.
type step struct {
	name    string
	typ     *Type
	offset  int
	targets int
	follows bool
}

var pointerType = &Type{Name: "ptr", Class: Pointer, Size: 8}

func (f *Func) plan(legacy bool) []step {
	var steps []step
	var add func(name string, t *Type, offset int)
	add = func(name string, t *Type, offset int) {
		if legacy && t.legacy != nil && t.legacy.shown() <= t.shown() {
			t = t.legacy
		}
		if t.Class != Struct {
			steps = append(steps, step{name: name, typ: t, offset: offset})
		}
		for _, field := range t.fields {
			add(name+"."+field.name, field.typ, offset+field.offset)
		}
	}
	for _, p := range f.Params {
		if p.Mode == ByValue {
			add(p.Name, p.Type, p.Offset)
			continue
		}
		at := len(steps)
		steps = append(steps, step{name: p.Name, typ: pointerType, offset: p.Offset, follows: true})
		add(p.Name, p.Type, p.Target)
		steps[at].targets = len(steps) - at - 1
	}
	return steps
}

// A Decoder turns the arguments of recorded calls into named values.
type Decoder struct {
	// Legacy selects the layouts of release 5 of the runtime.
	Legacy bool
	texts  Interner
}

// Passed appends the arguments of a call that has not returned: pointers are
// not followed. ok is false if b is too short.
func (d *Decoder) Passed(args []record.Arg, f *Func, b []byte) (_ []record.Arg, ok bool) {
	if len(b) < f.Passed {
		return args, false
	}
	args, _ = d.params(args, f, b, nil, false)
	return args, true
}

// Returned appends the arguments and the result of a call that has returned.
// ok is false if b is too short.
func (d *Decoder) Returned(args []record.Arg, f *Func, b []byte, result uint64) (_ []record.Arg, ok bool) {
	if len(b) < f.Fixed {
		return args, false
	}
	args, text := d.params(args, f, b, b[f.Fixed:], true)
	var value record.Value
	switch f.Result.Class {
	case Void:
		return args, true
	case Enum:
		value = f.Result.label(int32(result))
	case String:
		value, _ = d.text(result, text)
	default:
		var raw [8]byte
		binary.LittleEndian.PutUint64(raw[:], result)
		value = d.value(f.Result, raw[:])
	}
	return argbits.Append(args, record.ArgResult, value), true
}

// Succeeded reports whether a call that returned result did what it was asked.
func (f *Func) Succeeded(result uint64) bool { return !f.ReturnsStatus || int32(result) == 0 }

// Failed reports whether result is an error. A status such as "not ready" is
// neither that nor a success.
func (f *Func) Failed(result uint64) bool { return !f.Succeeded(result) && !f.benign[int32(result)] }

func (d *Decoder) params(args []record.Arg, f *Func, b, text []byte, returned bool) ([]record.Arg, []byte) {
	steps := f.steps[0]
	if d.Legacy {
		steps = f.steps[1]
	}
	for i := 0; i < len(steps); i++ {
		s := &steps[i]
		var value record.Value
		switch s.typ.Class {
		case Pointer:
			word := binary.LittleEndian.Uint64(b[s.offset:])
			if s.follows {
				if returned && word&wire.Captured != 0 {
					continue
				}
				i += s.targets
			}
			value = record.Pointer(word)
		case Dim3: // with pointers, most of what a launch has
			dims := b[s.offset : s.offset+12]
			value = record.Dim3(binary.LittleEndian.Uint32(dims), binary.LittleEndian.Uint32(dims[4:]), binary.LittleEndian.Uint32(dims[8:]))
		case String:
			word := binary.LittleEndian.Uint64(b[s.offset:])
			if value = record.Pointer(word); returned {
				value, text = d.text(word, text)
			}
		default:
			value = d.value(s.typ, b[s.offset:])
		}
		args = argbits.Append(args, s.name, value)
	}
	return args, text
}

func (d *Decoder) text(word uint64, text []byte) (record.Value, []byte) {
	if word&wire.Captured == 0 {
		return record.Pointer(word), text
	}
	n := min(int(uint32(word)), len(text))
	s := d.texts.Intern(text[:n])
	if word&wire.CapturedCut != 0 {
		s += Ellipsis
	}
	return record.String(s), text[n:]
}

func (d *Decoder) value(t *Type, b []byte) record.Value {
	le := binary.LittleEndian
	var bits uint64
	switch t.Size {
	case 1:
		bits = uint64(b[0])
	case 2:
		bits = uint64(le.Uint16(b))
	case 4:
		bits = uint64(le.Uint32(b))
	case 8:
		bits = le.Uint64(b)
	}
	switch t.Class {
	case Signed:
		unused := 64 - 8*t.Size
		return record.Int(int64(bits<<unused) >> unused)
	case Unsigned:
		return record.Uint(bits)
	case Enum:
		return t.label(int32(bits))
	case Bool:
		return record.Bool(bits != 0)
	case Float:
		if t.Size == 4 {
			return record.Float(float64(math.Float32frombits(uint32(bits))))
		}
		return record.Float(math.Float64frombits(bits))
	case Text:
		return record.String(d.texts.InternC(b[:t.Size]))
	}
	return record.Pointer(bits)
}

// label returns an enum's value by name, or by number if it has none.
func (t *Type) label(value int32) record.Value {
	if uint(value) < uint(len(t.dense)) {
		return record.String(t.dense[value])
	}
	if name, ok := t.names[value]; ok {
		return record.String(name)
	}
	return record.Int(int64(value))
}
