package ranks_test

import (
	"math/rand/v2"
	"testing"

	"gotrace/analysis/ranks"
	"gotrace/record"
)

const (
	ms       = record.Time(1e6)
	steps    = 40
	transfer = 2 * ms
)

// job plays four ranks whose clocks are hours apart. Each computes for 10 ms
// plus its delay, then joins an all-reduce. Tracing of rank 1 starts late.
func job(delay func(rank, step int) record.Time, missed int) *ranks.Result {
	a, random := ranks.New(), rand.New(rand.NewPCG(1, 1))
	var now record.Time
	for step := range steps {
		var arrivals [4]record.Time
		var last record.Time
		for rank := range arrivals {
			arrivals[rank] = now + 10*ms + delay(rank, step) + record.Time(random.IntN(200_000))
			last = max(last, arrivals[rank])
		}
		for rank, arrival := range arrivals {
			if rank == 1 && step < missed {
				continue
			}
			clock := record.Time(rank) * 3600e9
			track := &record.Track{Kind: record.StreamTrack, Process: &record.Process{PID: 1, Rank: rank}, Device: &record.Device{}}
			_ = a.Write(&record.Event{Category: record.Kernel, Name: "gemm", Track: track, Start: clock + now, End: clock + arrival})
			_ = a.Write(&record.Event{Category: record.Kernel, Name: "ncclDevKernel_Generic", Track: track, Start: clock + arrival, End: clock + last + transfer})
		}
		now = last + transfer
	}
	return a.Result()
}

func TestTheDelayedRankIsBlamed(t *testing.T) {
	for _, missed := range []int{0, 7} {
		r := job(func(rank, _ int) record.Time { return 3 * ms * record.Time(rank/3) }, missed)
		s, matched := r.Straggler, steps-missed
		if s == nil || *s.Rank != 3 || s.Last != matched || s.WaitingNS != 0 || s.MedianLateNS < 2.8e6 || s.MedianLateNS > 3.2e6 || s.ComputeChange < 0.25 {
			t.Errorf("missed %d: %+v", missed, s)
		}
		if r.Collectives != matched || r.Unmatched != 3*missed || r.TransferNS != int64(4*matched)*int64(transfer) {
			t.Errorf("missed %d: %+v", missed, r)
		}
	}
}

func TestOneHugeWaitIsNotTransfer(t *testing.T) {
	r := job(func(rank, step int) record.Time {
		if rank == 2 && step == 0 {
			return 15_700 * ms
		}
		return 0
	}, 0)
	if s := r.Straggler; s == nil || *s.Rank != 2 || s.WorstNS < 15e9 || r.TransferNS != 4*steps*int64(transfer) {
		t.Errorf("%+v", r)
	}
}

func TestNoRankIsBlamedForJitter(t *testing.T) {
	if r := job(func(rank, step int) record.Time { return ms * record.Time((rank+step)%4) }, 0); r.Straggler != nil {
		t.Errorf("%+v", r.Straggler)
	}
	if r := ranks.New().Result(); r != nil {
		t.Errorf("%+v", r)
	}
}
