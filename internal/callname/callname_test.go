package callname

import (
	"strings"
	"testing"
)

func TestKindOf(t *testing.T) {
	for want, names := range map[Kind]string{
		Launch:       "hipLaunchKernel hipExtModuleLaunchKernel hipGraphLaunch cudaLaunchKernelExC cuLaunchKernelEx hipLaunchCooperativeKernel hipLaunchKernel_spt",
		Synchronize:  "hipDeviceSynchronize cudaStreamSynchronize cuCtxSynchronize hipEventSynchronize",
		BlockingCopy: "hipMemcpy hipMemcpyWithStream hipMemcpyDtoH cudaMemcpy2D",
		AsyncCopy:    "hipMemcpyAsync hipMemsetD32Async cuMemcpyHtoDAsync_v2",
		Allocate:     "hipMalloc hipHostMalloc hipMallocAsync hipExtMallocWithFlags cudaHostAlloc cuMemAlloc_v2",
		Free:         "hipFree hipHostFree cudaFreeAsync cuMemFree_v2",
		WaitEvent:    "hipStreamWaitEvent",
		Other:        "hipEventQuery hipStreamQuery hipGetLastError hipLaunchHostFunc hipGraphAddMemcpyNode hsa_signal_wait_scacquire hipMemset",
	} {
		for _, name := range strings.Fields(names) {
			if got := KindOf(name); got != want {
				t.Errorf("%s is of kind %d, want %d", name, got, want)
			}
		}
	}
}
