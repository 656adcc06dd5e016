// Package callname tells from a HIP or CUDA function's name what it does.
package callname

import "regexp"

// A Kind is what a call does to the GPU's progress.
type Kind int

// The kinds. Polls and questions are all Other.
const (
	Other        Kind = iota
	Launch            // queues kernels
	Synchronize       // waits for the GPU
	BlockingCopy      // copies or fills, and waits
	AsyncCopy         // queues a copy or a fill
	Allocate
	Free
	WaitEvent // makes one stream wait for another
)

var patterns = []struct {
	kind Kind
	name *regexp.Regexp
}{
	{Launch, call(`(Ext|Hcc)?(Module|Graph)?Launch(Cooperative|MultiKernel|Kernel|ByPtr|_|$)`)},
	{Synchronize, call(`(Device|Stream|Event|Ctx|Thread)Synchronize`)},
	{AsyncCopy, call(`(Drv)?Mem(cpy|set).*Async`)},
	{BlockingCopy, call(`(Drv)?Memcpy`)},
	{Allocate, call(`(Ext|Host)?Malloc|(Mem)?HostAlloc(_|$)|MemAlloc(Host|Managed|Pitch|Async|FromPoolAsync)?(_|$)|MemCreate$`)},
	{Free, call(`(Host|Mem)?Free`)},
	{WaitEvent, call(`StreamWait(Event|Value)`)},
}

func call(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(hip|cuda|cu)(` + pattern + `)`)
}

// KindOf classifies a function. It is slow enough to be worth remembering.
func KindOf(function string) Kind {
	for _, p := range patterns {
		if p.name.MatchString(function) {
			return p.kind
		}
	}
	return Other
}
