// Package summary totals a trace as it streams past, in any order of events
// and in bounded memory.
//
// Sums and quantiles use durations as measured, and leave out those flagged
// Suspect. Busy time uses repaired times. Unfinished work is in InFlight only.
//
// It is not part of the promised Go API, though its JSON form is stable.
package summary

import "gotrace/record"

// Result is the summary of one run. Its lists are in falling order of time,
// unless they say otherwise.
type Result struct {
	Complete  bool  `json:"complete"`
	Dropped   int64 `json:"dropped"`
	Simulated bool  `json:"simulated"`
	// Run has the causes of any loss, and the run's other details.
	Run    *record.Run `json:"run"`
	Events int64       `json:"events"`
	// Start is when the run began, or else its first event.
	Start  record.Time `json:"start_ns"`
	WallNS int64       `json:"wall_ns"`
	// Repaired counts spans with impossible times, and Suspect those of them
	// that are in no sum.
	Repaired int64 `json:"repaired"`
	Suspect  int64 `json:"suspect"`

	GPUs     []GPU     `json:"gpus"`
	Kernels  Kernels   `json:"kernels"`
	Copies   Transfers `json:"copies"`
	Fills    Transfers `json:"fills"`
	Calls    Calls     `json:"calls"`
	Failed   []Failure `json:"failed_calls"`
	Ranges   []Range   `json:"ranges"`
	Graphs   []Graph   `json:"graphs"`
	Memory   []Memory  `json:"memory"`
	ClockMHz float64   `json:"gpu_clock_mhz,omitempty"` // the mean of the samples taken under load

	// InFlight lists each thread's open ranges and calls, outermost first, then
	// each queue's unfinished work, oldest first.
	InFlight []Operation `json:"in_flight"`
	// InFlightOmitted counts what was too much to list.
	InFlightOmitted int64   `json:"in_flight_omitted,omitempty"`
	Queues          []Queue `json:"stopped_queues"`
}

// A Stat totals the spans of one name. Quantiles are within 2%.
type Stat struct {
	Name     string `json:"name"`
	Count    int64  `json:"count"`
	TotalNS  int64  `json:"total_ns"`
	MinNS    int64  `json:"min_ns"`
	MedianNS int64  `json:"median_ns"`
	P99NS    int64  `json:"p99_ns"`
	MaxNS    int64  `json:"max_ns"`
	// Suspect is how many of Count are in no time.
	Suspect int64 `json:"suspect,omitempty"`
	// Histogram is in rising order of duration.
	Histogram []Bucket `json:"-"`
}

// A Bucket is how many spans took about NS.
type Bucket struct{ NS, Count int64 }

// Others is the name under which spans are totalled once there are too many
// distinct names.
const Others = "(other names)"

// An Owner is the process that something belongs to.
type Owner struct {
	PID  int    `json:"pid"`
	Host string `json:"host,omitempty"`
	Rank *int   `json:"rank,omitempty"`
}

// OwnerOf returns p as an Owner.
func OwnerOf(p *record.Process) Owner {
	o := Owner{PID: p.PID, Host: p.Host}
	if p.Rank != record.NoRank {
		o.Rank = &p.Rank
	}
	return o
}

// A GPU is how one process used one device, from its first operation there to
// its last. Time in which kinds of work overlap goes to the first of compute,
// collectives and copies, so the three add up to BusyNS.
type GPU struct {
	Owner
	Device       record.Device `json:"device"`
	SpanNS       int64         `json:"span_ns"`
	BusyNS       int64         `json:"busy_ns"`
	ComputeNS    int64         `json:"compute_ns"`
	CollectiveNS int64         `json:"collective_ns"`
	CopyNS       int64         `json:"copy_ns"`
	// UpperBound is set when work came so far out of order that some overlap
	// could not be taken off.
	UpperBound bool `json:"busy_is_upper_bound,omitempty"`
}

// Kernels totals the finished kernels, collectives included.
type Kernels struct {
	Count   int64    `json:"count"`
	TotalNS int64    `json:"total_ns"`
	ByName  []Kernel `json:"by_name"`
}

// A Kernel totals the launches of one kernel.
type Kernel struct {
	Stat
	Collective bool `json:"collective,omitempty"`
	Resources
	// Counters holds each hardware counter's mean over the launches measured.
	Counters map[string]float64 `json:"counters,omitempty"`
}

