//go:build linux && amd64

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"gotrace/internal/control"
	"gotrace/internal/rocmtest"
)

// staysFlat does ten rounds, and checks that neither gotrace nor the program
// holds more after the last than after the third, but for a bounded heap.
func (s *steered) staysFlat(round func()) {
	s.t.Helper()
	var early [2]footprint
	for i := range 10 {
		round()
		s.ctl("status")
		for j, who := range []struct {
			name        string
			pid, slackK int
		}{{"gotrace", s.Cmd.Process.Pid, 24 << 10}, {"the program", s.pid, 8 << 10}} {
			now := footprintOf(s.t, who.pid)
			switch i {
			case 2:
				early[j] = now
			case 9:
				s.t.Logf("%s: %+v, then %+v", who.name, early[j], now)
				// A connection or a child may still be on its way out, and the Go runtime adds threads.
				if now.residentKB > early[j].residentKB+who.slackK || now.descriptors > early[j].descriptors+3 || now.mappings > early[j].mappings+20 {
					s.t.Errorf("%s has grown", who.name)
				}
			}
		}
	}
}

func (s *steered) quitWithSummary() (calls, kernels int64, windows int) {
	s.t.Helper()
	s.input.Close()
	s.ends(0)
	result := summaryOfFile(s.t, s.TracePath)
	if !result.Complete {
		s.t.Errorf("the trace is incomplete:\n%s", s.Stderr)
	}
	for _, call := range result.Calls.ByName {
		if call.Name == "hipGetDevice" {
			calls = call.Count
		}
	}
	return calls, result.Kernels.Count, len(result.Run.Windows)
}

func TestAHundredWindows(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--paused"}})
	pausedCost := func() int64 {
		costs := make([]int64, 9)
		for i := range costs {
			costs[i] = s.do("calls 20000")
		}
		return slices.Min(costs)
	}
	send := func(command string) {
		if _, err := control.Send(s.name, control.Request{Command: command}); err != nil {
			t.Fatal(err)
		}
	}
	s.do("launch 17000", "sync") // HIP's own buffers fill
	before := pausedCost()
	s.staysFlat(func() {
		for range 10 {
			send(control.Start)
			s.do("calls 100", "launch 20", "sync")
			send(control.Stop)
			s.do("calls 100", "launch 20", "sync")
		}
	})
	t.Logf("a paused call took %d ps of CPU before, and %d ps after", before, pausedCost())
	if calls, kernels, windows := s.quitWithSummary(); calls != 100*100 || kernels != 100*20 || windows != 100 {
		t.Errorf("%d calls and %d kernels in %d windows", calls, kernels, windows)
	}
}

func TestShortLivedThreads(t *testing.T) {
	t.Parallel()
	s, each := steer(t, rocmtest.Newest, rocmtest.Job{}), shortOrLong(200, 1000)
	s.staysFlat(func() { s.do(fmt.Sprint("threads ", each)) })
	if calls, _, _ := s.quitWithSummary(); calls != int64(10*each) {
		t.Errorf("%d calls of %d threads", calls, 10*each)
	}
}

func TestForkedChildren(t *testing.T) {
	t.Parallel()
	s, each := steer(t, rocmtest.Newest, rocmtest.Job{}), shortOrLong(10, 100)
	s.do("calls 1")
	s.staysFlat(func() { s.do(fmt.Sprint("forks ", each)) })
	if trace := s.quit(); !trace.Complete() || len(markerNames(trace)) != 10*each*len("child ")-1 {
		t.Errorf("markers of %d children: %q\n%s", 10*each, markerNames(trace), s.Stderr)
	}
}

func TestALongFlight(t *testing.T) {
	t.Parallel()
	last, round := shortOrLong("300ms", "30s"), shortOrLong(200*time.Millisecond, time.Minute)
	s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--last", last}})
	s.do("launch 17000", "sync")
	s.staysFlat(func() {
		for end := time.Now().Add(round); time.Now().Before(end); {
			s.do("push step", "calls 200", "launch 50", "sync", "pop", "sleep 10")
		}
	})
	t.Logf("%d events", s.ctl("status").Events)
	s.do("launch 1", "sync")
	if _, kernels, windows := s.quitWithSummary(); kernels == 0 || windows != 1 {
		t.Errorf("%d kernels in %d windows", kernels, windows)
	}
}

func TestFinishingDoesNotGrowWithTheRun(t *testing.T) {
	t.Parallel()
	var peaks []int
	for _, calls := range shortOrLong([]int64{100_000, 1_000_000}, []int64{1_000_000, 10_000_000}) {
		s := steer(t, rocmtest.Newest, rocmtest.Job{Flags: []string{"--max-memory", "8MB"}})
		s.do(fmt.Sprint("calls ", calls))
		peak, asked := footprintOf(t, s.Cmd.Process.Pid).peakKB, time.Now()
		s.signal(s.Cmd.Process.Pid, syscall.SIGTERM)
		s.ends(143)
		delay := time.Since(asked)
		t.Logf("%d calls: %d KB at most, and finished %v after SIGTERM", calls, peak, delay)
		if result := summaryOfFile(t, s.TracePath); !result.Complete || result.Calls.Count < calls || rocmtest.Long() && delay > 2*time.Second {
			t.Errorf("%d of %d calls, after %v\n%s", result.Calls.Count, calls, delay, s.Stderr)
		}
		peaks = append(peaks, peak)
	}
	if peaks[1] > peaks[0]+24<<10 {
		t.Errorf("peak memory grew: %v KB", peaks)
	}
}
