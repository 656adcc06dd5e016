package attach

import (
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"gotrace/internal/bpf"
	"gotrace/internal/symbols"
)

// A Cost is what the probes add to a call on this machine.
type Cost struct {
	// Usual is for functions that begin with a push or a jump, as most do, and Stepped for the rest.
	Usual, Stepped time.Duration
}

func emptyFunctions() (emulated, stepped uint64)

// callRepeatedly is in assembly because a return probe changes the return
// address, which Go must not come across while it walks or moves the stack.
func callRepeatedly(function uint64, times int)

// errMainThreadOnly is what a kernel with the first, faulty process filter gives.
var errMainThreadOnly = &bpf.Unavailable{
	Cause:  "this kernel's uprobe_multi sees only a process's main thread",
	Remedy: "update it; Linux 6.10 and the later 6.6 releases see them all",
}

// measure probes two empty functions of gotrace's own, and times them. The
// caller removes the links.
func (o *probesObjects) measure() (cost Cost, links []link.Link, err error) {
	mappings, err := symbols.ReadMappings(os.Getpid())
	emulated, stepped := emptyFunctions()
	m := mappings.At(emulated)
	if m == nil {
		return cost, nil, errors.Join(errors.New("gotrace cannot find its own code; mount /proc"), err)
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return cost, nil, err
	}
	defer self.Close()
	at := func(address uint64) site { return site{offset: address - m.Start + m.Offset, plan: len(functions())} }
	if links, err = o.probe(self, os.Getpid(), []site{at(emulated), at(stepped)}); err != nil {
		return cost, nil, err
	}
	offMainThread(func() { cost = Cost{timeCalls(emulated), timeCalls(stepped)} })
	if bpf.Count(o.Measured) == 0 {
		err = errMainThreadOnly
	}
	return cost, links, err
}

func offMainThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() != os.Getpid() {
		f()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		offMainThread(f)
	}()
	<-done
}

// timeCalls takes the best of several batches, which no other thread interrupted.
func timeCalls(function uint64) time.Duration {
	const batches, times = 10, 20
	best := time.Hour
	for range batches {
		start := time.Now()
		callRepeatedly(function, times)
		best = min(best, time.Since(start))
	}
	return best / times
}

// Check finds out whether attaching works here, and what it costs. It probes
// nothing but gotrace itself.
func Check() (Cost, error) {
	var o probesObjects
	if err := o.load(); err != nil {
		return Cost{}, err
	}
	defer o.Close()
	if err := o.Recording.Set(true); err != nil {
		return Cost{}, err
	}
	cost, links, err := o.measure()
	remove(links)
	return cost, err
}
