// Keeps several queues busy with kernels that each have a grid of their own.
#include <hip/hip_runtime.h>

#include <atomic>
#include <thread>
#include <vector>

#include "expect.h"

namespace model {
template <typename T> __global__ void spin_gemm(uint64_t) {}
__global__ void spin_other(uint64_t) {}
} // namespace model

static std::atomic<unsigned> launches;

static void work(int device, int rounds, uint64_t ns)
{
	hipStream_t stream, second;
	hipEvent_t event;
	hipGraph_t graph;
	hipGraphExec_t replay;
	char *memory;

	OK(hipSetDevice(device));
	OK(hipStreamCreate(&stream));
	OK(hipStreamCreate(&second));
	OK(hipEventCreate(&event));
	OK(hipMalloc(&memory, 4096));
	for (int i = 0; i < rounds; i++) {
		model::spin_gemm<float><<<++launches, 64, 0, stream>>>(ns);
		if (i % 10 == 0) { // one queue waits for another
			OK(hipEventRecord(event, stream));
			OK(hipStreamWaitEvent(second, event, 0));
			OK(hipMemsetAsync(memory, 0, 4096, second));
		}
		model::spin_other<<<++launches, 256, 32 << 10, second>>>(ns);
	}
	OK(hipStreamSynchronize(second));
	OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
	model::spin_gemm<float><<<++launches, 64, 0, stream>>>(ns);
	OK(hipStreamEndCapture(stream, &graph));
	OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
	OK(hipGraphLaunch(replay, stream));
	OK(hipStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
	int devices;
	std::vector<std::thread> threads;

	EXPECT(argc == 4);
	OK(hipGetDeviceCount(&devices));
	for (int i = 0; i < atoi(argv[1]); i++)
		threads.emplace_back(work, i % devices, atoi(argv[2]), atoll(argv[3]));
	for (auto &thread : threads)
		thread.join();
}
