package summary

import (
	"cmp"
	"math"
	"slices"

	"gotrace/record"
)

// ClockTrack is the name of the telemetry counter that holds a GPU's clock.
const ClockTrack = "Shader clock"

// A Summary is a record.Sink that totals what it is given. Once it has seen
// a trace's names and tracks, it does not allocate.
type Summary struct {
	events, repaired, suspect int64
	first, last               record.Time

	calls         [record.CUDA + 1]table[tally]
	ranges        table[tally]
	gpuRanges     table[tally]
	kernels       table[kernel]
	copies, fills table[transfers]
	failures      map[failureKey]*Failure
	memory        map[deviceKey]*usage
	clock         tally

	gpus      map[deviceKey]*gpu
	streams   map[*record.Track]*stream
	lastTrack *record.Track
	lastState *stream
	nodes     int

	open    []Operation // on the host
	listed  int
	omitted int64
	sorter  sorter
}

type failureKey struct {
	name   string
	result record.Value
}

type deviceKey struct {
	process record.Process
	index   int
}

func (k deviceKey) compare(l deviceKey) int {
	return cmp.Or(cmp.Compare(k.process.Rank, l.process.Rank), cmp.Compare(k.process.Host, l.process.Host),
		cmp.Compare(k.process.PID, l.process.PID), cmp.Compare(k.index, l.index))
}

type transfers struct {
	tally
	bytes int64
}

// New returns an empty Summary.
func New() *Summary {
	return &Summary{
		first: math.MaxInt64, last: math.MinInt64,
		failures: map[failureKey]*Failure{},
		memory:   map[deviceKey]*usage{},
		gpus:     map[deviceKey]*gpu{},
		streams:  map[*record.Track]*stream{},
	}
}

// Write adds an event. It never fails.
func (s *Summary) Write(e *record.Event) error {
	s.events++
	s.first, s.last = min(s.first, e.Start), max(s.last, e.End)
	if e.Flags != 0 && !s.flagged(e) {
		return nil
	}
	switch c := e.Category; {
	case e.Kind == record.Counter:
		if c == record.Telemetry && e.Track.Name == ClockTrack && e.Value > 0 {
			s.clock.add(int64(e.Value))
		}
	case c == record.Memory:
		s.allocation(e)
	case e.Kind != record.Span:
	case c.IsCall():
		s.calls[c].get(e.Name).addEvent(e)
	case c.IsGPUWork():
		s.work(e)
	case c == record.Marker:
		s.ranges.get(rangeName(e.Name)).addEvent(e)
	case c == record.GPUMarker:
		s.gpuRanges.get(rangeName(e.Name)).addEvent(e)
	}
	return nil
}

// rangeName totals PyTorch's numbered steps as one range.
func rangeName(name string) string {
	const step = "ProfilerStep#"
	if len(name) > len(step) && name[:len(step)] == step {
		return step[:len(step)-1]
	}
	return name
}

// flagged notes an event's flags, and reports whether it goes into the totals.
func (s *Summary) flagged(e *record.Event) bool {
	if e.Flags&record.Repaired != 0 {
		s.repaired++
	}
	if e.Flags&record.Suspect != 0 {
		s.suspect++
	}
	if e.Flags&record.Failed != 0 {
		s.failure(e)
	}
	if e.Flags&record.Unfinished != 0 {
		s.unfinished(e)
		return false
	}
	return true
}

func (s *Summary) failure(e *record.Event) {
	key := failureKey{e.Name, e.Arg(record.ArgResult)}
	if s.failures[key] == nil && len(s.failures) >= maxNames {
		key = failureKey{name: Others}
	}
	f := s.failures[key]
	if f == nil {
		f = &Failure{Name: key.name, Result: key.result.String(), First: e.Start}
		s.failures[key] = f
	}
	f.Count++
	f.First = min(f.First, e.Start)
}

func (s *Summary) allocation(e *record.Event) {
	if e.Name != record.AllocName && e.Name != record.FreeName {
		return
	}
	key := deviceKey{*e.Track.Process, Host}
	if device := e.Arg(record.ArgDevice); device.Type() != record.TypeNone {
		key.index = int(device.Int())
	}
	u := s.memory[key]
	if u == nil {
		if len(s.memory) >= maxNames {
			return
		}
		u = &usage{limit: s.sorter.newWindow()}
		s.memory[key] = u
	}
	bytes := e.Arg(record.ArgBytes).Int()
	if e.Name == record.AllocName {
		u.allocations++
		u.bytes += bytes
	} else {
		bytes = -bytes
	}
	u.add(&s.sorter, e.Start, bytes)
}

