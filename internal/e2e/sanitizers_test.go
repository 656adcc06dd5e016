//go:build linux && amd64

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
)

func TestTheAgentUnderSanitizers(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	build := exec.Command(filepath.Join(testenv.Root(), "scripts/build-libraries"), folder)
	build.Env = append(os.Environ(), "AGENT_CC=clang -O0 -gline-tables-only -shared-libasan -fsanitize=address,undefined -fno-sanitize-recover=all")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	runtime, err := exec.Command("clang", "-print-file-name=libclang_rt.asan-x86_64.so").Output()
	if err != nil {
		t.Fatal(err)
	}
	job := rocmtest.Job{Flags: []string{"--vgpu=2", "--trace", "+hsa", "--max-memory", "2MB"}, Env: []string{
		"GOTRACE_AGENT_LIBRARY=" + strings.TrimSpace(string(runtime)) + ":" + filepath.Join(folder, "libgotrace.so"),
		// What the runtimes themselves do.
		"ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:use_sigaltstack=0",
	}}
	r := rocmtest.Oldest
	for _, command := range [][]string{
		work(t, r, "threads", 200), work(t, r, "copies"), work(t, r, "graph", 64, 8), work(t, r, "workers"), work(t, r, "observe"),
		{r.Build(t, ladder("hip_more.hip")), "host_sync"},
		{r.Build(t, ladder("hsa_plain.c")), module(t)},
		{r.Build(t, "testdata/plain.c"), "counting", module(t)},
	} {
		run := job.Run(t, command...)
		if strings.Contains(run.Stderr, "Sanitizer: ") || strings.Contains(run.Stderr, "runtime error") || len(run.Check().Of(record.HSA)) == 0 {
			t.Errorf("%v:\n%s", command, run.Stderr)
		}
	}
}
