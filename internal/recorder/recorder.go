//go:build linux && amd64

// Package recorder runs a program under the agent and writes its trace.
//
// One goroutine does the work, in turns: it admits new processes, drains their
// rings through package correlate into the outputs, and sleeps a little. Only
// compression and dumps happen elsewhere.
package recorder

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/analysis/summary"
	"gotrace/internal/agent"
	"gotrace/internal/clock"
	"gotrace/internal/control"
	"gotrace/internal/correlate"
	"gotrace/internal/flight"
	"gotrace/internal/launch"
	"gotrace/internal/rank"
	"gotrace/internal/version"
	"gotrace/record"
	"gotrace/record/wire"
)

const (
	// A turn follows the last after busyNap, doubling to idleNap while nothing happens.
	busyNap = 4 * time.Millisecond
	idleNap = 64 * time.Millisecond
	// checkpointEvery bounds what a killed recorder loses.
	checkpointEvery = 750 * time.Millisecond
	// grace is how long children may outlive the program and still be recorded.
	grace = time.Second
)

// A Result is how a recording ended.
type Result struct {
	Exit    record.Exit
	Summary *summary.Result // nil if this rank was not to be recorded
	Files   []File
	// WriteError is set if the program ran, but its trace could not be written.
	WriteError error
}

type recorder struct {
	options   Options
	base      record.Run // what is known of the run without the session
	place     rank.Place
	door      *door
	installer *agent.Installer
	tsc       *clock.TSC // nil where the counter is not reliable
	budget    int        // chunks, for all processes together

	program  *launch.Program
	session  *correlate.Session
	traced   []*traced
	sources  []source
	polled   []unix.PollFd
	admitted int
	events   int64

	destination *destination
	summary     *summary.Summary
	lastStored  *record.Run

	requests chan control.Request
	window   *time.Timer // fires when the window is to open or close
	opening  bool        // which of the two

	flight  *flight.Buffer
	dumpDue *time.Timer
	dumpWhy string // set while a trigger's dump is due
	dumps   int    // that triggers caused
	dumping sync.WaitGroup
	// lastHang is when a hang was last found. What was open then causes no second dump.
	lastHang record.Time
}

// Record runs the program to its end. An error means that it never started.
func Record(o Options) (*Result, error) {
	path, err := launch.Find(o.Command[0])
	if err != nil {
		return nil, err
	}
	r := &recorder{
		options: o, place: rank.Of(os.Getenv), summary: summary.New(), requests: make(chan control.Request),
		window: time.NewTimer(never), dumpDue: time.NewTimer(never),
	}
	if r.door, err = openDoor(); err != nil {
		return nil, err
	}
	defer r.door.close()
	r.installer = agent.NewInstaller(r.door.folder)
	defer r.installer.Close()
	env, err := withSoftwareGPU(r.installer, o.SoftwareGPUs)
	if err != nil {
		return nil, err
	}
	if !o.Ranks.Has(r.place.Rank) {
		program, err := launch.Start(path, o.Command, env)
		if err != nil {
			return nil, err
		}
		return &Result{Exit: <-program.Exited}, nil
	}

	r.prepare(env)
	if err := r.addAgent(&env); err != nil {
		return nil, err
	}
	if err := r.addCounters(path, &env); err != nil {
		return nil, err
	}
	defer func() {
		if r.program == nil {
			r.closeSources(clock.Now())
		}
	}()
	if err := r.openSources(&env); err != nil {
		return nil, err
	}
	if o.Name != "" {
		listener, err := control.Listen(o.Name, r.place.Rank, r.requests)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
	}
	if r.destination, err = openDestination(&r.options, r.place); err != nil {
		return nil, err
	}
	// This also finds a full disk while the program can still be spared.
	if err = r.destination.checkpoint(r.describer(r.base.Start)); err == nil {
		r.program, err = launch.Start(path, o.Command, env)
	}
	if err != nil {
		r.destination.main.discard()
		return nil, err
	}
	for _, s := range r.sources {
		s.started(r.program.PID)
	}
	r.run()
	return r.finish(path), nil
}

const never = time.Duration(1<<63 - 1)

func (r *recorder) prepare(env environment) {
	o := &r.options
	if clock.TSCIsReliable() && os.Getenv("GOTRACE_CLOCK") != "boottime" {
		r.tsc = clock.NewTSC()
	}
	ringMemory := o.MaxMemory
	if o.Last > 0 {
		ringMemory /= 2
		r.flight = flight.NewBuffer(o.Last, int(o.MaxMemory-ringMemory))
	}
	r.budget = int(min(ringMemory/wire.ChunkBytes, wire.MaxChunks-wire.SpareChunks))

	host, _ := os.Hostname()
	now := clock.Now()
	r.base = record.Run{
		Recorder: "gotrace", RecorderVersion: version.Version, Command: o.Command, Host: host,
		Env: env.allowed(), Traced: o.Layers.Names(), Job: r.place.Job, WorldSize: r.place.Size,
		Start: now, UnixOffset: clock.UnixOffset(), Simulated: o.SoftwareGPUs > 0,
	}
	open := !o.Paused && o.Delay == 0
	r.session = correlate.NewSession(r, correlate.Options{
		Host: host, Now: clock.Now, FloorNS: clock.FloorNS(), Layers: o.Layers, Identify: r.identify,
	}, open, now)
	r.door.setPaused(!open)
	if r.opening = o.Delay > 0; r.opening {
		r.window.Reset(o.Delay)
	} else if open && o.For > 0 {
		r.window.Reset(o.For)
	}
}

