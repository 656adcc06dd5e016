//go:build linux && amd64

package nvidia

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
)

// toolkit returns the folder with NVIDIA's headers and CUPTI. These tests are for the source tree, on a machine with no GPU.
func toolkit(t *testing.T, release string) string {
	t.Helper()
	if _, err := os.Stat("/dev/nvidiactl"); err == nil || *gotrace != "" {
		t.Skip("this machine has an NVIDIA driver")
	}
	return testenv.Tool(t, "cuda-"+release+"/targets/x86_64-linux")
}

func TestNVTX(t *testing.T) {
	program := rocmtest.Compile(t, "cc", "testdata/nvtx.c", "nvtx", "-isystem", toolkit(t, "13.2")+"/include", "-ldl")
	trace := rocmtest.Job{NoGPU: true}.Run(t, program).Trace()
	wantComplete(t, trace)
	var got []string
	for _, e := range trace.Of(record.Marker) {
		var within []string
		for _, outer := range trace.Of(record.Marker) {
			if outer != e && outer.Start <= e.Start && e.End <= outer.End {
				within = append(within, outer.Name)
			}
		}
		got = append(got, e.Track.Name+": "+strings.Join(append(within, e.Name), "/"))
		if e.Flags != 0 {
			t.Errorf("%s has the flags %b", e.Name, e.Flags)
		}
	}
	equal(t, "ranges", got, []string{
		"trainer: outer", "trainer: outer/wide é€😀", "trainer: outer/wide é€😀/mark",
		"Ranges: first", "trainer: registered", "trainer: registered/after", "Ranges: anywhere",
	})
	equal(t, "ranges with -cuda", len(rocmtest.Job{NoGPU: true, Flags: []string{"--trace=-cuda"}}.Run(t, program).Trace().Events), 0)
}

func TestSaysWhyCUDAIsNotRecorded(t *testing.T) {
	inject := rocmtest.Compile(t, "cc", "testdata/inject.c", "inject", "-ldl")
	numbered := func(version string) string {
		return "GOTRACE_CUPTI=" + rocmtest.Compile(t, "cc", "testdata/version.c", "libcupti.so", "-shared", "-DVERSION="+version)
	}
	lib := toolkit(t, "12.4") + "/lib" // CUPTI 13.2 crashes where there is no driver
	profiler := rocmtest.Compile(t, "cc", "testdata/inject.c", "profiler", "-DLINKED", "-ldl", "-L"+lib, "-Wl,-rpath,"+lib, "-lcupti")
	for name, c := range map[string]struct {
		env     string
		command []string
		gap     string
	}{
		"missing":             {"GOTRACE_CUPTI=/nowhere/libcupti.so", []string{inject}, "CUPTI is missing (/nowhere/libcupti.so"},
		"too old":             {numbered("18"), []string{inject}, "is CUPTI 11 (API version 18)"},
		"too new":             {numbered("140100"), []string{inject}, "is CUPTI 14.1"},
		"no driver":           {"LD_LIBRARY_PATH=" + lib, []string{inject}, "CUPTI failed with CUPTI_ERROR_"},
		"found in a toolkit":  {"CUDA_HOME=" + filepath.Dir(lib), []string{inject}, "CUPTI failed with CUPTI_ERROR_"},
		"a linked profiler":   {"A=", []string{profiler}, "another profiler"},
		"a profiler by dlsym": {"A=", []string{inject, lib + "/libcupti.so.12"}, "another profiler"},
		"another tool":        {"CUDA_INJECTION64_PATH=/nowhere/tool.so", []string{inject}, "names another tool"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rocmtest.Job{NoGPU: true, Env: []string{c.env}}.Run(t, c.command...)
			wantGap(t, r.Trace(), c.gap)
			equal(t, "output", r.Stdout, rocmtest.Job{NoGPU: true, Untraced: true, Env: []string{c.env}}.Run(t, c.command...).Stdout)
			if !strings.Contains(r.Stderr, c.gap) {
				t.Errorf("record did not say so:\n%s", r.Stderr)
			}
			wantComplete(t, rocmtest.Job{NoGPU: true, Env: []string{c.env}, Flags: []string{"--trace=-cuda"}}.Run(t, c.command...).Trace())
		})
	}
}
