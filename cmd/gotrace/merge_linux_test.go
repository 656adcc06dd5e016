package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotrace/internal/tracetest"
)

// BenchmarkRanks merges 256 ranks, each on a host with its own offset and drift,
// and reads both the result and the folder. The time per event should be the same at both
// sizes. Run it with -benchtime 1x.
func BenchmarkRanks(b *testing.B) {
	for _, millions := range []int{5, 50} {
		b.Run(fmt.Sprint(millions, "M"), func(b *testing.B) {
			job := tracetest.Rank{WorldSize: 256, Kernels: 200, Jitter: 2000}
			job.Steps = millions*1e6/job.WorldSize/job.EventsPerStep() + 1
			dir := b.TempDir()
			run, all := filepath.Join(dir, "run"), filepath.Join(dir, "all.pftrace")
			for rank := range job.WorldSize {
				storeRanks(b, run, job, rank)
			}
			kernels := job.WorldSize * job.Steps * (job.Kernels + 1)
			for b.Loop() {
				for _, c := range []struct{ name, args, want string }{
					{"merge", "merge " + run + " -o " + all, "256 of 256 ranks"},
					{"summary", "summary --json " + all, fmt.Sprint(`"count": `, kernels)},
					{"summary-folder", "summary --json " + run, fmt.Sprint(`"count": `, kernels)},
					{"explain-folder", "explain " + run, "summed over 256 GPUs"},
					{"open", "open --no-browser " + all, "--slowest step"}, // it offers a cut, and fails
				} {
					cmd := exec.Command("gotrace", strings.Fields(c.args)...)
					out, err := cmd.CombinedOutput()
					if !strings.Contains(string(out), c.want) {
						b.Fatalf("%v: %.2000s", err, out)
					}
					state := cmd.ProcessState
					b.ReportMetric(float64(state.UserTime()+state.SystemTime())/float64(job.WorldSize*job.Steps*job.EventsPerStep()), c.name+"-cpu-ns/event")
					b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, c.name+"-MiB")
				}
			}
		})
	}
}
