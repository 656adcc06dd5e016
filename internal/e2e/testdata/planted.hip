// Leaves the GPU idle for a reason that the argument chooses. Where the host is the reason, it
// prints the stretches that it spent there, as "NAME BEGIN END".
#include <hip/hip_runtime.h>

#include <string>

#include "expect.h"

extern "C" __attribute__((weak)) int roctxRangePushA(const char *);
extern "C" __attribute__((weak)) int roctxRangePop();

__global__ void spin(uint64_t) {}

template <typename F> static void timed(const char *name, F work)
{
	uint64_t begin = clock_ns(CLOCK_BOOTTIME);
	work();
	printf("%s %lu %lu\n", name, begin, clock_ns(CLOCK_BOOTTIME));
}

static void rest(const char *range, int ms)
{
	roctxRangePushA(range);
	timed(range, [=] { usleep(ms * 1000); });
	roctxRangePop();
}

int main(int argc, char **argv)
{
	EXPECT(argc == 2);
	const std::string cause = argv[1];
	const size_t bytes = 8 << 20;
	void *host, *device;
	hipStream_t stream, other = nullptr;
	hipEvent_t done = nullptr;
	if (cause == "registered")
		OK(hipHostRegister(host = aligned_alloc(4096, bytes), bytes, 0));
	else
		OK(hipHostMalloc(&host, bytes));
	OK(hipMalloc(&device, bytes));
	OK(hipStreamCreate(&stream));
	OK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
	if (cause == "stream") {
		OK(hipSetDevice(1));
		OK(hipStreamCreate(&other));
		OK(hipEventCreate(&done));
		spin<<<1, 1, 0, other>>>(1000);
		OK(hipStreamSynchronize(other));
		OK(hipSetDevice(0));
	}

	for (int step = 0; step < 8; step++) {
		if (cause == "ranges") {
			rest("load", 30);
			rest("log", 10);
		} else if (cause == "nowhere") {
			timed("nowhere", [] { usleep(40000); });
		} else if (cause == "call") {
			for (uint64_t spent = 0; spent < 30000000;) {
				void *pinned;
				uint64_t begin = clock_ns(CLOCK_BOOTTIME);
				timed("hipHostMalloc", [&] { OK(hipHostMalloc(&pinned, 1 << 20)); });
				spent += clock_ns(CLOCK_BOOTTIME) - begin;
			}
		} else if (cause == "copy" || cause == "registered") {
			OK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
		} else if (cause == "stream") {
			OK(hipSetDevice(1));
			spin<<<1, 1, 0, other>>>(60000000);
			OK(hipEventRecord(done, other));
			OK(hipSetDevice(0));
			OK(hipStreamWaitEvent(stream, done, 0));
		}
		spin<<<1, 1, 0, stream>>>(1000000);
		OK(hipStreamSynchronize(stream));
	}
}
