package overrun_test

import (
	"testing"

	"gotrace/analysis/overrun"
	"gotrace/analysis/summary"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

func TestOnlyAnOverrunOfItsOwnQueueIsSuspect(t *testing.T) {
	track := &record.Track{Kind: record.StreamTrack, Process: &record.Process{}, Device: &record.Device{}}
	kernel := func(queue int64, start, end record.Time) record.Event {
		return record.Event{Category: record.Kernel, Name: "k", Track: track, Start: start, End: end, Args: []record.Arg{{Name: record.ArgQueue, Value: record.Int(queue)}}}
	}
	events := tracetest.Events{
		kernel(2, 0, 5e6),                               // runs beside the others
		kernel(1, 0, 10_500), kernel(1, 10_000, 20_000), // honest jitter
		kernel(1, 20_000, 1.6e9), kernel(1, 30_000, 40_000),
	}
	s := summary.New()
	run, err := overrun.Repair(func(sink record.Sink) (*record.Run, error) { return &record.Run{}, events.Send(sink) })(s)
	if err != nil {
		t.Fatal(err)
	}
	if r := s.Result(run); r.Kernels.Count != 5 || r.Suspect != 1 || r.Kernels.TotalNS != 5e6+30_500 || r.GPUs[0].BusyNS != 5e6 {
		t.Errorf("%+v, %d suspect, %+v", r.Kernels, r.Suspect, r.GPUs)
	}
}
