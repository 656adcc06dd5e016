//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// onDebian13 returns the command that runs a program of Debian 13's with its own loader and libraries.
func onDebian13(t *testing.T, program string, args ...string) []string {
	loader := rocmtest.Debian13().Library(t, "ld-linux-x86-64.so.2")
	return slices.Concat([]string{loader, "--library-path", filepath.Dir(loader), filepath.Join(rocmtest.Debian13Root(), program)}, args)
}

const ctypesScript = `
import ctypes as c
rocrand, hip = c.CDLL("librocrand.so.1"), c.CDLL("libamdhip64.so.5")
generator, data = c.c_void_p(), c.c_void_p()
assert rocrand.rocrand_create_generator(c.byref(generator), 400) == 0
assert hip.hipMalloc(c.byref(data), c.c_size_t(4096)) == 0
for _ in range(10):
    assert rocrand.rocrand_generate_uniform(generator, data, c.c_size_t(1024)) == 0
assert hip.hipDeviceSynchronize() == 0
`

var rcclSettings = []string{
	"NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "HSA_FORCE_FINE_GRAIN_PCIE=1", "UT_DATATYPES=ncclFloat32", "UT_REDOPS=sum", "VGPU_COUNT=2",
}

// Kernels compute nothing on the software GPU, so programs that check their results fail, traced or not.
func TestPackagedProgramsEndAsUntracedWithEveryKernel(t *testing.T) {
	t.Parallel()
	const tests = "usr/libexec/rocm/"
	rccl := onDebian13(t, tests+"librccl1-tests/UnitTests", "--gtest_filter=AllReduce.OutOfPlace")
	opencl := []string{"OCL_ICD_VENDORS=" + filepath.Join(rocmtest.Debian13Root(), "etc/OpenCL/vendors")}
	for name, c := range map[string]struct {
		command, env []string
		kernels      int
		long         bool
	}{
		"rocRAND":            {onDebian13(t, tests+"librocrand1-tests/test_rocrand_generate"), nil, 150, false},
		"clinfo":             {onDebian13(t, "usr/bin/clinfo"), opencl, 0, false},
		"Python":             {onDebian13(t, "usr/bin/python3", "-c", ctypesScript), []string{"PYTHONHOME=" + rocmtest.Debian13Root() + "/usr"}, 11, false},
		"RCCL, one child":    {rccl, append(rcclSettings, "UT_PROCESS_MASK=1"), 2, false},
		"RCCL, two children": {rccl, append(rcclSettings, "UT_PROCESS_MASK=2"), 2, false},
		"rocFFT":             {onDebian13(t, tests+"librocfft0-tests/rocfft-test", "--gtest_filter=manual.vs_fftw", "--length", "4096"), nil, 3, true},
		"clpeak":             {onDebian13(t, "usr/bin/clpeak", "--kernel-latency", "--compute-sp"), opencl, 20162, true},
	} {
		if c.long && !rocmtest.Long() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := rocmtest.Job{Env: c.env, Untraced: true, Status: rocmtest.AnyStatus}
			job.Status, job.Untraced = job.Run(t, c.command...).Status, false
			if slices.Contains(c.env, "VGPU_COUNT=2") {
				job.Flags = []string{"--vgpu=2", "--trace", "+rccl"}
			}
			run := job.Run(t, c.command...)
			trace := run.Check()
			kernels := slices.DeleteFunc(trace.Of(record.Kernel), func(e *record.Event) bool { return strings.HasPrefix(e.Name, "__amd_rocclr") })
			if len(kernels) != c.kernels || len(trace.Devices) == 0 && !strings.Contains(run.Stdout, "gfx90a") {
				t.Errorf("%d kernels on %d GPUs, want %d\n%s", len(kernels), len(trace.Devices), c.kernels, run.Stderr)
			}
			if job.Flags != nil {
				checkCollectives(t, trace, kernels)
			}
		})
	}
}

func checkCollectives(t *testing.T, trace *rocmtest.Trace, kernels []*record.Event) {
	t.Helper()
	calls := trace.Of(record.RCCL, "ncclAllReduce")
	for _, k := range kernels {
		joined := slices.ContainsFunc(calls, func(call *record.Event) bool {
			return call.Arg("comm") == k.Arg(record.ArgCommunicator) && call.Arg("count").Int()*4 == k.Arg(record.ArgBytes).Int()
		})
		if !joined || k.Arg(record.ArgCollective).String() != "AllReduce" || k.Arg("datatype").String() != "ncclFloat32" {
			t.Errorf("the kernel %v is joined to none of %v", k.Args, calls)
		}
	}
}

// TestAnyProgram checks the command in GOTRACE_PROGRAM, such as one too large to install for CI.
func TestAnyProgram(t *testing.T) {
	command := os.Getenv("GOTRACE_PROGRAM")
	if command == "" {
		command = "exec " + strings.Join(work(t, rocmtest.Oldest, "launches", 3, 1000, 0), " ")
	}
	job := rocmtest.Job{Untraced: true, Status: rocmtest.AnyStatus}
	job.Status, job.Untraced = job.Run(t, "sh", "-c", command).Status, false
	if len(job.Run(t, "sh", "-c", command).Check().Of(record.Kernel)) == 0 {
		t.Error("it ran no kernel")
	}
}
