package summary

import (
	"cmp"
	"slices"
	"strings"

	"gotrace/internal/kernelname"
	"gotrace/record"
)

// argCandidate marks unfinished work of which any may have been running.
const argCandidate = "candidate"

// Limits on what is kept apart. Work beyond them is still in the other totals.
const (
	maxNodes    = 1 << 17
	maxQueues   = 1 << 12 // on one GPU
	maxCounters = 1 << 10 // of one kernel
)

// A gpu is one process's use of one device.
type gpu struct {
	process *record.Process
	device  record.Device
	busy    busy
	queues  map[int64]*queue
	graphs  map[int64]*graph
}

// A stream saves looking up a track's GPU and latest queue.
type stream struct {
	gpu   *gpu
	queue *queue
}

type kernel struct {
	tally
	Resources
	collective bool
	counters   map[string]*mean
}

type mean struct{ sum, n float64 }

// details are the arguments of GPU work that say where it ran.
type details struct {
	queue       int64
	graph, node int64
	inGraph     bool
	capturedIn  string
}

func (s *Summary) stream(t *record.Track) *stream {
	if t == s.lastTrack {
		return s.lastState
	}
	state := s.streams[t]
	if state == nil {
		var device record.Device
		if t.Device != nil {
			device = *t.Device
		}
		key := deviceKey{*t.Process, device.Index}
		g := s.gpus[key]
		if g == nil {
			g = &gpu{t.Process, device, newBusy(&s.sorter), map[int64]*queue{}, map[int64]*graph{}}
			s.gpus[key] = g
		}
		state = &stream{gpu: g}
		s.streams[t] = state
	}
	s.lastTrack, s.lastState = t, state
	return state
}

func (s *Summary) work(e *record.Event) {
	var k *kernel
	if e.Category == record.Kernel {
		if k = s.kernels.get(e.Name); k.count == 0 {
			k.collective = kernelname.IsCollective(e.Name)
		}
		k.addEvent(e)
	}
	d := details{queue: e.Track.ID}
	var bytes int64
	for i := range e.Args {
		switch arg := &e.Args[i]; arg.Name {
		case record.ArgDevice, record.ArgStream, record.ArgSymbol, record.ArgGrid, record.ArgBlock:
		case record.ArgQueue:
			d.queue = arg.Value.Int()
		case record.ArgGraph:
			d.graph, d.inGraph = arg.Value.Int(), true
		case record.ArgNode:
			d.node = arg.Value.Int()
		case record.ArgCapturedIn:
			d.capturedIn = arg.Value.String()
		case record.ArgBytes:
			bytes = arg.Value.Int()
		default:
			if k != nil {
				k.argument(arg, e)
			}
		}
	}

	state := s.stream(e.Track)
	state.queueOf(d.queue).finish(e, &d)
	if d.inGraph {
		s.replay(state.gpu, e, &d)
	}
	class := transfer
	switch {
	case k != nil && k.collective:
		class = collective
	case k != nil:
		class = compute
	case e.Category == record.Barrier:
		return
	default:
		table := &s.copies
		if e.Category == record.Fill {
			table = &s.fills
		}
		t := table.get(e.Name)
		t.addEvent(e)
		t.bytes += bytes
	}
	state.gpu.busy.add(&s.sorter, e.Start, e.End, class)
}

func (k *kernel) argument(arg *record.Arg, e *record.Event) {
	switch arg.Name {
	case record.ArgVGPRs:
		k.VGPRs = max(k.VGPRs, arg.Value.Int())
	case record.ArgAGPRs:
		k.AGPRs = max(k.AGPRs, arg.Value.Int())
	case record.ArgSGPRs:
		k.SGPRs = max(k.SGPRs, arg.Value.Int())
	case record.ArgLDS:
		k.LDS = max(k.LDS, arg.Value.Int())
	case record.ArgScratch:
		k.Scratch = max(k.Scratch, arg.Value.Int())
	case record.ArgCollective:
		k.collective = true
	case record.ArgOccupancy:
		if waves := arg.Value.Float(); finite(waves) && (k.Occupancy == 0 || waves < k.Occupancy) {
			k.Occupancy, k.OccupancyLimit = waves, e.Arg(record.ArgOccupancyLimit).String()
		}
	default:
		if name, ok := strings.CutPrefix(arg.Name, record.ArgCounterPrefix); ok {
			k.counter(name, arg.Value.Float())
		}
	}
}

