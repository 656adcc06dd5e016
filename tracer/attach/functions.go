//go:build linux && amd64

package attach

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
)

const (
	registers = int(probesLimitREGISTERS)
	mostBytes = int(probesLimitMOST_BYTES)
)

var roctx = api.Lazy(record.Marker, `
func roctxMarkA(message str) void
func roctxRangePushA(message str) i32
func roctxRangePop() i32
func roctxRangeStartA(message str) u64
func roctxRangeStop(id u64) void
`)

// A function is one of an API's, with where its arguments are at a call.
type function struct {
	*api.Func
	category record.Category
	plan     probesPlan
	words    []int // the first word of each parameter; -1 for a float, which eBPF cannot read
	// kernel is the parameter that says which kernel is launched, or -1. A
	// handle is a hipFunction_t, and otherwise it is an address in the program.
	kernel   int
	isHandle bool
}

// functions returns all that can be probed. A function's position is its plan's number.
var functions = sync.OnceValue(func() (all []function) {
	for _, a := range []*api.API{hip.API(), roctx()} {
		for _, f := range a.Funcs {
			all = append(all, newFunction(f, a.Category))
		}
	}
	return all
})

// newFunction follows the System V calling convention.
func newFunction(described *api.Func, category record.Category) function {
	f := function{Func: described, category: category, kernel: -1}
	capture := func(word int, what probesWhat, bytes int) {
		c := &f.plan.Captures[f.plan.Count]
		c.Word, c.What, c.Bytes = uint8(word), what, uint16(bytes)
		f.plan.Count++
	}
	inRegisters, onStack := 0, 0
	for i, p := range f.Params {
		size, word := 1, -1
		if p.Mode == api.ByValue {
			size = (p.Type.Size + 7) / 8
		}
		switch {
		case p.Mode == api.ByValue && p.Type.Class == api.Float:
		case size <= 2 && inRegisters+size <= registers:
			word, inRegisters = inRegisters, inRegisters+size
		default:
			word, onStack = registers+onStack, onStack+size
		}
		f.words = append(f.words, word)
		switch {
		case p.Mode != api.ByValue:
			capture(word, probesWhatWHAT_BYTES, p.TargetBytes)
		case p.Type.Class == api.String:
			capture(word, probesWhatWHAT_TEXT, 0)
		case f.kernel < 0 && f.Has("launch") && !strings.HasSuffix(f.Name, "MultiDevice"):
			f.kernel, f.isHandle = i, strings.Contains(f.Name, "Module") || strings.HasPrefix(f.Name, "hipDrv")
		}
	}
	if f.Result.Class == api.String {
		capture(int(probesLimitMOST_WORDS), probesWhatWHAT_TEXT, 0)
	}
	if f.isHandle {
		capture(f.words[f.kernel], probesWhatWHAT_FUNCTION_NAME, 0)
	}
	f.plan.Words = uint32(registers + onStack)
	return f
}

// captures is what follows a call in the ring.
type captures []byte

func (c *captures) next() (data []byte, ok bool) {
	if len(*c) < 4 {
		return nil, false
	}
	length, rest := int(int32(binary.LittleEndian.Uint32(*c))), (*c)[4:]
	if ok = length >= 0 && length <= len(rest); ok {
		data, rest = rest[:length], rest[length:]
	}
	*c = rest
	return data, ok
}

// layOut appends a call's arguments to b as the agent would have stored them,
// and returns its result likewise.
func (f *function) layOut(b []byte, call *probesCall, captured *captures) (_ []byte, result uint64) {
	var passed [8 * len(call.Words)]byte
	for i, word := range call.Words[:f.plan.Words] {
		binary.LittleEndian.PutUint64(passed[8*i:], word)
	}
	b = append(b[:0], make([]byte, f.Fixed)...)
	text := func(pointer uint64) uint64 {
		data, ok := captured.next()
		if !ok {
			return pointer &^ wire.Captured
		}
		word := uint64(wire.Captured)
		if len(data) > mostBytes {
			data, word = data[:mostBytes], word|wire.CapturedCut
		}
		b = append(b, data...)
		return word | uint64(len(data))
	}
	for i, p := range f.Params {
		if f.words[i] < 0 {
			continue
		}
		word := call.Words[f.words[i]]
		switch {
		case p.Mode != api.ByValue:
			word &^= wire.Captured
			if data, ok := captured.next(); ok && (p.Mode == api.In || f.Succeeded(call.Result)) {
				copy(b[p.Target:p.Target+p.TargetBytes], data)
				word |= wire.Captured
			}
		case p.Type.Class == api.String:
			word = text(word)
		default:
			copy(b[p.Offset:p.Offset+p.Bytes], passed[8*f.words[i]:])
			continue
		}
		binary.LittleEndian.PutUint64(b[p.Offset:], word)
	}
	if result = call.Result; f.Result.Class == api.String {
		result = text(result)
	}
	return b, result
}

// withoutUnread leaves out the arguments whose values are not known.
func (f *function) withoutUnread(args []record.Arg) []record.Arg {
	for i, word := range f.words {
		if word < 0 {
			args = slices.DeleteFunc(args, func(a record.Arg) bool { return a.Name == f.Params[i].Name })
		}
	}
	return args
}
