// Launches kernels from a thread that a busy neighbour keeps off its CPU.
#include <hip/hip_runtime.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "expect.h"

__global__ void tick() {}

int main()
{
	tick<<<1, 1>>>();
	OK(hipDeviceSynchronize());
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	std::atomic<bool> done{false};
	std::thread neighbour([&] {
		while (!done)
			;
	});
	OK(setpriority(PRIO_PROCESS, gettid(), 10));
	for (int i = 0; i < 30; i++) {
		for (uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 1000000; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
			;
		tick<<<1, 1>>>();
	}
	done = true;
	neighbour.join();
	OK(hipDeviceSynchronize());
}
