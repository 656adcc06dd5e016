package idle

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gotrace/analysis/summary"
	"gotrace/internal/callname"
	"gotrace/record"
)

// An Analysis is a record.Sink that explains idle time.
type Analysis struct {
	names     []name
	nameIndex map[nameKey]int32
	processes map[record.Process]*process
	last      *record.Process
	current   *process

	gpus     []GPU
	findings map[findingKey]*Finding
	calls    int64
}

type nameKey struct {
	text     string
	category record.Category
	pageable bool
}

type name struct {
	nameKey
	kind callname.Kind
}

type process struct {
	threads map[int64]*thread
	devices map[int]*device
	// shared has the ranges that belong to no one thread.
	shared []span
}

// A thread's lists are as they came until analysis, and layers afterwards.
type thread struct {
	calls, ranges, offCPU layer
}

type device struct {
	kernels          []span // fills among them
	copies, barriers layer
	busy             layer
}

// New returns an empty Analysis.
func New() *Analysis {
	return &Analysis{nameIndex: map[nameKey]int32{}, processes: map[record.Process]*process{}, findings: map[findingKey]*Finding{}}
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	v := m[key]
	if v == nil {
		v = new(V)
		m[key] = v
	}
	return v
}

func (a *Analysis) span(e *record.Event) span {
	key := nameKey{e.Name, e.Category, e.Category == record.Copy && pageable(e)}
	if strings.HasPrefix(e.Name, "ProfilerStep#") {
		key.text = "ProfilerStep"
	}
	index, ok := a.nameIndex[key]
	if !ok {
		index = int32(len(a.names))
		n := name{nameKey: key}
		if e.Category.IsCall() {
			n.kind = callname.KindOf(e.Name)
		}
		a.names, a.nameIndex[key] = append(a.names, n), index
	}
	return span{e.Start, max(e.Start, e.End), e.Correlation, index}
}

// pageable reports whether a copy's host memory is known not to be pinned.
func pageable(e *record.Event) bool {
	return e.Arg(record.ArgPageable).Bool() || strings.Contains(e.Arg("kind").String(), "Pageable")
}

// Write keeps what it needs of an event. It never fails.
func (a *Analysis) Write(e *record.Event) error {
	if e.Kind != record.Span {
		return nil
	}
	if e.Track.Process != a.last {
		a.last, a.current = e.Track.Process, entry(a.processes, *e.Track.Process)
		if a.current.threads == nil {
			a.current.threads, a.current.devices = map[int64]*thread{}, map[int]*device{}
		}
	}
	p, onThread := a.current, e.Track.Kind == record.ThreadTrack
	switch c := e.Category; {
	case c.IsGPUWork():
		if e.Flags&record.Unfinished != 0 || e.Track.Device == nil {
			break
		}
		switch d := entry(p.devices, e.Track.Device.Index); c {
		case record.Copy:
			d.copies = append(d.copies, a.span(e))
		case record.Barrier:
			d.barriers = append(d.barriers, a.span(e))
		default:
			d.kernels = append(d.kernels, a.span(e))
		}
	case onThread && (c.IsCall() && c != record.HSA || c == record.Recorder):
		t := entry(p.threads, e.Track.ID)
		t.calls = append(t.calls, a.span(e))
		a.calls++
	case onThread && c == record.Marker:
		t := entry(p.threads, e.Track.ID)
		t.ranges = append(t.ranges, a.span(e))
	case c == record.Sched && e.Name == record.StateRunnable:
		t := entry(p.threads, e.Track.ID)
		t.offCPU = append(t.offCPU, a.span(e))
	case c == record.Marker:
		p.shared = append(p.shared, a.span(e))
	}
	return nil
}

// Flush explains the processes seen so far and forgets their events. Calling
// it after each rank keeps memory to that of one.
func (a *Analysis) Flush() {
	for _, key := range slices.SortedFunc(maps.Keys(a.processes), func(p, q record.Process) int {
		return cmp.Or(cmp.Compare(p.Rank, q.Rank), cmp.Compare(p.Host, q.Host), cmp.Compare(p.PID, q.PID))
	}) {
		h := a.newHost(a.processes[key])
		for _, index := range slices.Sorted(maps.Keys(h.devices)) {
			if d := h.devices[index]; len(d.kernels) > 0 {
				a.gpus = append(a.gpus, GPU{summary.OwnerOf(&key), index, h.explain(d)})
			}
		}
	}
	clear(a.processes)
	a.last = nil
}

// Result flushes, and returns the explanation.
func (a *Analysis) Result() *Result {
	a.Flush()
	r := &Result{GPUs: append([]GPU{}, a.gpus...), Findings: []Finding{}, NoCalls: a.calls == 0}
	slices.SortStableFunc(r.GPUs, func(g, h GPU) int {
		if g.Rank == nil || h.Rank == nil {
			return 0
		}
		return cmp.Compare(*g.Rank, *h.Rank)
	})
	total := causes{}
	for _, g := range r.GPUs {
		r.SpanNS += g.SpanNS
		r.IdleNS += g.IdleNS
		r.Longest = longer(r.Longest, g.Longest)
		for _, c := range g.Causes {
			sum := total.of(c.Kind, c.Name)
			sum.NS, sum.Calls, sum.Longest = sum.NS+c.NS, sum.Calls+c.Calls, longer(sum.Longest, c.Longest)
		}
	}
	r.Causes = total.list(r.IdleNS)
	for _, f := range a.findings {
		if f.matters(r.SpanNS) {
			r.Findings = append(r.Findings, *f)
		}
	}
	slices.SortFunc(r.Findings, func(f, g Finding) int {
		return cmp.Or(cmp.Compare(g.CostNS, f.CostNS), cmp.Compare(f.Pattern, g.Pattern), cmp.Compare(f.Name, g.Name))
	})
	return r
}

func longer(a, b Stretch) Stretch {
	if b.NS > a.NS {
		return b
	}
	return a
}

type causeKey struct {
	kind Kind
	name string
}

type causes map[causeKey]*Cause

func (m causes) of(kind Kind, name string) *Cause {
	c := entry(m, causeKey{kind, name})
	c.Kind, c.Name = kind, name
	return c
}

func (m causes) list(idle int64) []Cause {
	list := []Cause{}
	for _, c := range m {
		c.Share = float64(c.NS) / float64(max(idle, 1))
		list = append(list, *c)
	}
	slices.SortFunc(list, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.NS, a.NS), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return list
}
