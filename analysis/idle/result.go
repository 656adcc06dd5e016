// Package idle explains the time in which a GPU ran no kernel, between its
// first kernel and its last. It uses repaired times, takes events in any
// order, and keeps about 40 bytes for each call, range and GPU operation until
// Flush.
//
// It is not part of the promised Go API, though its JSON form is stable.
package idle

import (
	"gotrace/analysis/summary"
	"gotrace/record"
)

// A Kind is a sort of cause.
type Kind string

// The kinds of cause.
const (
	InCall      Kind = "call"         // the host was in the named call, or restarting after it drained the GPU
	InRange     Kind = "range"        // the host was in no call, in the named range
	Elsewhere   Kind = "host"         // the host was in no call and no range
	OffCPU      Kind = "off_cpu"      // the host's thread was ready to run and had no CPU
	Recorder    Kind = "recorder"     // gotrace held the host up
	Copy        Kind = "copy"         // the next kernel, or the host, waited for the named copy
	OtherStream Kind = "stream"       // the next kernel was queued behind another stream's work
	LaunchBound Kind = "launch_bound" // the host was launching, or the GPU was starting a kernel
	Unexplained Kind = "unexplained"
)

// Result has the totals over all GPUs, and each GPU's own. Times with the
// suffix "at" are from the start of the trace's clock.
type Result struct {
	Breakdown
	GPUs     []GPU     `json:"gpus"`
	Findings []Finding `json:"findings"`
	// NoCalls is set when the trace has no calls to explain anything with.
	NoCalls bool `json:"no_calls,omitempty"`
}

// A Breakdown splits idle time into causes, which add up to it, largest first.
type Breakdown struct {
	SpanNS  int64   `json:"span_ns"`
	IdleNS  int64   `json:"idle_ns"`
	Causes  []Cause `json:"causes"`
	Longest Stretch `json:"longest"`
}

// A GPU is one process's use of one device.
type GPU struct {
	summary.Owner
	Device int `json:"device"`
	Breakdown
}

// A Cause is one reason for idleness.
type Cause struct {
	Kind  Kind    `json:"kind"`
	Name  string  `json:"name,omitempty"`
	NS    int64   `json:"idle_ns"`
	Share float64 `json:"share"` // of idle time
	// Calls is how often the named call was made.
	Calls   int64   `json:"calls,omitempty"`
	Longest Stretch `json:"longest"`
}

// A Stretch is a place to look.
type Stretch struct {
	At record.Time `json:"at_ns"`
	NS int64       `json:"duration_ns"`
}

// A Pattern is a habit that costs GPU time.
type Pattern string

// The patterns.
const (
	Synchronisation Pattern = "synchronisation"
	Allocation      Pattern = "allocation"
	PageableCopies  Pattern = "pageable_copies"
	TinyKernels     Pattern = "tiny_kernels"
)

// A Finding is a pattern in the trace. The costs of findings may overlap.
type Finding struct {
	Pattern Pattern `json:"pattern"`
	Name    string  `json:"name"` // the call, the copy, or the commonest tiny kernel
	Count   int64   `json:"count"`
	// CostNS is the idle time that goes with it.
	CostNS int64   `json:"cost_ns"`
	Worst  Stretch `json:"worst"`
	// Range is the innermost range around the worst case.
	Range string `json:"range,omitempty"`
}
