package tracetest

import (
	"fmt"
	"math/rand/v2"

	"gotrace/record"
)

// A Rank is one rank of a generated training job, on a host of its own. Each
// step launches some kernels and then an all-reduce, which truly ends at the
// same moment on every rank, give or take Jitter.
type Rank struct {
	Rank, WorldSize int
	First, Steps    int  // the steps that were recorded
	Kernels         int  // in each step, besides the all-reduce
	Regular         bool // whether all steps take equally long
	Jitter          record.Time

	// The host's clocks are Offset ahead when the job starts, and gain Drift
	// seconds a second.
	Offset record.Time
	Drift  float64
}

// JobStart is the true time at which the job starts, in nanoseconds since 1970.
const JobStart = 1_790_000_000e9

// EventsPerStep returns how many events each step has.
func (r Rank) EventsPerStep() int { return 2*r.Kernels + 3 }

// Write gives the rank's events to sink, and returns its run. Each all-reduce
// has the true time of its end, from JobStart, in the argument "true_end".
// Step 7 is the slowest, unless the steps are regular.
func (r Rank) Write(sink record.Sink) (*record.Run, error) {
	process := &record.Process{PID: 100, Name: "train", Host: fmt.Sprint("node", r.Rank), Rank: r.Rank}
	thread := &record.Track{Process: process, ID: 100, Name: "train", Nested: true}
	stream := &record.Track{Kind: record.StreamTrack, Process: process, Device: &record.Device{Model: "MI300X", PCI: "0000:c1:00.0"}, ID: 1}
	uptime := record.Time(1000+r.Rank) * 1e9
	clock := func(t record.Time) record.Time { return uptime + t + record.Time(r.Drift*float64(t)) }
	run := &record.Run{
		Recorder: "gotrace", Command: []string{"/home/ada/train", "--token=secret"}, Host: process.Host, Job: "job", WorldSize: r.WorldSize,
		UnixOffset: int64(JobStart + r.Offset - uptime), Processes: []record.Process{*process}, Devices: []record.Device{*stream.Device},
	}
	job, own := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(2, uint64(r.Rank)))
	var e record.Event
	var err error
	emit := func(c record.Category, t *record.Track, name string, start, end record.Time, args ...record.Arg) {
		e = record.Event{Category: c, Track: t, Name: name, Start: clock(start), End: clock(end), Args: append(e.Args[:0], args...)}
		if c == record.HIP {
			run.Launches++
			run.Launched++
			e.Caused = 1
		}
		if c != record.Marker {
			e.Correlation = record.CorrelationID(run.Launches)
		}
		if err == nil {
			err = sink.Write(&e)
		}
	}
	var now record.Time
	for step := 0; step < r.First+r.Steps && err == nil; step++ {
		start, computed := now, now+record.Time(r.Kernels)*10_000
		if now = computed + 1e6; !r.Regular {
			if now += record.Time(job.IntN(1e6)); step == 7 {
				now += 5e6
			}
		}
		if step < r.First {
			continue
		}
		for t := start; t < computed; t += 10_000 {
			emit(record.HIP, thread, "hipLaunchKernel", t+100, t+900+record.Time(own.IntN(100)), record.Arg{Name: record.ArgResult, Value: record.String("hipSuccess")})
			emit(record.Kernel, stream, "gemm", t+2000, t+9000+record.Time(own.IntN(500)), record.Arg{Name: record.ArgGrid, Value: record.Dim3(64, 1, 1)},
				record.Arg{Name: record.ArgBlock, Value: record.Dim3(256, 1, 1)})
		}
		end := now - 100_000 + record.Time(own.Int64N(int64(2*r.Jitter+1))) - r.Jitter
		emit(record.HIP, thread, "hipExtLaunchKernel", computed+100, computed+900)
		emit(record.Kernel, stream, "ncclDevKernel_Generic", computed+2000+record.Time(own.IntN(500_000)), end, record.Arg{Name: "true_end", Value: record.Int(int64(end))},
			record.Arg{Name: record.ArgCommunicator, Value: record.Pointer(0x55d0c8000000 + uint64(r.Rank)<<20)}) // a handle differs in each process
		emit(record.Marker, thread, fmt.Sprint("step ", step), start, now)
		if run.End = clock(now); step == r.First {
			run.Start = clock(start)
		}
	}
	return run, err
}

// Store writes the rank's trace to w, and finishes it.
func (r Rank) Store(w record.Writer) error {
	run, err := r.Write(w)
	if err != nil {
		return err
	}
	return w.Finish(run)
}
