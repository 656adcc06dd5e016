// Workloads whose GPU work the tests know: work SCENARIO [NUMBER...].
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>
#include <signal.h>
#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "expect.h"

extern "C" __attribute__((weak)) int roctxRangePushA(const char *);
extern "C" __attribute__((weak)) int roctxRangePop();

__global__ void spin(uint64_t) {}
__global__ void spin_odd(uint64_t) {}
template <typename T, int N> __global__ void generic(T) {}
__global__ void hungry(int *out, int i)
{
	__shared__ int shared[256];
	volatile int local[1024];
	local[i] = shared[i] = i;
	__syncthreads();
	*out = local[i + 1] + shared[i + 1];
}

static char **args;
static int number(int i) { return atoi(args[2 + i]); }

static hipStream_t new_stream()
{
	hipStream_t s;
	OK(hipStreamCreateWithFlags(&s, hipStreamNonBlocking));
	return s;
}

// Every launch has a grid of its own, and every copy a size of its own.
static void threads()
{
	std::vector<std::thread> workers;
	for (int t = 0; t < 8; t++)
		workers.emplace_back([t] {
			hipStream_t s = new_stream();
			char *host, *device;
			OK(hipHostMalloc(&host, 2 << 20));
			OK(hipMalloc(&device, 2 << 20));
			for (int i = 0; i < number(0); i++) {
				spin<<<dim3(i + 1, t + 1), 64, 0, s>>>(1000);
				if (i % 50 == 0)
					OK(hipMemcpyAsync(device, host, (1 << 20) + 4096 * t + 8 * i, hipMemcpyHostToDevice, s));
				if (i % 100 == 99)
					usleep(20000); // long enough in all for a drifting clock to matter
			}
			OK(hipStreamSynchronize(s));
		});
	for (auto &w : workers)
		w.join();
}

// NUMBER kernels of NUMBER nanoseconds, each launched once the last has ended if NUMBER.
static void launches()
{
	for (int i = 0; i < number(0); i++) {
		spin<<<i + 1, 64>>>(number(1));
		if (number(2))
			OK(hipDeviceSynchronize());
	}
	OK(hipDeviceSynchronize());
}

static void abandon()
{
	for (int i = 0; i < 400; i++)
		spin<<<i + 1, 64>>>(i == 200 ? 10000000000 : 1000);
	_exit(0);
}

// NUMBER streams at once, NUMBER times over. The grid's x is the stream's place in order of creation.
static void streams()
{
	char *device;
	OK(hipMalloc(&device, 1 << 20));
	for (int round = 0, created = 0; round < number(1); round++) {
		std::vector<hipStream_t> all(number(0));
		for (auto &s : all)
			s = new_stream();
		for (auto s : all) {
			spin<<<++created, 64, 0, s>>>(20000);
			OK(hipMemcpyAsync(device, device + (1 << 19), 256 * created, hipMemcpyDeviceToDevice, s));
		}
		OK(hipDeviceSynchronize());
		for (auto s : all)
			OK(hipStreamDestroy(s));
	}
}

// NUMBER nodes, replayed NUMBER times. Node k has a grid of k+1.
static void graph()
{
	hipStream_t s = new_stream();
	hipGraph_t g;
	hipGraphExec_t exec;

	OK(hipStreamBeginCapture(s, hipStreamCaptureModeGlobal));
	for (int k = 0; k < number(0); k++) {
		if (roctxRangePushA)
			roctxRangePushA(("layer " + std::to_string(k / 8)).c_str());
		(k % 2 ? spin_odd : spin)<<<k + 1, 64, 0, s>>>(1000);
		if (roctxRangePop)
			roctxRangePop();
	}
	OK(hipStreamEndCapture(s, &g));
	OK(hipGraphInstantiate(&exec, g, nullptr, nullptr, 0));
	for (int i = 0; i < number(1); i++)
		OK(hipGraphLaunch(exec, s));
	OK(hipStreamSynchronize(s));
}

// Prints what each transfer is, in order. It needs two GPUs.
static void copies()
{
	const size_t room = 16 << 20;
	std::vector<char> pageable(room);
	char *pinned, *a, *b, *far;
	size_t n = 3 << 20;

	OK(hipSetDevice(1));
	OK(hipMalloc(&far, room));
	OK(hipSetDevice(0));
	OK(hipDeviceEnablePeerAccess(1, 0));
	OK(hipHostMalloc(&pinned, room));
	OK(hipMalloc(&a, room));
	OK(hipMalloc(&b, room));
	auto did = [&](const char *name, hipError_t result) {
		OK(result);
		OK(hipDeviceSynchronize());
		printf("%s %zu\n", name, n);
		n += 4096;
	};
	did("Copy HtoD", hipMemcpy(a, pinned, n, hipMemcpyHostToDevice));
	did("Copy DtoH", hipMemcpy(pinned, a, n, hipMemcpyDeviceToHost));
	did("Copy HtoD", hipMemcpyAsync(a, pinned, n, hipMemcpyDefault));
	did("Copy DtoH", hipMemcpyAsync(pinned, a, n, hipMemcpyDefault));
	did("Copy HtoD", hipMemcpy(a, pageable.data(), n, hipMemcpyHostToDevice));
	did("Copy DtoH", hipMemcpy(pageable.data(), a, n, hipMemcpyDeviceToHost));
	did("Copy DtoD", hipMemcpy(b, a, n, hipMemcpyDeviceToDevice));
	did("Copy PtoP", hipMemcpyPeer(far, 1, a, 0, n));
	did("Copy PtoP", hipMemcpy(a, far, n, hipMemcpyDefault));
	did("Fill", hipMemset(a, 1, n));
	did("Fill", hipMemsetD32(a, 1, n / 4));
	did("Copy HtoD", hipMemcpy2D(a, 8192, pinned, 8192, 4096, n / 4096, hipMemcpyHostToDevice));
	did("Copy DtoD", hipMemcpy2D(b, 8192, a, 8192, 4096, n / 4096, hipMemcpyDeviceToDevice));
}

