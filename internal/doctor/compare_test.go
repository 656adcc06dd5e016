//go:build linux && amd64

package doctor

import (
	"slices"
	"testing"
	"time"

	"gotrace/internal/report"
	"gotrace/record"
)

// A trial is a faultless run of a small workload, for a test to spoil.
type trial struct {
	account
	kernels, calls, copies []*record.Event
}

func newTrial() *trial {
	const ms = record.Time(time.Millisecond)
	r := &trial{account: account{Before: ms, After: 100 * ms, Burst: 2, Nodes: 1, Replays: 2, Computed: true, Copied: true, CopyBytes: 8 << 20}}
	device := &record.Device{}
	streams := []*record.Track{{Kind: record.StreamTrack, Device: device, ID: 1}, {Kind: record.StreamTrack, Device: device, ID: 2}}
	for i, number := range []uint32{1, 2, 3, 4, 5, 6, 7, 8, 8} {
		start, id := 2*ms+record.Time(i)*(ms+10_000), record.CorrelationID(i+1)
		kernel := &record.Event{
			Category: record.Kernel, Name: "self_test_spin", Track: streams[0], Start: start, End: start + ms, Correlation: id,
			Args: []record.Arg{{Name: record.ArgGrid, Value: record.Dim3(number, 1, 1)}},
		}
		call := &record.Event{Category: record.HIP, Name: "hipGraphLaunch", Start: ms, Correlation: id}
		if number < 8 {
			call.Name, call.Args = "hipModuleLaunchKernel", []record.Arg{{Name: "gridDimX", Value: record.Uint(uint64(number))}}
		}
		if number <= 3 {
			r.Timed = append(r.Timed, timing{time.Millisecond, time.Duration(number) * (time.Millisecond + 10_000)})
		} else if number == 6 || number == 7 {
			kernel.Track = streams[1]
		}
		r.kernels, r.calls = append(r.kernels, kernel), append(r.calls, call)
	}
	for _, name := range []string{record.CopyHtoD, record.CopyDtoH} {
		r.copies = append(r.copies, &record.Event{Category: record.Copy, Name: name, Track: streams[0], Args: []record.Arg{{Name: record.ArgBytes, Value: record.Int(8 << 20)}}})
	}
	return r
}

func TestEachFaultFailsItsCheck(t *testing.T) {
	shift := func(by record.Time, kernels ...*record.Event) {
		for _, k := range kernels {
			k.Start, k.End = k.Start+by, k.End+by
		}
	}
	for _, c := range []struct {
		fails string
		spoil func(r *trial)
	}{
		{"", func(*trial) {}},
		{"counts", func(r *trial) { r.kernels = r.kernels[1:] }},
		{"counts", func(r *trial) { r.kernels = r.kernels[:8] }},
		{"counts", func(r *trial) { r.kernels = append(r.kernels, r.kernels[4]) }},
		{"counts", func(r *trial) { r.kernels[4].Flags = record.Unfinished }},
		{"counts", func(r *trial) { r.Nodes = 0 }},
		{"arrows", func(r *trial) { r.kernels[4].Correlation-- }},
		{"arrows", func(r *trial) { r.kernels[8].Correlation = 0 }},
		{"arrows", func(r *trial) { r.calls[4].Start = r.kernels[4].End }},
		{"order", func(r *trial) { shift(-20_000, r.kernels[5]) }},
		{"order", func(r *trial) { r.kernels[6].Track = r.kernels[0].Track }},
		{"durations", func(r *trial) { r.Timed[1].Duration -= 10_000 }},
		{"durations", func(r *trial) { r.kernels[0].End, r.kernels[1].End = r.kernels[0].Start, r.kernels[1].Start }},
		{"spacing", func(r *trial) { r.Timed[2].NextEvent += 30_000 }},
		{"spacing", func(r *trial) { shift(30_000, r.kernels[2:]...); r.Timed[2].NextEvent -= 30_000 }},
		{"host clock", func(r *trial) { shift(1e9, r.kernels...) }},
		{"copies", func(r *trial) { r.copies = r.copies[:1] }},
		{"copies", func(r *trial) { r.copies = append(r.copies, r.copies[0]) }},
		{"results", func(r *trial) { r.Computed = false }},
		{"results", func(r *trial) { r.Copied = false }},
	} {
		r, failed := newTrial(), ""
		c.spoil(r)
		checks := r.compare(slices.Concat(r.kernels, r.calls, r.copies), false)
		for _, check := range checks {
			if check.Verdict != report.OK {
				failed += check.Subject
			}
		}
		if failed != c.fails {
			t.Errorf("want %q to fail, got %+v", c.fails, checks)
		}
	}
}
