//go:build linux

package correlate

import (
	"strings"
	"sync"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
	"gotrace/tracer/rccl"
)

// work is the GPU work that a function asks for.
type work uint8

const (
	otherWork work = iota
	launchWork
	replayWork
	copyWork
	fillWork
)

// A function is an API's function with what it means to correlation.
type function struct {
	*api.Func
	category   record.Category
	work       work
	collective bool
	perThread  bool // the null stream means the calling thread's own
	streamAt   int  // the offset of its stream among the arguments, or -1
	transfer   *hip.TransferReader
	// effect applies what a successful call did to streams, graphs and the like.
	effect func(p *Process, t *thread, f *function, call *record.Event)
}

const describedAPIs = wire.APIRCCL + 1

// functions returns the tables by which a Call's ID is looked up. Each is
// built when its API is first called.
var functions = [describedAPIs]func() []function{
	wire.APIHIP:  table(hip.API),
	wire.APIHSA:  table(hsa.API),
	wire.APIRCCL: table(rccl.API),
}

func table(description func() *api.API) func() []function {
	return sync.OnceValue(func() []function {
		a := description()
		list := make([]function, len(a.Funcs))
		for i, f := range a.Funcs {
			name, perThread := strings.CutSuffix(f.Name, "_spt")
			list[i] = function{
				Func: f, category: a.Category, collective: f.Has("collective"),
				perThread: perThread, streamAt: -1, effect: effectOf(name),
			}
			for tag, w := range map[string]work{"launch": launchWork, "replay": replayWork, "copy": copyWork, "fill": fillWork} {
				if f.Has(tag) {
					list[i].work = w
				}
			}
			for _, param := range f.Params {
				if param.Type.Name == "stream" {
					list[i].streamAt = param.Offset
				}
			}
			if f.Has("bytes") || f.Has("copy") || f.Has("fill") {
				list[i].transfer = hip.NewTransferReader(f)
			}
		}
		return list
	})
}

func effectOf(name string) func(*Process, *thread, *function, *record.Event) {
	switch name {
	case "hipStreamCreate", "hipStreamCreateWithFlags", "hipStreamCreateWithPriority",
		"hipExtStreamCreateWithCUMask", "hipExecutionCtxStreamCreate":
		return (*Process).streamCreated
	case "hipStreamDestroy":
		return (*Process).streamDestroyed
	case "hipHostRegister", "hipHostUnregister":
		return (*Process).hostRegistered
	case "hipConfigureCall":
		return (*Process).launchConfigured
	case "__hipRegisterFunction", "hipModuleGetFunction":
		return (*Process).functionNamed
	case "hipStreamBeginCapture", "hipStreamBeginCaptureToGraph":
		return (*Process).captureBegan
	case "hipStreamEndCapture":
		return (*Process).captureEnded
	case "hipGraphCreate", "hipGraphClone":
		return (*Process).graphCreated
	case "hipGraphInstantiate", "hipGraphInstantiateWithFlags", "hipGraphInstantiateWithParams", "hipGraphExecUpdate":
		return (*Process).graphInstantiated
	case "hipGraphDestroy", "hipGraphExecDestroy":
		return (*Process).graphDestroyed
	case "hipGraphAddKernelNode", "hipGraphAddChildGraphNode",
		"hipGraphAddMemcpyNode", "hipGraphAddMemcpyNode1D", "hipGraphAddMemcpyNodeFromSymbol",
		"hipGraphAddMemcpyNodeToSymbol", "hipDrvGraphAddMemcpyNode",
		"hipGraphAddMemsetNode", "hipDrvGraphAddMemsetNode":
		return (*Process).nodeAdded
	case "hipGraphDestroyNode", "hipGraphNodeSetEnabled":
		return (*Process).nodeRemoved
	case "ncclGroupStart", "ncclGroupEnd":
		return (*Process).groupChanged
	}
	return nil
}
