package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"gotrace/analysis/summary"
	"gotrace/internal/callname"
	"gotrace/internal/kernelname"
)

// A class is a kind of work.
type class int

const (
	kernel class = iota
	collective
	copying
	filling
	synchronisation
	blockingCopy
	allocation
	launchCall
	memory
)

func (c class) category() string {
	switch c {
	case kernel, collective:
		return "kernel"
	case copying:
		return "copy"
	case filling:
		return "fill"
	case memory:
		return "memory"
	}
	return "call"
}

// A series has one figure for each run of a side.
type series struct {
	count, ns, bytes []float64
	launches         []summary.Bucket
	kernel           *summary.Kernel // from the latest run that has it
}

func newSeries(runs int) series {
	return series{count: make([]float64, runs), ns: make([]float64, runs), bytes: make([]float64, runs)}
}

func (s *series) add(other *series) {
	for i := range s.count {
		s.count[i] += other.count[i]
		s.ns[i] += other.ns[i]
		s.bytes[i] += other.bytes[i]
	}
}

func (s *series) side() Side {
	return Side{Count: mean(s.count), NS: mean(s.ns), Bytes: mean(s.bytes), RunNS: s.ns, Launches: s.launches}
}

func (s *series) perLaunch() []float64 {
	return floats.DivTo(make([]float64, len(s.ns)), s.ns, s.count)
}

func (s *series) absent() bool { return slices.Max(s.count) == 0 && slices.Max(s.bytes) == 0 }

// An item is one kernel, direction of copy or function, on both sides.
type item struct {
	class          class
	name, baseName string
	base, head     series
}

type itemKey struct {
	category, name string
}

// layers says which kinds of work both sides recorded in the same way.
type layers struct{ kernels, blits, copies, bytes, calls, memory bool }

// gather lines up the two sides' work by name.
func gather(base, head []Run, have layers, ignored func(string) bool) []*item {
	byKey := map[itemKey]*item{}
	for _, isHead := range []bool{false, true} {
		runs := base
		if isHead {
			runs = head
		}
		for i, run := range runs {
			add := func(c class, name string, s *summary.Stat, bytes int64) *series {
				if ignored(s.Name) {
					return &series{}
				}
				key := itemKey{c.category(), name}
				it := byKey[key]
				if it == nil {
					it = &item{class: c, base: newSeries(len(base)), head: newSeries(len(head))}
					byKey[key] = it
				}
				it.name = s.Name
				side, steps := &it.base, float64(max(run.Steps, 1))
				if isHead {
					side = &it.head
				}
				side.count[i] += float64(s.Count) / steps
				// A launch with an impossible time counts as an average one.
				side.ns[i] += float64(s.TotalNS) * float64(s.Count) / float64(max(s.Count-s.Suspect, 1)) / steps
				if have.bytes || c == memory {
					side.bytes[i] += float64(bytes) / steps
				}
				side.launches = append(side.launches, s.Histogram...)
				return side
			}
			gatherRun(run.Summary, have, add)
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *item) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
}

const deviceMemory = "GPU memory allocated"

var callClasses = map[callname.Kind]class{
	callname.Synchronize: synchronisation, callname.BlockingCopy: blockingCopy,
	callname.Allocate: allocation, callname.Launch: launchCall,
}

func gatherRun(r *summary.Result, have layers, add func(class, string, *summary.Stat, int64) *series) {
	for i := range r.Kernels.ByName {
		k, c := &r.Kernels.ByName[i], kernel
		if k.Collective {
			c = collective
		}
		if name := kernelname.Plain(k.Name); have.blits || !strings.HasPrefix(name, "__amd_rocclr_") {
			add(c, name, &k.Stat, 0).kernel = k
		}
	}
	if have.copies {
		for c, list := range map[class][]summary.Transfer{copying: r.Copies.ByName, filling: r.Fills.ByName} {
			for _, t := range list {
				add(c, t.Name, &t.Stat, t.Bytes)
			}
		}
	}
	// Memory on the host is left out: there runtimes allocate for themselves, in
	// amounts that depend on timing. Its count is that of the calls.
	var bytes int64
	for _, m := range r.Memory {
		if m.Device != summary.Host {
			bytes += m.AllocatedBytes
		}
	}
	if have.memory {
		add(memory, deviceMemory, &summary.Stat{Name: deviceMemory}, bytes)
	}
	for _, call := range r.Calls.ByName {
		// Launch calls stand in for kernels only where none were recorded.
		if c, ok := callClasses[callname.KindOf(call.Name)]; ok && have.calls && (c != launchCall || !have.kernels) {
			add(c, call.Name, &call.Stat, 0)
		}
	}
}

// pairTriton matches Triton kernels whose trailing numbers changed, and
// returns the items with how many it matched. Items come in numeric order.
func pairTriton(items []*item) (_ []*item, paired int) {
	type family struct{ base, head []*item }
	families := map[string]*family{}
	for _, it := range items {
		stem, ok := kernelname.TritonStem(kernelname.Plain(it.name))
		if !ok || it.class != kernel {
			continue
		}
		if families[stem] == nil {
			families[stem] = &family{}
		}
		f := families[stem]
		if !it.base.absent() {
			f.base = append(f.base, it)
		}
		if !it.head.absent() {
			f.head = append(f.head, it)
		}
	}
	for _, f := range families {
		// Numbers shift together, so a family of the same size pairs in order
		// even where names recur. Otherwise only the leftovers can be paired.
		if len(f.base) != len(f.head) {
			f.base = slices.DeleteFunc(f.base, func(it *item) bool { return !it.head.absent() })
			f.head = slices.DeleteFunc(f.head, func(it *item) bool { return !it.base.absent() })
			f.base, f.head = sameCounts(f.base, f.head)
		}
		moved := make([]series, len(f.base))
		for i, it := range f.base {
			moved[i], it.base = it.base, newSeries(len(it.base.count))
		}
		for i, it := range f.head {
			if it.base = moved[i]; it != f.base[i] {
				it.baseName = f.base[i].name
				paired++
			}
		}
	}
	return slices.DeleteFunc(items, func(it *item) bool { return it.base.absent() && it.head.absent() }), paired
}

// sameCounts pairs, in order, the items that were launched equally often.
func sameCounts(base, head []*item) (from, to []*item) {
	for _, h := range head {
		if i := slices.IndexFunc(base, func(b *item) bool { return mean(b.base.count) == mean(h.head.count) }); i >= 0 {
			from, to = append(from, base[i]), append(to, h)
			base = slices.Delete(base, i, i+1)
		}
	}
	return from, to
}