// finite reports whether JSON can hold v, even summed many times.
func finite(v float64) bool { return v > -1e280 && v < 1e280 }

func (k *kernel) counter(name string, value float64) {
	m := k.counters[name]
	if !finite(value) || m == nil && len(k.counters) >= maxCounters {
		return
	}
	if m == nil {
		if m = new(mean); k.counters == nil {
			k.counters = map[string]*mean{}
		}
		k.counters[name] = m
	}
	m.sum += value
	m.n++
}

func describeKernel(name string, k *kernel) Kernel {
	out := Kernel{Stat: k.stat(name), Collective: k.collective, Resources: k.Resources}
	for counter, m := range k.counters {
		if out.Counters == nil {
			out.Counters = map[string]float64{}
		}
		out.Counters[counter] = m.sum / m.n
	}
	return out
}

func (g *gpu) describe(s *Summary, r *Result) {
	if g.busy.last >= g.busy.first {
		out := GPU{Owner: OwnerOf(g.process), Device: g.device}
		// A reader may learn the model only after the events.
		if i := slices.IndexFunc(r.Run.Devices, func(d record.Device) bool { return d.Index == g.device.Index }); i >= 0 && g.device.Model == "" {
			out.Device = r.Run.Devices[i]
		}
		g.busy.describe(&s.sorter, &out)
		r.GPUs = append(r.GPUs, out)
	}
	for _, id := range sortedKeys(g.graphs, cmp.Compare) {
		r.Graphs = append(r.Graphs, g.graphs[id].describe(id, g.process))
	}
	for _, id := range sortedKeys(g.queues, cmp.Compare) {
		g.queues[id].describe(g, r)
	}
}

// A graph totals replays, which it tells apart by their correlation ids.
type graph struct {
	nodes map[int64]*node
	// The work of a few replays may be interleaved.
	recent [8]replay
	latest int
	onGPU  tally
}

type node struct {
	tally
	name, capturedIn string
}

type replay struct {
	id         record.CorrelationID
	start, end record.Time
}

func (s *Summary) replay(on *gpu, e *record.Event, d *details) {
	g := on.graphs[d.graph]
	if g == nil {
		if s.nodes >= maxNodes {
			return
		}
		g = &graph{nodes: map[int64]*node{}}
		on.graphs[d.graph] = g
	}
	n := g.nodes[d.node]
	if n == nil && s.nodes < maxNodes {
		n = &node{name: e.Name, capturedIn: d.capturedIn}
		g.nodes[d.node] = n
		s.nodes++
	}
	if n != nil {
		n.addEvent(e)
	}
	if e.Correlation == 0 {
		return
	}
	for age := range len(g.recent) {
		if r := &g.recent[(g.latest+len(g.recent)-age)%len(g.recent)]; r.id == e.Correlation {
			r.start, r.end = min(r.start, e.Start), max(r.end, e.End)
			return
		}
	}
	g.latest = (g.latest + 1) % len(g.recent)
	if oldest := g.recent[g.latest]; oldest.id != 0 {
		g.onGPU.add(int64(oldest.end - oldest.start))
	}
	g.recent[g.latest] = replay{e.Correlation, e.Start, e.End}
}

func (g *graph) describe(id int64, p *record.Process) Graph {
	out := Graph{Owner: OwnerOf(p), ID: id}
	for _, id := range sortedKeys(g.nodes, cmp.Compare) {
		n := g.nodes[id]
		out.Nodes = append(out.Nodes, Node{n.stat(n.name), id, n.capturedIn})
		out.Replays = max(out.Replays, n.count)
		out.WorkNS += n.total
	}
	slices.SortStableFunc(out.Nodes, func(a, b Node) int { return cmp.Compare(b.TotalNS, a.TotalNS) })
	onGPU := g.onGPU
	onGPU.counts = slices.Clone(onGPU.counts)
	for _, r := range g.recent {
		if r.id != 0 {
			onGPU.add(int64(r.end - r.start))
		}
	}
	// More pieces than replays means that the work came too far out of order.
	if onGPU.count <= out.Replays {
		out.OnGPU = onGPU.stat("")
	}
	return out
}