// Resources are the most that any launch used, and the lowest occupancy.
type Resources struct {
	VGPRs          int64   `json:"vgprs,omitempty"`
	AGPRs          int64   `json:"agprs,omitempty"`
	SGPRs          int64   `json:"sgprs,omitempty"`
	LDS            int64   `json:"lds,omitempty"`
	Scratch        int64   `json:"scratch,omitempty"`
	Occupancy      float64 `json:"occupancy,omitempty"`
	OccupancyLimit string  `json:"occupancy_limit,omitempty"`
}

// Transfers totals copies or fills.
type Transfers struct {
	Count   int64      `json:"count"`
	Bytes   int64      `json:"bytes"`
	TotalNS int64      `json:"total_ns"`
	ByName  []Transfer `json:"by_name"`
}

// A Transfer totals the copies in one direction.
type Transfer struct {
	Stat
	Bytes int64 `json:"bytes"`
}

// Calls totals the finished calls. Count and TotalNS are of HIP and CUDA
// alone, since those make the calls of the other layers or are made by them.
type Calls struct {
	Count      int64            `json:"count"`
	TotalNS    int64            `json:"total_ns"`
	ByCategory map[string]int64 `json:"by_category"`
	ByName     []Call           `json:"by_name"`
}

// A Call totals the calls of one function.
type Call struct {
	Stat
	Category string `json:"category"`
}

// A Range totals the host's time in the ranges of one name.
type Range struct {
	Stat
	// OnGPUNS is the time from the first GPU work that each launched to the last,
	// summed over streams.
	OnGPUNS int64 `json:"on_gpu_ns,omitempty"`
}

// A Failure counts the calls of a function that returned one error.
type Failure struct {
	Name   string      `json:"name"`
	Result string      `json:"result"`
	Count  int64       `json:"count"`
	First  record.Time `json:"first_ns"`
}

// A Graph totals the replays of one graph.
type Graph struct {
	Owner
	ID      int64 `json:"graph"`
	Replays int64 `json:"replays"`
	// OnGPU is the time from each replay's first start to its last end.
	OnGPU  Stat   `json:"on_gpu"`
	WorkNS int64  `json:"work_ns"` // the sum over its nodes
	Nodes  []Node `json:"nodes"`
}

// A Node totals one node of a graph.
type Node struct {
	Stat
	ID         int64  `json:"node"`
	CapturedIn string `json:"captured_in,omitempty"`
}

// Host is the Device of memory that is not on a GPU.
const Host = -1

// Memory is what one process allocated on one device while it was traced.
type Memory struct {
	Owner
	Device         int   `json:"device"`
	Allocations    int64 `json:"allocations"`
	AllocatedBytes int64 `json:"allocated_bytes"`
	PeakBytes      int64 `json:"peak_bytes"`
	UnfreedBytes   int64 `json:"unfreed_bytes"`
}

// An Operation is one call, range or piece of GPU work.
type Operation struct {
	Name     string `json:"name"`
	Category string `json:"category"`
	Owner
	Thread     *int64      `json:"thread,omitempty"`
	Device     *int        `json:"device,omitempty"`
	Stream     *int64      `json:"stream,omitempty"`
	Queue      *int64      `json:"queue,omitempty"`
	Position   *int64      `json:"position,omitempty"`
	Graph      *int64      `json:"graph,omitempty"`
	Node       *int64      `json:"node,omitempty"`
	CapturedIn string      `json:"captured_in,omitempty"`
	Grid       string      `json:"grid,omitempty"`
	Start      record.Time `json:"start_ns"`
	End        record.Time `json:"end_ns"`
	// Candidate marks one of several of which any may have been running.
	Candidate bool `json:"candidate,omitempty"`
}

// A Queue is a GPU queue that had unfinished work when the trace ended.
type Queue struct {
	Owner
	Device       int        `json:"device"`
	Queue        int64      `json:"queue"`
	Finished     int64      `json:"finished"`
	LastFinished *Operation `json:"last_finished,omitempty"`
	// Either FirstUnfinished is known, or it is one of Candidates.
	FirstUnfinished *Operation  `json:"first_unfinished,omitempty"`
	Candidates      []Operation `json:"candidates,omitempty"`
	// Behind counts the rest of the unfinished work.
	Behind int64 `json:"behind"`
}