// Result returns the totals so far. More events may follow.
func (s *Summary) Result(run *record.Run) *Result {
	if run == nil {
		run = &record.Run{}
	}
	r := &Result{
		Complete: run.Complete(), Dropped: run.TotalDropped(), Simulated: run.Simulated, Run: run,
		Events: s.events, Repaired: s.repaired, Suspect: s.suspect,
		Copies: totalTransfers(&s.copies), Fills: totalTransfers(&s.fills), Calls: s.totalCalls(),
		Ranges: rows(&s.ranges, s.describeRange, func(r Range) Stat { return r.Stat }),
		Failed: []Failure{}, Memory: []Memory{}, GPUs: []GPU{}, Graphs: []Graph{}, Queues: []Queue{},
		ClockMHz: loadedClock(s.clock.stat("").Histogram),
	}
	first, last := s.first, s.last
	if run.End > run.Start {
		first, last = min(first, run.Start), max(last, run.End)
	}
	if last >= first {
		r.Start, r.WallNS = first, int64(last-first)
	}
	r.Kernels.ByName = rows(&s.kernels, describeKernel, func(k Kernel) Stat { return k.Stat })
	for _, k := range r.Kernels.ByName {
		r.Kernels.Count += k.Count
		r.Kernels.TotalNS += k.TotalNS
	}
	for _, f := range s.failures {
		r.Failed = append(r.Failed, *f)
	}
	slices.SortFunc(r.Failed, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Result, b.Result))
	})
	for _, key := range sortedKeys(s.memory, deviceKey.compare) {
		m := Memory{Owner: OwnerOf(&key.process), Device: key.index}
		s.memory[key].describe(&s.sorter, &m)
		r.Memory = append(r.Memory, m)
	}
	r.InFlight, r.InFlightOmitted = s.openOnHost(), s.omitted
	for _, key := range sortedKeys(s.gpus, deviceKey.compare) {
		s.gpus[key].describe(s, r)
	}
	slices.SortStableFunc(r.Graphs, func(a, b Graph) int { return cmp.Compare(b.WorkNS, a.WorkNS) })
	return r
}

func (s *Summary) describeRange(name string, t *tally) Range {
	r := Range{Stat: t.stat(name)}
	if onGPU := s.gpuRanges.byName[name]; onGPU != nil {
		r.OnGPUNS = onGPU.total
	}
	return r
}

// loadedClock averages the samples of at least half the highest. An idle GPU
// clocks far lower, and how long it idled says nothing about its kernels.
func loadedClock(samples []Bucket) float64 {
	var sum, n int64
	for _, b := range samples {
		if b.NS*2 >= samples[len(samples)-1].NS {
			sum, n = sum+b.NS*b.Count, n+b.Count
		}
	}
	return math.Round(float64(sum) / float64(max(n, 1)))
}

func sortedKeys[K comparable, V any](m map[K]V, compare func(K, K) int) []K {
	keys := make([]K, 0, len(m))
	for k := range m {
		keys = append(keys, k)
	}
	slices.SortFunc(keys, compare)
	return keys
}

func totalTransfers(t *table[transfers]) (total Transfers) {
	total.ByName = rows(t, func(name string, x *transfers) Transfer { return Transfer{x.stat(name), x.bytes} },
		func(x Transfer) Stat { return x.Stat })
	for _, x := range total.ByName {
		total.Count += x.Count
		total.Bytes += x.Bytes
		total.TotalNS += x.TotalNS
	}
	return total
}

func (s *Summary) totalCalls() Calls {
	calls := Calls{ByCategory: map[string]int64{}, ByName: []Call{}}
	for i := range s.calls {
		category := record.Category(i)
		for name, t := range s.calls[i].byName {
			calls.ByName = append(calls.ByName, Call{t.stat(name), category.String()})
			calls.ByCategory[category.String()] += t.count
			if category == record.HIP || category == record.CUDA {
				calls.Count += t.count
				calls.TotalNS += t.total
			}
		}
	}
	slices.SortStableFunc(calls.ByName, func(a, b Call) int { return byTime(a.Stat, b.Stat) })
	return calls
}
