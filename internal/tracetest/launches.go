package tracetest

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"gotrace/record"
)

// EventsPerLaunch is how many events Launches gives for each launch.
const EventsPerLaunch = 4

// Launches gives sink what the recorder makes of a loop of n kernel launches:
// three calls on a thread and a kernel on a stream for each, in runs of one
// track. Each launch draws one of 48 grids, and with it one of 12 kernels, at
// random. Host times jitter by tens of nanoseconds, and GPU times lie on a 40 ns
// grid.
func Launches(n int, sink record.Sink) error {
	const run, grids, kernels = 256, 48, 12
	process := &record.Process{PID: 4242, Name: "app", Rank: record.NoRank}
	thread := &record.Track{Process: process, ID: 4242, Name: "app", Nested: true}
	stream := &record.Track{Kind: record.StreamTrack, Process: process, Device: &record.Device{Model: "MI300X"}, ID: 1}
	var names, symbols [kernels]string
	for i := range names {
		names[i] = fmt.Sprintf("void step%d<%sfloat>(float*, float const*, int)", i, strings.Repeat("at::native::Functor, ", 2*i))
		symbols[i] = fmt.Sprintf("_Z5step%dI%sfEvPfPKfi", i, strings.Repeat("N2at6native7FunctorE", 2*i))
	}
	block, handle, success := record.Dim3(256, 1, 1), record.Pointer(0x55d0c8a4e2b0), record.String("hipSuccess")
	zero := record.Uint(0)
	args := func(names string, values ...record.Value) (list []record.Arg) {
		for i, name := range strings.Fields(names) {
			list = append(list, record.Arg{Name: name, Value: values[i]})
		}
		return list
	}
	push := record.Event{Category: record.HIP, Track: thread, Name: "__hipPushCallConfiguration",
		Args: args("gridDim blockDim sharedMem stream result", zero, block, zero, handle, success)}
	pop := push.Clone()
	pop.Name = "__hipPopCallConfiguration"
	launch := record.Event{Category: record.HIP, Track: thread, Name: "hipLaunchKernel", Caused: 1,
		Args: args("function_address numBlocks dimBlocks args sharedMemBytes stream result", zero, zero, block, record.Pointer(0x7ffd3c5a91e0), zero, handle, success)}
	kernel := record.Event{Category: record.Kernel, Track: stream,
		Args: args("symbol grid block device stream queue vgprs agprs sgprs lds scratch kernarg wavefront occupancy",
			zero, zero, block, record.Int(0), record.Int(1), record.Int(1), zero, zero, record.Uint(32), zero, zero, record.Uint(280), record.Uint(64), record.Uint(8))}

	random := rand.New(rand.NewPCG(1, 2))
	jitter := func(least, spread uint32) record.Time { return record.Time(least + random.Uint32()%spread) }
	host, gpu := record.Time(86_400e9), record.Time(0)
	var grid [run]uint32
	var launched [run]record.Time
	for done := 0; done < n; done += run {
		count := min(run, n-done)
		for i := range count {
			grid[i] = random.Uint32() % grids
			dims := record.Dim3(64*(grid[i]+1), 1, 1)
			push.Args[0].Value, pop.Args[0].Value, launch.Args[1].Value = dims, dims, dims
			launch.Args[0].Value = record.Pointer(0x55d0c7001000 + 0x40*uint64(grid[i]%kernels))
			launch.Correlation = record.CorrelationID(done + i + 1)
			for _, e := range [...]*record.Event{&push, &pop, &launch} {
				e.Start = host + jitter(20, 20)
				if e.End = e.Start + jitter(30, 20); e == &launch {
					e.End = e.Start + jitter(860, 80)
				}
				host = e.End
				if err := sink.Write(e); err != nil {
					return err
				}
			}
			launched[i] = host
		}
		for i := range count {
			k := grid[i] % kernels
			kernel.Name, kernel.Correlation = names[k], record.CorrelationID(done+i+1)
			kernel.Args[0].Value, kernel.Args[1].Value = record.String(symbols[k]), record.Dim3(64*(grid[i]+1), 1, 1)
			kernel.Args[6].Value = record.Uint(uint64(8 + 4*k))
			kernel.Start = max(gpu, launched[i]/40*40+2000) + 40*jitter(0, 4)
			kernel.End = kernel.Start + 40*jitter(8+grid[i]/4, 4)
			gpu = kernel.End
			if err := sink.Write(&kernel); err != nil {
				return err
			}
		}
	}
	return nil
}
