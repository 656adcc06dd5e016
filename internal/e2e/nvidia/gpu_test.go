//go:build linux && amd64

package nvidia

import (
	"embed"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gotrace/internal/rocmtest"
)

var (
	gotrace = flag.String("gotrace", "", "the command to test on a GPU; without it those tests are skipped")
	cupti12 = flag.String("cupti12", "", "a libcupti.so.12, to test beside the machine's own")
	keep    = flag.String("keep", "", "a folder for new captures of the rings, and new example traces")

	//go:embed testdata/*.py testdata/*.c testdata/*.cu
	sources embed.FS
	folder  string // has those, and what is built from them
)

func TestMain(m *testing.M) {
	var err error
	if folder, err = os.MkdirTemp("", "gotrace-nvidia-"); err == nil {
		err = os.CopyFS(folder, sources)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(folder)
	folder = filepath.Join(folder, "testdata")
	m.Run()
}

func needGPU(t testing.TB) {
	t.Helper()
	if *gotrace == "" {
		t.Skip("this needs an NVIDIA GPU; run scripts/test-nvidia where there is one")
	}
}

func nvcc(output string, args ...string) func(testing.TB) string {
	build := sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("nvcc", append(args, "-O2", "-o", output)...)
		cmd.Dir = folder
		return cmd.CombinedOutput()
	})
	return func(t testing.TB) string {
		t.Helper()
		needGPU(t)
		if out, err := build(); err != nil {
			t.Fatalf("nvcc: %v\n%s", err, out)
		}
		return filepath.Join(folder, output)
	}
}

var (
	calls = nvcc("calls", "calls.cu", "-arch=native", "-lcuda")
	bare  = nvcc("bare.so", "bare.c", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-lcupti")
)

func python(t testing.TB, script string, args ...string) []string {
	t.Helper()
	needGPU(t)
	return append([]string{"python3", filepath.Join(folder, script)}, args...)
}

// A job is a rocmtest.Job for a real GPU, and a gotrace that is built already.
type job struct {
	flags, env []string
	untraced   bool
	status     int
}

func (j job) prepare(t testing.TB, command ...string) *rocmtest.Run {
	t.Helper()
	var trace string
	if !j.untraced {
		trace = filepath.Join(t.TempDir(), "trace.pftrace")
		command = append(append(append([]string{*gotrace, "record", "-o", trace}, j.flags...), "--"), command...)
	}
	r := rocmtest.Job{Untraced: true, NoGPU: true, Env: j.env}.Prepare(t, command...)
	r.TracePath = trace
	return r
}

// start returns a function that waits for the job, and checks its exit status.
func (j job) start(t testing.TB, command ...string) func() *rocmtest.Run {
	t.Helper()
	r := j.prepare(t, command...)
	if err := r.Cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return func() *rocmtest.Run {
		t.Helper()
		if r.Wait(); r.Status != j.status && j.status != rocmtest.AnyStatus {
			t.Fatalf("%v: exit status %d, want %d\n%s%s", command, r.Status, j.status, r.Stdout, r.Stderr)
		}
		return r
	}
}

func (j job) run(t testing.TB, command ...string) *rocmtest.Run {
	t.Helper()
	return j.start(t, command...)()
}

func wantComplete(t testing.TB, trace *rocmtest.Trace) {
	t.Helper()
	if !trace.Complete() {
		t.Errorf("the trace is incomplete: %d of %d launches, dropped %v, gaps %q", trace.Launched, trace.Launches, trace.Dropped, trace.Gaps)
	}
}

func wantGap(t testing.TB, trace *rocmtest.Trace, text string) {
	t.Helper()
	if len(trace.Gaps) != 1 || !strings.Contains(trace.Gaps[0], text) {
		t.Errorf("the gaps are %q, want one with %q", trace.Gaps, text)
	}
}
