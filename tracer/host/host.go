//go:build linux && amd64

// Package host records, through eBPF, what a program's threads did on the CPUs:
// when each ran, waited or slept, and samples of its stack. Its bpf folder holds
// what runs in the kernel. It is private to the recorder, and not part of the
// promised API.
package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"gotrace/internal/bpf"
	"gotrace/record"
)

// since is the first Linux with all the helpers that the programs call.
var since = bpf.Release{Major: 5, Minor: 15}

// SamplePeriod is how much of a thread's CPU time passes between samples. It is
// no round figure, so that it does not keep step with the program's own timers.
const SamplePeriod = time.Second / 997

// Options say what to record, and how to name processes.
type Options struct {
	States, Stacks bool
	Sink           record.Sink

	// Guess describes a process that has just started a program, given the
	// kernel's name for it. It returns nil to leave the process out.
	Guess func(pid int, name string) *record.Process
	// Known returns how the rest of the trace describes a process, if it does.
	Known func(pid int) (record.Process, bool)
}

// A Tracer follows the next process that its goroutine starts, and all that
// descend from it. It belongs to that goroutine.
type Tracer struct {
	options Options
	objects probesObjects
	ring    *bpf.Ring
	probes  []io.Closer
	locked  bool // the goroutine, to its thread

	root      uint32
	recording bool
	window    record.Window // the latest; its End is 0 while it is open
	// The kernel's counters, as last read.
	lost, unfollowed, inferred, unreported int64
	closed                                 bool

	tree
	sampler
	queue []entry
	event record.Event
}

// Open loads the probes. The error says what is missing, and how to get it.
func Open(o Options) (_ *Tracer, err error) {
	t := &Tracer{options: o, tree: newTree()}
	defer func() {
		if err != nil {
			t.release()
		}
	}()
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return nil, fmt.Errorf("/proc/self/ns/pid: %w; mount /proc", err)
	}
	spec, err := loadProbes()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		spec.Variables[probesVarRecorderPid].Set(uint32(os.Getpid())),
		spec.Variables[probesVarRecorderNamespace].Set(uint32(namespace.Ino)),
		spec.Variables[probesVarWithStates].Set(o.States),
	); err != nil {
		return nil, err
	}
	if err := bpf.Load(spec, &t.objects, since); err != nil {
		return nil, err
	}
	if t.ring, err = bpf.NewRing(t.objects.Events); err != nil {
		return nil, err
	}
	programs := []*ebpf.Program{t.objects.OnExit}
	if o.States {
		programs = []*ebpf.Program{t.objects.OnSwitch, t.objects.OnWaking}
	}
	for _, program := range append(programs, t.objects.OnExec, t.objects.OnFork) {
		probe, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return nil, bpf.Explain(err, since)
		}
		t.probes = append(t.probes, probe)
	}
	if o.Stacks {
		if err := t.openTimer(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Check finds out whether states, stacks or both can be recorded here.
func Check(states, stacks bool) error {
	t, err := Open(Options{States: states, Stacks: stacks})
	if err == nil {
		t.release()
	}
	return err
}

// openTimer gives this thread a sampling timer that is off. A child inherits it,
// and its exec turns it on, so no other process is ever interrupted.
func (t *Tracer) openTimer() error {
	runtime.LockOSThread()
	t.locked = true
	fd, err := unix.PerfEventOpen(&unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample: uint64(SamplePeriod), Bits: unix.PerfBitDisabled | unix.PerfBitInherit | unix.PerfBitEnableOnExec,
	}, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, os.ErrPermission) {
		return &bpf.Unavailable{
			Cause:  "the kernel refuses a sampling timer (perf_event_open)",
			Remedy: "run 'sudo sysctl kernel.perf_event_paranoid=2', or start the container with --cap-add SYS_ADMIN",
		}
	} else if err != nil {
		return bpf.Explain(err, since)
	}
	t.probes = append(t.probes, os.NewFile(uintptr(fd), "sampling timer"))
	return bpf.Explain(unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, t.objects.OnSample.FD()), since)
}

// Started says which of the caller's children is the program.
func (t *Tracer) Started(pid int) {
	t.root = uint32(pid)
	t.unlock()
}

