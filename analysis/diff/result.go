// Package diff compares two sets of runs, and decides whether the second is
// a regression. Work is compared exactly. Time is compared with the run as
// the sample, since the launches within one run share its clocks and its
// memory layout. docs/guide/gate.md gives the method.
//
// It is not part of the promised Go API, though its JSON form is stable.
package diff

import (
	"slices"

	"gotrace/analysis/summary"
)

// A Run is one execution of the program.
type Run struct {
	Name    string
	Summary *summary.Result
	// With Steps set, Summary covers that many steps, which took StepNS each.
	Steps  int
	StepNS float64
}

// A Verdict is the outcome for a comparison, or for one part of it.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Inconclusive Verdict = "inconclusive"
	Regression   Verdict = "regression"
)

func (v Verdict) severity() int {
	return max(slices.Index([]Verdict{Pass, Inconclusive, Regression}, v), 0)
}

func worse(a, b Verdict) Verdict {
	if b.severity() > a.severity() {
		return b
	}
	return a
}

func milder(a, b Verdict) Verdict {
	if b.severity() < a.severity() {
		return b
	}
	return a
}

// A Kind is how something changed.
type Kind string

// The kinds of change.
const (
	Slower  Kind = "slower"
	Faster  Kind = "faster"
	Added   Kind = "added"
	Removed Kind = "removed"
	Count   Kind = "count"
	Bytes   Kind = "bytes"
)

// Result is a comparison. Its figures are means over each side's runs, and
// are for one step if Range is set.
type Result struct {
	Verdict Verdict `json:"verdict"`
	// Reasons say in sentences why the verdict is what it is, the decisive one first.
	Reasons []string `json:"reasons"`
	// Changes has what stands out from the noise, largest impact first.
	Changes []Change `json:"changes"`
	// Unchanged counts the other kernels.
	Unchanged int `json:"unchanged_kernels"`
	// Altered has those of them whose resources or counters changed.
	Altered []Altered `json:"altered_kernels,omitempty"`

	BaseRuns int    `json:"base_runs"`
	HeadRuns int    `json:"head_runs"`
	Range    string `json:"range,omitempty"`
	// Simulated means that only work was compared.
	Simulated bool `json:"simulated"`

	// Times starts with GPU time, which is that of kernels other than
	// collectives. Work has the totals that are compared exactly.
	Times []Time `json:"times"`
	Work  []Work `json:"work"`
	// KernelDetectable is the median, over the kernels judged, of the smallest
	// rise that would stand out from noise.
	KernelDetectable *float64 `json:"kernel_detectable,omitempty"`
	// RunsNeeded is how many runs a side should settle an inconclusive verdict.
	RunsNeeded int `json:"runs_needed,omitempty"`
	// Paired counts Triton kernels matched across a change of number.
	Paired   int      `json:"paired_triton_kernels,omitempty"`
	Warnings []string `json:"warnings"`
	// Largest has the kernels that take most time, changed or not.
	Largest []Change `json:"-"`
}

// A Side is one side's figures for one name.
type Side struct {
	Count float64 `json:"count"`
	NS    float64 `json:"total_ns"`
	Bytes float64 `json:"bytes,omitempty"`
	// RunNS has each run's total, and Launches all their durations.
	RunNS    []float64        `json:"run_ns"`
	Launches []summary.Bucket `json:"-"`
}

// A Change is a difference in one kernel, copy or call.
type Change struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// BaseName is set for a Triton kernel that had another number.
	BaseName string  `json:"base_name,omitempty"`
	Category string  `json:"category"`
	ImpactNS float64 `json:"impact_ns"`
	Base     Side    `json:"base"`
	Head     Side    `json:"head"`
	// Verdict is what this change alone calls for.
	Verdict Verdict `json:"verdict"`
	// Indicative marks a change of time that could not be told from noise.
	Indicative bool `json:"indicative,omitempty"`
	// Details are changes in a kernel's resources and counters.
	Details []string `json:"details,omitempty"`
}

// An Altered kernel differs in its resources or counters, which never fail a
// comparison.
type Altered struct {
	Name    string   `json:"name"`
	Details []string `json:"details"`
}

// A Time is a total of time. Its changes are fractions: 0.05 is 5% more.
type Time struct {
	Name    string  `json:"name"`
	Base    Side    `json:"base"`
	Head    Side    `json:"head"`
	Change  float64 `json:"change"`
	Gated   bool    `json:"gated"`
	Verdict Verdict `json:"verdict"`
	// Interval holds the true change with 95% confidence, and Detectable is the
	// smallest rise that would stand out. One run a side gives neither.
	Interval   *[2]float64 `json:"interval,omitempty"`
	Detectable *float64    `json:"detectable,omitempty"`
}

// Work is a total count, or of bytes.
type Work struct {
	Name    string  `json:"name"`
	Base    float64 `json:"base"`
	Head    float64 `json:"head"`
	IsBytes bool    `json:"is_bytes,omitempty"`
	Verdict Verdict `json:"verdict"`
}
