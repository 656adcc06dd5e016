// Package cuda describes the functions of CUDA's runtime and driver. Its csrc
// folder holds the client of CUPTI and NVTX that runs in the traced process. It
// is private to the recorder, and not part of the promised API.
//
// CUPTI reports every call with a number and a struct of its parameters. The
// descriptions, in the format of package api, lay those structs out. Their
// tags are:
//
//	id=N,... perthread=N   CUPTI's numbers for it, and for its twin with a per-thread default stream
//	launch copy fill       it asks for one GPU operation
//	replay batch           it asks for a graph's operations, or for many copies
//	stream=ARG             where its stream is, if not in a parameter of that type
//	alloc=POOL bytes=A*B   it allocates; its first argument is the address
//	free destroy           its first argument is memory, or a stream, that ends
//	sync sync=stream|context   it waits for the GPU: for all earlier work of that, if named
//	resume pause           it opens or closes the window
//	always poll            as in package api
//	ignore                 it is not recorded
package cuda

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
)

var (
	//go:embed runtime.txt
	runtimeText string
	//go:embed driver.txt
	driverText string

	runtimeAPI = api.Lazy(record.CUDA, runtimeText)
	driverAPI  = api.Lazy(record.CUDA, driverText)
)

// A Function is a description under one of its numbers.
type Function struct {
	*api.Func
	// PerThread is set if the null stream means the calling thread's own.
	PerThread bool
}

// Functions returns the described functions by their number on the wire.
var Functions = sync.OnceValue(func() map[uint32]Function {
	all := map[uint32]Function{}
	for first, a := range map[uint32]*api.API{0: runtimeAPI(), wire.CUDADriver: driverAPI()} {
		for _, f := range a.Funcs {
			for _, tag := range []string{"id", "perthread"} {
				for digits := range strings.SplitSeq(f.Tags[tag], ",") {
					if id, err := strconv.ParseUint(digits, 10, 32); err == nil {
						all[first+uint32(id)] = Function{f, tag == "perthread"}
					}
				}
			}
		}
	}
	return all
})

// Lookup returns the function with that number. One that is not described has
// no parameters, and described is false.
func Lookup(number uint32) (f Function, described bool) {
	if f, ok := Functions()[number]; ok {
		return f, true
	}
	if number >= wire.CUDADriver {
		return Function{Func: driverAPI().Func("other")}, false
	}
	return Function{Func: runtimeAPI().Func("other")}, false
}

// Stream returns the name of the argument that is the stream of f's work, or "".
func (f Function) Stream() string {
	for _, p := range f.Params {
		if p.Type.Name == "stream" {
			return p.Name
		}
	}
	return f.Tags["stream"]
}

// Bytes returns how much a call of f allocated.
func (f Function) Bytes(call *record.Event) uint64 {
	bytes := uint64(1)
	for factor := range strings.SplitSeq(f.Tags["bytes"], "*") {
		bytes *= call.Arg(factor).Uint()
	}
	return bytes
}
