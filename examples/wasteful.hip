// A loop with planted faults for "gotrace explain" to find: it prepares each batch on the host
// while the GPU waits, and allocates, copies from pageable memory and synchronises every step.
#include "check.h"

#include <chrono>
#include <thread>
#include <vector>

namespace spin {
__global__ void process(uint64_t ns, float *) { spin_for(ns); }
} // namespace spin

int main()
{
	const int steps = 20;
	std::vector<float> batch(1 << 20);
	const size_t bytes = batch.size() * sizeof batch[0];

	for (int step = 0; step < steps; step++) {
		Range range("step");
		{
			Range range("load batch");
			std::this_thread::sleep_for(std::chrono::milliseconds(8));
		}
		float *device;
		CHECK(hipMalloc(&device, bytes));
		CHECK(hipMemcpy(device, batch.data(), bytes, hipMemcpyHostToDevice));
		spin::process<<<256, 256>>>(2000000, device);
		CHECK(hipDeviceSynchronize());
		CHECK(hipFree(device));
	}
	std::printf("%d steps done\n", steps);
}
