// Starts up, and then obeys a line of stdin at a time, answering each with a line.
#include <dlfcn.h>
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>
#include <sys/wait.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "expect.h"

extern "C" {
void roctxMarkA(const char *);
int roctxRangePushA(const char *);
int roctxRangePop();
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
}

template <class T> __global__ void scale(T *) {}
__global__ void spin(uint64_t) {}
extern "C" __global__ void brief() {}
extern "C" __global__ void loaded_from_a_module() {}

static hipStream_t stream;
static hipModule_t module;
static hipFunction_t functions[2];

// A little of every way to pass an argument.
static void work()
{
	roctxRangePushA("work");
	uint64_t crossing = roctxRangeStartA("crossing \"é\"");
	int *device, in[4] = {1, 2, 3, 4}, out[4] = {};
	OK(hipMalloc(&device, 4096));
	OK(hipMemcpy(device, in, sizeof in, hipMemcpyHostToDevice));
	roctxRangePushA("launches");
	scale<<<dim3(2, 3, 4), dim3(8, 4, 2), 64, stream>>>(device);
	OK(hipModuleLaunchKernel(functions[0], 5, 6, 7, 2, 2, 2, 0, stream, nullptr, nullptr));
	OK(hipExtModuleLaunchKernel(functions[1], 64, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr));
	roctxRangePop();
	OK(hipStreamSynchronize(stream));
	OK(hipMemcpy(out, device, sizeof out, hipMemcpyDeviceToHost));
	EXPECT(out[3] == 4);
	OK(hipMemset3D(make_hipPitchedPtr(device, 64, 64, 4), 7, make_hipExtent(64, 4, 2)));
	hipDeviceProp_t properties;
	OK(hipGetDeviceProperties(&properties, 0));
	hipFunction_t absent;
	EXPECT(hipModuleGetFunction(&absent, module, "absent") != hipSuccess);
	EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
	EXPECT(*hipGetErrorName(hipGetLastError()));
	OK(hipFree(device));
	std::thread([&] {
		int count;
		OK(hipGetDeviceCount(&count));
		roctxRangeStop(crossing);
	}).join();
	roctxRangePop();
}

static void check_calls(long times)
{
	for (int device = -1; times--; device = -1) {
		OK(hipGetDevice(&device));
		EXPECT(device == 0);
	}
}

int main(int, char **argv)
{
	OK(hipStreamCreate(&stream));
	OK(hipModuleLoad(&module, argv[1]));
	OK(hipModuleGetFunction(&functions[0], module, "brief"));
	OK(hipModuleGetFunction(&functions[1], module, "loaded_from_a_module"));
	work();
	std::atomic<bool> done{false};
	std::vector<std::thread> busy;
	printf("%d\n", getpid());
	for (char text[4096]; fflush(stdout), fgets(text, sizeof text, stdin);) {
		std::string line(text, strlen(text) - 1);
		uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		if (line == "work") {
			roctxMarkA("begin");
			work();
			roctxMarkA("end");
		} else if (line == "busy") {
			for (int i = 0; i < 2; i++)
				busy.emplace_back([&] {
					for (; !done; usleep(200)) {
						roctxRangePushA("request");
						check_calls(5);
						spin<<<1, 1, 0, stream>>>(100000);
						OK(hipStreamSynchronize(stream));
						roctxRangePop();
					}
				});
		} else if (line == "stall") {
			roctxRangePushA(std::string(5000, 'x').c_str());
			spin<<<1, 1, 0, stream>>>(1500000000);
			puts("stalling");
			fflush(stdout);
			OK(hipStreamSynchronize(stream));
			roctxRangePop();
		} else if (line == "fork") {
			int status;
			if (!fork())
				_exit(roctxRangePushA("in the child") != 0);
			EXPECT(wait(&status) > 0 && status == 0);
		} else if (line[0] == '/') {
			((void (*)(const char *))dlsym(dlopen(line.c_str(), RTLD_NOW), "roctxMarkA"))("late");
		} else {
			check_calls(stol(line));
		}
		printf("%lu\n", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
	}
	done = true;
	for (auto &thread : busy)
		thread.join();
	puts("bye");
}