// Prints each device's PCI address, and launches a grid of its index + 1 there.
static void devices()
{
	int count;
	OK(hipGetDeviceCount(&count));
	for (int d = 0; d < count; d++) {
		char pci[32];
		OK(hipSetDevice(d));
		OK(hipDeviceGetPCIBusId(pci, sizeof pci, d));
		spin<<<d + 1, 64>>>(1000);
		OK(hipDeviceSynchronize());
		puts(pci);
	}
}

static void memory()
{
	void *kept, *first, *second;
	OK(hipMalloc(&kept, 64 << 20));
	OK(hipMalloc(&first, 256 << 20));
	OK(hipFree(first));
	OK(hipMalloc(&second, 128 << 20));
	hungry<<<1, 64, 512>>>((int *)kept, 1);
	OK(hipDeviceSynchronize());
	OK(hipFree(second));
}

template <int... N> static void launch_long(std::integer_sequence<int, N...> list)
{
	generic<decltype(list), 1><<<1, 64>>>(list);
	generic<decltype(list), 2><<<2, 64>>>(list);
}

static void names()
{
	launch_long(std::make_integer_sequence<int, 1100>());
	OK(hipDeviceSynchronize());
}

// The parent never touches the GPU. Each worker launches a grid of its own.
static void workers()
{
	auto wait_for = [](pid_t pid) {
		int status;
		EXPECT(waitpid(pid, &status, 0) == pid && status == 0);
	};
	pid_t pid = fork();
	if (!pid) {
		spin<<<1, 64>>>(1000);
		OK(hipDeviceSynchronize());
		exit(0);
	}
	wait_for(pid);
	const char *argv[] = {args[0], "worker", "2", nullptr};
	OK(posix_spawn(&pid, args[0], nullptr, nullptr, (char **)argv, environ));
	wait_for(pid);
	OK(system(("'" + std::string(args[0]) + "' worker 3").c_str()));
}

static void worker()
{
	spin<<<number(0), 64>>>(1000);
	OK(hipDeviceSynchronize());
}

// Prints what a program can observe of being traced.
static void observe()
{
	hipEvent_t start, stop;
	float ms;

	OK(hipEventCreate(&start));
	OK(hipEventCreate(&stop));
	for (int i = 0; i < 3; i++) {
		hipExtLaunchKernelGGL(spin, dim3(1), dim3(64), 0, nullptr, start, stop, 0, (uint64_t)5000000);
		OK(hipEventSynchronize(stop));
	}
	OK(hipEventElapsedTime(&ms, start, stop));
	printf("elapsed %.2f ms\n", ms);

	int device, changed = 0;
	for (int i = 0; i < 20000; i++) { // enough to need more ring
		errno = EDOM;
		OK(hipGetDevice(&device));
		changed += errno != EDOM;
	}
	printf("errno changed %d times\n", changed);
	int failed = hipSetDevice(99), peeked = hipPeekAtLastError(), last = hipGetLastError();
	printf("errors %d %d %d %d\n", failed, peeked, last, hipGetLastError());
	printf("bad pointers %d %d\n", hipGetDevice(nullptr), hipMalloc((void **)nullptr, 1));

	sigset_t mask;
	pthread_sigmask(SIG_BLOCK, nullptr, &mask);
	for (int s = 1; s < NSIG; s++) {
		struct sigaction action;
		if (!sigaction(s, nullptr, &action) && (action.sa_handler != SIG_DFL || sigismember(&mask, s)))
			printf("signal %d: ignored %d, blocked %d\n", s, action.sa_handler == SIG_IGN, sigismember(&mask, s));
	}
	printf("next descriptor %d\n", dup(0));
}

static void timer()
{
	struct sigaction action = {};
	action.sa_handler = [](int) {};
	itimerval kilohertz = {{0, 1000}, {0, 1000}};
	OK(hipInit(0));
	OK(sigaction(SIGALRM, &action, nullptr));
	OK(setitimer(ITIMER_REAL, &kilohertz, nullptr));
	launches();
}

static void overwrite()
{
	setenv("HSA_TOOLS_LIB", "", 1);
	launches();
}

int main(int argc, char **argv)
{
#define SCENARIO(name) {#name, name}
	const std::map<std::string, void (*)()> scenarios = {
		SCENARIO(threads), SCENARIO(launches), SCENARIO(abandon), SCENARIO(streams), SCENARIO(graph),
		SCENARIO(copies),  SCENARIO(devices),  SCENARIO(memory),  SCENARIO(names),   SCENARIO(workers),
		SCENARIO(worker),  SCENARIO(observe),  SCENARIO(timer),   SCENARIO(overwrite)};

	args = argv;
	EXPECT(argc > 1);
	scenarios.at(argv[1])();
}