func (t *Tracer) unlock() {
	if t.locked {
		t.locked = false
		runtime.UnlockOSThread()
	}
}

// Recording reports whether a window is open.
func (t *Tracer) Recording() bool { return t.recording }

// SetRecording opens or closes a window. States are clipped to it.
func (t *Tracer) SetRecording(on bool, now record.Time) {
	if on == t.recording {
		return
	}
	if t.recording = on; on {
		t.window = record.Window{Start: now}
		_ = t.objects.Recording.Set(true) // it fails only for a variable of another size
		return
	}
	t.window.End = now
	open := t.openStates(now)
	_ = t.objects.Recording.Set(false)
	t.collect(now, open)
	for _, e := range open {
		t.enqueue(&e, now).open = true
	}
	t.flush(now, true)
}

// Drain writes what is ready, and reports whether anything is going on.
func (t *Tracer) Drain(now record.Time) bool {
	const mostQueued = 1 << 16
	arrived := t.collect(now, nil)
	t.flush(now, len(t.queue) > mostQueued)
	return arrived > 0 || len(t.queue) > 0
}

// WriteOpen writes to sink what the usual one has yet to get: the events that
// are waiting, and the state that each thread is in, as ending now.
func (t *Tracer) WriteOpen(sink record.Sink, now record.Time) {
	if !t.recording {
		return
	}
	open := t.openStates(now)
	t.collect(now, open)
	for i := range t.queue {
		t.write(sink, &t.queue[i])
	}
	for _, e := range open {
		t.write(sink, &entry{probesEvent: e, thread: t.threadOf(&e.Thread, now), open: true})
	}
}

// openStates returns, by thread, an event that would end its present state.
func (t *Tracer) openStates(now record.Time) map[uint32]probesEvent {
	const batch = 1024
	open, keys, threads := map[uint32]probesEvent{}, make([]uint64, batch), make([]probesThread, batch)
	var cursor ebpf.MapBatchCursor
	for more := t.options.States; more; {
		n, err := t.objects.Threads.BatchLookup(&cursor, keys, threads, nil)
		for _, thread := range threads[:n] {
			if thread.Woken < thread.Since { // left over from a sleep that was called off
				thread.Woken = 0
			}
			if thread.Root == t.root && thread.Since < uint64(now) {
				open[thread.OuterTid] = probesEvent{Now: uint64(now), Thread: thread, Cpu: uint32(thread.Cpu)}
			}
		}
		more = err == nil
	}
	return open
}

// Describe adds losses and notes to the description of a run.
func (t *Tracer) Describe(run *record.Run) {
	if !t.closed {
		t.count()
	}
	add := func(counts *map[string]int64, cause string, n int64) {
		if n > 0 && *counts == nil {
			*counts = map[string]int64{}
		}
		if n > 0 {
			(*counts)[cause] += n
		}
	}
	add(&run.Dropped, "the eBPF ring was full", t.lost)
	add(&run.Dropped, "the kernel did not report a switch", t.unreported)
	add(&run.Repairs, "unreported switch", t.inferred)
	if t.unfollowed > 0 {
		run.Gaps = append(run.Gaps, "the program had more than 32,768 threads at once, and the scheduler states and stacks "+
			"of the later ones are missing; record fewer of its processes")
	}
	run.Notes = append(run.Notes, t.notes()...)
}

func (t *Tracer) count() {
	t.lost, t.unfollowed = bpf.Count(t.objects.Lost), bpf.Count(t.objects.Unfollowed)
	t.inferred, t.unreported = bpf.Count(t.objects.Inferred), bpf.Count(t.objects.Unreported)
}

// Close writes what is left, and removes the probes.
func (t *Tracer) Close(now record.Time) {
	t.SetRecording(false, now)
	t.count()
	t.release()
}

func (t *Tracer) release() {
	t.unlock()
	t.closed = true
	var closing sync.WaitGroup // each may wait for every CPU to pass a quiet moment
	for _, probe := range t.probes {
		closing.Go(func() { probe.Close() })
	}
	closing.Wait()
	if t.ring != nil {
		t.ring.Close()
	}
	t.objects.Close()
}
