//go:build linux && amd64

package recorder

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"gotrace/export/perfetto"
	"gotrace/internal/flight"
	"gotrace/internal/rank"
)

// Options say what to record, and where to.
type Options struct {
	Command      []string
	Output       string // a file, a folder, or "" for a new name in the current folder
	Compression  perfetto.Compression
	Layers       Layers
	Ranks        rank.Set
	SoftwareGPUs int

	Counters       []string
	CounterKernels string // a POSIX extended regular expression, or "" for all

	MaxMemory    int64
	DropWhenFull bool

	Name       string
	Paused     bool
	Delay, For time.Duration
	Last       time.Duration // above zero for a flight recorder
	DumpWhen   []flight.Trigger
	MaxDumps   int

	// Messages gets what cannot wait for the end of the run.
	Messages io.Writer
}

// Layers is a set of the things that can be traced.
type Layers map[string]bool

var (
	// DefaultLayers are traced unless asked otherwise.
	DefaultLayers = []string{"hip", "cuda", "gpu", "marker"}
	// AllLayers are those that --trace knows.
	AllLayers = slices.Concat(DefaultLayers, []string{"hsa", "rccl", "sched", "stacks", "telemetry"})
)

// ParseLayers reads a list such as "hip,gpu" or "+hsa,-cuda". Names with a sign
// change the default; any without one replace it.
func ParseLayers(list string) (Layers, error) {
	items := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	layers := Layers{}
	if !slices.ContainsFunc(items, func(item string) bool { return slices.Contains(AllLayers, item) }) {
		for _, name := range DefaultLayers {
			layers[name] = true
		}
	}
	for _, item := range items {
		name, removed := strings.CutPrefix(item, "-")
		if !removed {
			name = strings.TrimPrefix(name, "+")
		}
		if !slices.Contains(AllLayers, name) {
			return nil, fmt.Errorf("%q is not something that gotrace traces; choose from %s", item, strings.Join(AllLayers, ", "))
		}
		if layers[name] = true; removed {
			delete(layers, name)
		}
	}
	if len(layers) == 0 {
		return nil, fmt.Errorf("%q leaves nothing to trace; choose from %s", list, strings.Join(AllLayers, ", "))
	}
	return layers, nil
}

// Names returns the layers in their usual order.
func (l Layers) Names() []string {
	return slices.DeleteFunc(slices.Clone(AllLayers), func(name string) bool { return !l[name] })
}