func (r *recorder) identify(env map[string]string) (int, bool) {
	place := rank.Of(func(name string) string { return env[name] })
	if place.Rank != record.NoRank && place.Size > r.base.WorldSize {
		r.base.WorldSize = place.Size
		if r.base.Job == "" {
			r.base.Job = place.Job
		}
	}
	return place.Rank, r.options.Ranks.Has(place.Rank)
}

// Write implements [record.Sink], for the events of every source.
func (r *recorder) Write(e *record.Event) error {
	r.events++
	if r.flight != nil {
		if e.Flags&record.Unfinished == 0 {
			r.watch(e, "took")
		}
		return r.flight.Write(e)
	}
	_ = r.summary.Write(e) // it never fails
	return r.destination.Write(e)
}

// run takes turns until the program has ended and its children have had their grace.
func (r *recorder) run() {
	var (
		nap    = busyNap
		wake   = time.NewTimer(nap)
		tidy   = time.NewTicker(checkpointEvery)
		alone  chan struct{}
		timeUp <-chan time.Time
	)
	defer tidy.Stop()
	for {
		switch r.turn() {
		case behind:
			nap = 0
		case busy:
			nap = busyNap
		default:
			nap = min(max(2*nap, busyNap), idleNap)
		}
		wake.Reset(nap)
		select {
		case <-wake.C:
		case <-tidy.C:
			r.tidy()
		case request := <-r.requests:
			r.obey(request)
		case <-r.window.C:
			r.setOpen(r.opening, r.options.For)
		case <-r.dumpDue.C:
			r.dumpForTrigger()
		case exit := <-r.program.Exited:
			r.base.Exit, alone, timeUp = &exit, r.program.Alone, time.After(grace)
		case <-alone:
			return
		case <-timeUp:
			return
		}
	}
}

func (r *recorder) tidy() {
	for _, t := range r.traced {
		t.Tidy()
	}
	now := clock.Now()
	if r.flight != nil {
		r.watchForHangs(now)
		r.flight.Expire(now)
		return
	}
	// The description is stored again only when more than its counts has changed.
	describe, stored := r.describer(now), r.lastStored
	r.lastStored = describe(everyRank)
	r.lastStored.End, r.lastStored.Launches, r.lastStored.Launched, r.lastStored.OverheadNS, r.lastStored.Windows = 0, 0, 0, 0, nil
	if reflect.DeepEqual(stored, r.lastStored) {
		describe = nil
	}
	if err := r.destination.checkpoint(describe); err != nil {
		r.say("%v; the program carries on", err)
	}
}

func (r *recorder) say(format string, args ...any) {
	fmt.Fprintf(r.options.Messages, "gotrace: "+format+"\n", args...)
}

func (r *recorder) describer(now record.Time) describer {
	return func(include func(int) bool) *record.Run {
		run := r.base
		run.End = now
		r.session.Describe(&run, now, include)
		for _, s := range r.sources {
			s.describe(&run)
		}
		return &run
	}
}

func (r *recorder) finish(path string) *Result {
	outliving := r.finishProcesses()
	now := clock.Now()
	r.closeSources(now)
	if len(outliving) > 0 {
		r.session.Gap("these traced processes outlived the program, and the rest of their work is missing: %s; "+
			"have the program wait for them", listSome(outliving))
	}
	select {
	case <-r.program.Alone:
	default:
		if others := slices.DeleteFunc(r.program.Survivors(), func(s string) bool { return slices.Contains(outliving, s) }); len(others) > 0 {
			r.session.Note("these processes outlived the program, and run on untraced: %s", listSome(others))
		}
	}
	r.explainEmptiness(path)

	describe := r.describer(now)
	if r.flight != nil {
		if r.dumpWhy != "" {
			r.dumpForTrigger()
		}
		snapshot, whole := r.snapshot(now), describe
		describe = func(include func(int) bool) *record.Run { return cutTo(whole(include), snapshot) }
		r.flight = nil
		_ = snapshot.Replay(r) // the outputs keep their errors
	}
	r.dumping.Wait()
	result := &Result{Exit: *r.base.Exit, Summary: r.summary.Result(describe(everyRank))}
	result.Files, result.WriteError = r.destination.finish(describe)
	return result
}

func listSome(names []string) string {
	const shown = 8
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// explainEmptiness gives the reason for a trace with no GPU in it.
func (r *recorder) explainEmptiness(path string) {
	run := r.describer(0)(everyRank)
	_, noDriver := os.Stat("/dev/kfd")
	switch why := launch.WhyNotPreloaded(path); {
	case len(run.Devices) > 0 || r.explainNoCUDA(run) || run.Launches > 0:
	case why != "":
		r.session.Note("gotrace cannot see the GPU calls of %s, because %s; programs that it starts are traced", r.options.Command[0], why)
	case r.admitted == 0:
		r.session.Note("the program never called HIP, HSA, CUDA or ROCTx, so it did not touch a GPU; " +
			"if it starts its workers with a new environment, or in a container, run gotrace there")
	case len(run.Libraries) > 0 && noDriver != nil && !run.Simulated && r.options.Layers["gpu"]:
		r.session.Note("the program used no GPU, and this machine has no AMD GPU driver (/dev/kfd); " +
			"--vgpu runs it on a software GPU")
	case r.options.Layers["gpu"]:
		r.session.Note("the program gave no work to a GPU")
	}
	if r.events == 0 && (r.options.Paused || r.options.Delay > 0) && len(run.Windows) == 0 {
		r.session.Note("recording was paused throughout; start it with 'gotrace ctl NAME start' or roctxProfilerResume, or shorten --delay")
	}
}
