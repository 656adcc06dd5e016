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
// and summarises the result. The time per event should be the same at both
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
				for _, args := range [][]string{{"merge", run, "-o", all}, {"summary", all, "--json"}} {
					cmd := exec.Command("gotrace", args...)
					out, err := cmd.CombinedOutput()
					if err != nil || args[0] == "summary" && !strings.Contains(string(out), fmt.Sprint(`"count": `, kernels)) {
						b.Fatalf("%v: %.2000s", err, out)
					}
					state := cmd.ProcessState
					b.ReportMetric(float64(state.UserTime()+state.SystemTime())/float64(job.WorldSize*job.Steps*job.EventsPerStep()), args[0]+"-cpu-ns/event")
					b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, args[0]+"-MiB")
				}
			}
		})
	}
}
