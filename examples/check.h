// What the examples share: error checks, ROCTx ranges, and a kernel of a chosen length.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                \
	do {                                                                                       \
		hipError_t error = (call);                                                         \
		if (error != hipSuccess) {                                                         \
			std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error));         \
			std::exit(1);                                                              \
		}                                                                                  \
	} while (0)

// Your program would include roctx.h and link with -lroctx64. Debian 12 has no ROCTx, so these
// are weak references: null without a library, and answered by gotrace while it records.
extern "C" __attribute__((weak)) int roctxRangePushA(const char *);
extern "C" __attribute__((weak)) int roctxRangePop();

struct Range {
	explicit Range(const char *name)
	{
		if (roctxRangePushA)
			roctxRangePushA(name);
	}
	~Range()
	{
		if (roctxRangePop)
			roctxRangePop();
	}
};

// Stands in for real work. The software GPU runs no code, but gives a kernel with "spin" in its
// name as many nanoseconds as its first argument says, so both kinds of GPU show about the same.
__device__ inline void spin_for(uint64_t ns)
{
	const long long cycles = ns; // at about 1 GHz
	for (long long start = clock64(); clock64() - start < cycles;) {
	}
}
