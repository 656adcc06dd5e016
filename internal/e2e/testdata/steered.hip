// A server that obeys one command for each line of stdin, and answers "ok NUMBER".
// Each launch has a grid one larger than the last, by which tests tell kernels apart.
#include <hip/hip_runtime.h>
#include <hsa/hsa_ext_amd.h>

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <iostream>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "expect.h"

extern "C" {
__attribute__((weak)) int roctxRangePushA(const char *);
__attribute__((weak)) int roctxRangePop();
__attribute__((weak)) void roctxMarkA(const char *);
__attribute__((weak)) int roctxProfilerPause(uint64_t);
__attribute__((weak)) int roctxProfilerResume(uint64_t);
}

__global__ void spin(uint64_t) {}
__global__ void in_graph() {}

static hipStream_t stream;
static hipGraphExec_t graph;
static unsigned launches;

static hipStream_t own_stream()
{
	if (!stream)
		OK(hipStreamCreate(&stream));
	return stream;
}

static void call()
{
	int device;
	OK(hipGetDevice(&device));
}

static void capture(uint64_t nodes)
{
	hipGraph_t captured;
	OK(hipStreamBeginCapture(own_stream(), hipStreamCaptureModeGlobal));
	while (nodes--)
		in_graph<<<1, 1, 0, stream>>>();
	OK(hipStreamEndCapture(stream, &captured));
	OK(hipGraphInstantiate(&graph, captured, nullptr, nullptr, 0));
}

// Threads call for ever. Each keeps its id, and how many calls have returned, in the file "returned".
static void count_calls(uint64_t threads)
{
	int file = open("returned", O_RDWR | O_CREAT, 0600);
	OK(ftruncate(file, threads * 16));
	auto *slots = (volatile uint64_t(*)[2])mmap(nullptr, threads * 16, PROT_WRITE, MAP_SHARED, file, 0);
	for (uint64_t i = 0; i < threads; i++)
		std::thread([=] {
			slots[i][0] = syscall(SYS_gettid);
			for (uint64_t n = 1;; n++) {
				call();
				slots[i][1] = n;
				if (n % 200 == 0)
					usleep(1000);
			}
		}).detach();
}

// Children mark once. Those that linger are then killed, as data loaders are.
static void fork_children(uint64_t count, bool linger)
{
	for (int status, ready[2]; count--;) {
		OK(pipe(ready));
		pid_t child = fork();
		if (!child) {
			roctxMarkA("child");
			if (write(ready[1], "", 1) == 1 && linger)
				pause();
			_exit(0);
		}
		EXPECT(read(ready[0], &status, 1) == 1);
		if (linger)
			kill(child, SIGTERM);
		EXPECT(waitpid(child, &status, 0) == child && status == (linger ? SIGTERM : 0));
		close(ready[0]);
		close(ready[1]);
	}
}

// Returns how many calls the other threads made meanwhile.
static uint64_t fork_among_threads(uint64_t count)
{
	std::atomic<uint64_t> calls{0};
	std::atomic<bool> done{false};
	auto work = [&] {
		for (; !done; usleep(20))
			call(), calls++;
	};
	std::thread a(work), b(work);
	fork_children(count, true);
	done = true;
	a.join();
	b.join();
	return calls;
}

// A stray pointer's work: random words over the parts of gotrace's memory that are in use.
static uint64_t scribble(uint64_t seed)
{
	std::mt19937_64 random(seed);
	char line[512];
	uint64_t *start = nullptr;
	FILE *maps = fopen("/proc/self/maps", "r");
	while (!start && fgets(line, sizeof line, maps))
		if (strstr(line, "memfd:gotrace"))
			start = (uint64_t *)strtoull(line, nullptr, 16);
	fclose(maps);
	EXPECT(start);
	const struct {
		size_t offset, size;
	} regions[] = {{0, 512}, {1 << 20, 16384}, {33 << 20, 1 << 20}, {33 << 20, 1 << 20}};
	uint64_t written = 0;
	for (auto r : regions)
		for (size_t n = random() % 3 ? r.size >> (6 + random() % 6) : 0; n--; written++) {
			uint64_t word = random() >> random() % 64, *at = start + (r.offset + random() % r.size) / 8;
			memcpy((char *)at + random() % 2 * 4, &word, 1 << random() % 3);
		}
	return written;
}

