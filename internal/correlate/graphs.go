//go:build linux

package correlate

import (
	"hash/maphash"
	"slices"
	"strings"

	"gotrace/record"
	"gotrace/tracer/hip"
)

// graphs is a process's state for graphs. A replay's packets say nothing of
// nodes, so the graph is rebuilt from the calls that made it, and each of a
// replay's operations is matched with the first unused node of its kind.
type graphs struct {
	kernelKeys  map[uint64]nodeKey // by host function or hipFunction_t
	definitions map[uint64]*graph  // by hipGraph_t
	executables map[uint64]*executable
	captures    []capture // in the order that they began
	instances   int64
	// edited is set once a node has been removed or disabled somewhere. Its
	// graph is not known, so no graph's kernel count can be relied on.
	edited bool
}

func (g *graphs) init() {
	g.kernelKeys, g.definitions, g.executables = map[uint64]nodeKey{}, map[uint64]*graph{}, map[uint64]*executable{}
}

// A nodeKey is the hash of a kernel's symbol, or one of these.
type nodeKey uint64

const (
	unknownKey nodeKey = iota
	copyKey
	fillKey
)

var keySeed = maphash.MakeSeed()

func keyOf(symbol string) nodeKey { return nodeKey(maphash.String(keySeed, symbol)) }

type node struct {
	key        nodeKey
	capturedIn string
	transfer   hip.Transfer
}

type graph struct {
	nodes   []node
	kernels int64
}

type capture struct {
	stream uint64
	graph  *graph
}

// An executable is an instantiated graph.
type executable struct {
	number  int64
	kernels int64
	unused  map[nodeKey][]node
	matched []*node // by position in a replay
}

// A replay is one launch of a graph.
type replay struct {
	*executable
	counted bool
	nodes   uint32 // operations so far
}

func (r *replay) expected() int64 {
	if !r.counted {
		return 0
	}
	return r.kernels
}

// next returns the number of the replay's next operation, and its node if known.
func (r *replay) next(key nodeKey) (uint32, *node) {
	position := r.nodes
	r.nodes++
	if int(position) == len(r.matched) {
		var match *node
		if nodes := r.unused[key]; len(nodes) > 0 {
			match, r.unused[key] = &nodes[0], nodes[1:]
		}
		r.matched = append(r.matched, match)
	}
	if match := r.matched[position]; match != nil && match.key == key {
		return position, match
	}
	return position, nil
}

func (p *Process) startReplay(handle uint64) *replay {
	x := p.executables[handle]
	if x == nil {
		x = p.instantiate(handle, &graph{})
	}
	return &replay{executable: x, counted: !p.edited}
}

func (p *Process) instantiate(handle uint64, g *graph) *executable {
	p.instances++
	x := &executable{number: p.instances, kernels: g.kernels, unused: map[nodeKey][]node{}}
	for _, n := range g.nodes {
		x.unused[n.key] = append(x.unused[n.key], n)
	}
	p.executables[handle] = x
	return x
}

func (p *Process) definition(handle record.Value) *graph {
	g := p.definitions[handle.Uint()]
	if g == nil {
		g = &graph{}
		p.definitions[handle.Uint()] = g
	}
	return g
}

func (p *Process) functionNamed(_ *thread, f *function, call *record.Event) {
	if f.Name == "hipModuleGetFunction" {
		p.kernelKeys[call.Arg("function").Uint()] = keyOf(call.Arg("kname").String())
	} else {
		p.kernelKeys[call.Arg("hostFunction").Uint()] = keyOf(call.Arg("deviceName").String())
	}
}

func (p *Process) captureBegan(_ *thread, _ *function, call *record.Event) {
	if call.Flags&record.Failed != 0 {
		return
	}
	c := capture{call.Arg("stream").Uint(), &graph{}}
	if into := call.Arg("graph"); into.Uint() != 0 {
		c.graph = p.definition(into)
	}
	p.captures = append(p.captures, c)
}

func (p *Process) captureOn(stream uint64) int {
	return slices.IndexFunc(p.captures, func(c capture) bool { return c.stream == stream })
}

func (p *Process) captureEnded(_ *thread, _ *function, call *record.Event) {
	i := p.captureOn(call.Arg("stream").Uint())
	if i < 0 {
		return
	}
	if call.Flags&record.Failed == 0 {
		p.definitions[call.Arg("pGraph").Uint()] = p.captures[i].graph
	}
	p.captures = slices.Delete(p.captures, i, i+1)
}

// captured adds a call that submitted nothing to the graph being captured, if
// there is one. A stream that joined a capture through an event counts to the
// latest; with several under way that is a guess, so counts are given up.
func (p *Process) captured(t *thread, f *function, call *record.Event) bool {
	if len(p.captures) == 0 || f.streamAt < 0 && f.work != launchWork {
		return false
	}
	var stream uint64
	for _, arg := range call.Args {
		if strings.HasSuffix(arg.Name, "tream") {
			stream = arg.Value.Uint()
		}
	}
	i := p.captureOn(stream)
	if i < 0 {
		i = len(p.captures) - 1
		p.edited = p.edited || i > 0
	}
	g, n := p.captures[i].graph, node{capturedIn: t.innermost().fullName()}
	switch f.work {
	case launchWork:
		n.key = p.kernelKeys[call.Args[0].Value.Uint()]
		g.kernels++
	case copyWork:
		n.key, n.transfer = copyKey, f.transfer.Read(call)
	case fillWork:
		n.key, n.transfer = fillKey, f.transfer.Read(call)
	default:
		return true
	}
	g.nodes = append(g.nodes, n)
	return true
}

func (p *Process) graphCreated(_ *thread, _ *function, call *record.Event) {
	g := &graph{}
	if original := p.definitions[call.Arg("originalGraph").Uint()]; original != nil {
		g = &graph{slices.Clone(original.nodes), original.kernels}
	}
	p.definitions[call.Args[0].Value.Uint()] = g
}

func (p *Process) graphInstantiated(_ *thread, f *function, call *record.Event) {
	handle := call.Args[0].Value.Uint()
	old := p.executables[handle]
	x := p.instantiate(handle, p.definition(call.Args[1].Value))
	if f.Name == "hipGraphExecUpdate" && old != nil {
		x.number = old.number
		p.instances--
	}
}

func (p *Process) graphDestroyed(_ *thread, f *function, call *record.Event) {
	if handle := call.Args[0].Value.Uint(); f.Name == "hipGraphDestroy" {
		delete(p.definitions, handle)
	} else {
		delete(p.executables, handle)
	}
}

func (p *Process) nodeAdded(t *thread, f *function, call *record.Event) {
	const mostNodes = 1 << 22
	g, n := p.definition(call.Args[1].Value), node{capturedIn: t.innermost().fullName()}
	switch {
	case f.Name == "hipGraphAddChildGraphNode":
		if child := p.definition(call.Arg("childGraph")); len(g.nodes)+len(child.nodes) < mostNodes {
			g.nodes, g.kernels = append(g.nodes, child.nodes...), g.kernels+child.kernels
		}
		return
	case f.Name == "hipGraphAddKernelNode":
		n.key = p.kernelKeys[call.Arg("pNodeParams.func").Uint()]
		g.kernels++
	case strings.Contains(f.Name, "Memset"):
		n.key, n.transfer = fillKey, f.transfer.Read(call)
	default:
		n.key, n.transfer = copyKey, f.transfer.Read(call)
	}
	g.nodes = append(g.nodes, n)
}

func (p *Process) nodeRemoved(*thread, *function, *record.Event) { p.edited = true }
