//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/internal/doctor"
	"gotrace/internal/report"
	"gotrace/internal/rocmtest"
)

// askDoctor returns the last check of each subject in doctor's report.
func askDoctor(t *testing.T, job rocmtest.Job, args ...string) map[string]report.Check {
	t.Helper()
	job.Untraced, job.NoGPU = true, true
	run := job.Run(t, append([]string{rocmtest.Gotrace(t), "doctor", "--json"}, args...)...)
	var result doctor.Result
	if err := json.Unmarshal([]byte(run.Stdout), &result); err != nil || result.OK != (run.Status == 0) {
		t.Fatalf("status %d, %v:\n%s%s", run.Status, err, run.Stdout, run.Stderr)
	}
	checks := map[string]report.Check{}
	for _, s := range result.Sections {
		for _, c := range s.Checks {
			checks[c.Subject] = c
		}
	}
	return checks
}

func wantVerdicts(t *testing.T, checks map[string]report.Check, verdict report.Verdict, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		if checks[subject].Verdict != verdict {
			t.Errorf("%s: want %s, got %+v", subject, verdict, checks[subject])
		}
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	checks := askDoctor(t, rocmtest.Job{Env: []string{"XDG_CACHE_HOME=" + cache}})
	wantVerdicts(t, checks, report.OK, "agent", "software GPU", "HIP", "HSA")
	if !strings.Contains(checks["agent"].Finding, cache) {
		t.Errorf("the agent is not in the cache: %+v", checks["agent"])
	}
}

func TestDoctorRunsAProgram(t *testing.T) {
	t.Parallel()
	app := example(t, rocmtest.Newest, "graph")
	checks := askDoctor(t, rocmtest.Job{}, "--vgpu", app)
	wantVerdicts(t, checks, report.OK, "trace", "calls", "kernels with times")
	wantVerdicts(t, checks, report.Warn, "GPU times")
	if !strings.Contains(checks["HIP"].Finding, filepath.Dir(rocmtest.Newest.HIP(t))) {
		t.Errorf("not the HIP that the program loaded: %+v", checks["HIP"])
	}

	checks = askDoctor(t, rocmtest.Job{Status: 1}, "--", "sh", "-c", "exit 3")
	wantVerdicts(t, checks, report.Fail, "exit")
	wantVerdicts(t, checks, report.Warn, "calls", "kernels with times", "note")

	run := rocmtest.Job{Untraced: true, NoGPU: true, Status: 2}.Run(t, rocmtest.Gotrace(t), "doctor", "./absent")
	if !strings.Contains(run.Stderr, "no such file") {
		t.Errorf("no cause in %q", run.Stderr)
	}
}

func TestSelfTest(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		if r == rocmtest.Debian13() {
			return // its libraries need that root's own loader
		}
		folder := filepath.Dir(r.HIP(t))
		job := rocmtest.Job{Env: []string{"LD_LIBRARY_PATH=" + folder, "VGPU_CLOCK_DRIFT_PPM=50", "HOME=" + filepath.Dir(folder), "XDG_CACHE_HOME=" + t.TempDir()}}
		if r == rocmtest.Oldest {
			job.Env = append(job.Env, "GOTRACE_HIPRTC=1")
		}
		checks := askDoctor(t, job, "--self-test", "--vgpu=2")
		wantVerdicts(t, checks, report.OK, "GPU 1", "trace", "counts", "arrows", "order", "durations", "spacing", "host clock", "copies", "results")
		wantVerdicts(t, checks, report.Warn, "GPU times")
		if want := " ~/" + filepath.Base(folder) + "/libamdhip64"; !strings.Contains(checks["HIP"].Finding, want) {
			t.Errorf("want %q, got %+v", want, checks["HIP"])
		}
	})
}

func TestSelfTestNeverChoosesTheSoftwareGPU(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/kfd"); err == nil {
		wantVerdicts(t, askDoctor(t, rocmtest.Job{}, "--self-test"), "", "GPU times")
	} else if check := askDoctor(t, rocmtest.Job{Status: 1}, "--self-test")["workload"]; !strings.Contains(check.Remedy, "--vgpu") {
		t.Errorf("got %+v", check)
	}
}