static void raise_again(int sig)
{
	signal(sig, SIG_DFL);
	raise(sig);
}

static uint64_t obey(const std::string &verb, const std::string &text, uint64_t n, uint64_t ns)
{
	if (verb == "launch") {
		while (n--)
			spin<<<++launches, 1, 0, own_stream()>>>(ns);
	} else if (verb == "sync") {
		OK(hipStreamSynchronize(own_stream()));
	} else if (verb == "capture") {
		capture(n);
	} else if (verb == "replay") {
		OK(hipGraphLaunch(graph, stream));
	} else if (verb == "calls") { // answers with the CPU time of each, in picoseconds
		uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		for (uint64_t i = 0; i < n; i++)
			call();
		return (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) * 1000 / n;
	} else if (verb == "push") {
		roctxRangePushA(text.c_str());
	} else if (verb == "pop") {
		roctxRangePop();
	} else if (verb == "mark") {
		roctxMarkA(text.c_str());
	} else if (verb == "noise") { // marks of a kilobyte that does not compress
		static std::mt19937 random;
		for (std::string noise(1000, 0); n--; roctxMarkA(noise.c_str()))
			for (char &c : noise)
				c = 1 + random() % 255;
	} else if (verb == "pause") {
		roctxProfilerPause(0);
	} else if (verb == "resume") {
		roctxProfilerResume(0);
	} else if (verb == "sleep") {
		usleep(n * 1000);
	} else if (verb == "count") {
		count_calls(n);
	} else if (verb == "threads") {
		while (n--)
			std::thread(call).join();
	} else if (verb == "forks") {
		fork_children(n, false);
	} else if (verb == "loaders") {
		return fork_among_threads(n);
	} else if (verb == "scribble") {
		return scribble(n);
	} else if (verb == "shell") {
		OK(system(text.c_str()));
	} else if (verb == "detach") {
		OK(chdir("/"));
		for (int fd = 3; fd < 1024; fd++)
			close(fd);
	} else if (verb == "pid") {
		return getpid();
	} else if (verb == "exit") {
		_exit(n);
	} else if (verb == "raise") {
		raise(n);
	} else if (verb == "reraise") { // as CPython's fault handler does
		signal(SIGABRT, raise_again);
		abort();
	} else if (verb == "fault") { // a copy from an address that nothing maps
		hsa_signal_t done;
		void *device;
		OK(hipMalloc(&device, 4096));
		hsa_amd_pointer_info_t info = {};
		info.size = sizeof info;
		OK(hsa_amd_pointer_info(device, &info, nullptr, nullptr, nullptr));
		hsa_agent_t gpu = info.agentOwner;
		OK(hsa_signal_create(1, 0, nullptr, &done));
		OK(hsa_amd_memory_async_copy(device, gpu, (void *)0x7000000, gpu, 4096, 0, nullptr, done));
		pause();
	} else {
		EXPECT(!"known command");
	}
	return 0;
}

int main()
{
	rlimit no_core = {};
	setrlimit(RLIMIT_CORE, &no_core);
	for (std::string line, verb, text; std::getline(std::cin, line);) {
		uint64_t n = 0, ns = 0;
		size_t space = line.find(' ');
		verb = line.substr(0, space);
		text = space == line.npos ? "" : line.substr(space + 1);
		std::istringstream(text) >> n >> ns;
		std::cout << "ok " + std::to_string(obey(verb, text, n, ns)) + "\n" << std::flush;
	}
}
