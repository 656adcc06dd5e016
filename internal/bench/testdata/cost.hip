// What the benchmark measures: cost WORKLOAD COUNT. It prints "NAME VALUE" lines.
#include <dirent.h>
#include <hip/hip_runtime.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "expect.h"

extern "C" int roctxRangePushA(const char *);
extern "C" int roctxRangePop();

__global__ void spin(uint64_t, float *) {}
__global__ void spin_b(uint64_t, float *) {}
__global__ void spin_c(uint64_t, float *) {}

static long count;

template <typename F> static double cpu_ns(F work)
{
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	work();
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

// The median over COUNT batches, after one to warm up. A batch returns its CPU time.
template <typename F> static double each_ns(int per_batch, F batch)
{
	std::vector<double> times;
	batch();
	for (long i = 0; i < count; i++)
		times.push_back(batch() / per_batch);
	std::sort(times.begin(), times.end());
	return times[times.size() / 2];
}

// Measures once for each byte on stdin, so that processes can take turns.
template <typename F> static void in_turns(F measure)
{
	while (getchar() != EOF) {
		double ns = measure();
		usleep(5000); // for a tracer to catch up, not at the next one's expense
		printf("ns %f\n", ns);
		fflush(stdout);
	}
}

template <typename F> static double cheap_ns(F call)
{
	const int batch = 5000;
	return each_ns(batch, [&] {
		double ns = cpu_ns([&] {
			for (int i = 0; i < batch; i++)
				call();
		});
		usleep(1000);
		return ns;
	});
}

// The least that timing a call can cost: two clock reads and one record.
static void floor_cost()
{
	struct alignas(64) slot {
		uint64_t words[8];
	};
	static slot ring[1 << 14];
	static uint64_t head;
	auto record = [] {
		uint64_t start = __builtin_ia32_rdtsc(), at = head;
		ring[at % (1 << 14)] = {{1, start, __builtin_ia32_rdtsc(), at}};
		__atomic_store_n(&head, at + 1, __ATOMIC_RELEASE);
		asm volatile("" : : "r"(ring) : "memory");
	};
	in_turns([&] { return cheap_ns(record); });
}

static double call_ns()
{
	int device;
	OK(hipGetDevice(&device));
	return cheap_ns([&] { (void)hipGetDevice(&device); });
}

static void call() { in_turns(call_ns); }

static void call2()
{
	OK(hipInit(0));
	in_turns([] {
		double other;
		std::thread second([&] { other = call_ns(); });
		double own = call_ns();
		second.join();
		return (own + other) / 2;
	});
}

static void marker()
{
	OK(hipInit(0));
	in_turns([] { return cheap_ns([] { roctxRangePushA("forward"), roctxRangePop(); }); });
}

static hipStream_t new_stream()
{
	hipStream_t s;
	OK(hipStreamCreateWithFlags(&s, hipStreamNonBlocking));
	return s;
}

// The work queues up behind a long kernel, so that the software GPU's thread sleeps meanwhile and
// does not share the host's caches. The synchronisation counts, since a tracer could move work into
// it; it comes once the work is done, so that it does not spin.
template <typename F> static void gpu_work(int per_batch, hipStream_t s, F submit)
{
	uint32_t *done, batches = 0;
	OK(hipHostMalloc(&done, sizeof *done));
	auto batch = [&] {
		spin<<<1, 64, 0, s>>>(3000000, nullptr);
		double ns = cpu_ns(submit);
		OK(hipStreamWriteValue32(s, done, ++batches, 0));
		do
			usleep(1000);
		while (__atomic_load_n(done, __ATOMIC_ACQUIRE) != batches);
		return ns + cpu_ns([&] { OK(hipStreamSynchronize(s)); });
	};
	in_turns([&] { return each_ns(per_batch, batch); });
}

static void launch()
{
	hipStream_t s = new_stream();
	gpu_work(500, s, [&] {
		for (int i = 0; i < 500; i++)
			spin<<<1, 64, 0, s>>>(0, nullptr);
	});
}

static void graph()
{
	hipStream_t s = new_stream();
	hipGraph_t g;
	hipGraphExec_t exec;
	OK(hipStreamBeginCapture(s, hipStreamCaptureModeGlobal));
	for (int i = 0; i < 1000; i++)
		spin<<<1, 64, 0, s>>>(0, nullptr);
	OK(hipStreamEndCapture(s, &g));
	OK(hipGraphInstantiate(&exec, g, nullptr, nullptr, 0));
	gpu_work(1000, s, [&] { OK(hipGraphLaunch(exec, s)); });
}

static void copy()
{
	const size_t bytes = 128 << 10; // enough for a copy engine
	hipStream_t s = new_stream();
	void *host, *device;
	OK(hipHostMalloc(&host, bytes));
	OK(hipMalloc(&device, bytes));
	gpu_work(20, s, [&] {
		for (int i = 0; i < 20; i++)
			OK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, s));
	});
}

// Launches whose kernels, grids and times vary as a model's do.
static void varied()
{
	std::mt19937 random(1);
	hipStream_t s = new_stream();
	float *data;
	OK(hipMalloc(&data, 1 << 20));
	for (long i = 0; i < count; i++) {
		auto kernel = i % 3 == 0 ? spin : i % 3 == 1 ? spin_b : spin_c;
		kernel<<<dim3(1 + random() % 64), 256, 0, s>>>(500 + random() % 3000, data + i % 64);
		if (i % 1000 == 999)
			OK(hipStreamSynchronize(s));
	}
	OK(hipStreamSynchronize(s));
}

// 250,000 calls a second, a launch for every ten.
static void steady()
{
	hipStream_t s = new_stream();
	int device;
	uint64_t due = clock_ns(CLOCK_MONOTONIC);
	for (long made = 0; made < count; made += 250) {
		for (int i = 0; i < 25; i++) {
			spin<<<1, 64, 0, s>>>(0, nullptr);
			for (int j = 0; j < 7; j++)
				OK(hipGetDevice(&device));
		}
		due += 1000000;
		timespec until = {(time_t)(due / 1000000000), (long)(due % 1000000000)};
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
	}
	OK(hipStreamSynchronize(s));
}

static void small()
{
	spin<<<1, 64>>>(0, nullptr);
	OK(hipDeviceSynchronize());
}

// The CPU time of the parent, and of this process's thread that is named after gotrace.
static uint64_t tracer_ns()
{
	clockid_t parent;
	OK(clock_getcpuclockid(getppid(), &parent));
	uint64_t total = clock_ns(parent), ns;
	DIR *tasks = opendir("/proc/self/task");
	while (dirent *task = readdir(tasks)) {
		std::string folder = std::string("/proc/self/task/") + task->d_name, name;
		// As the kernel numbers a thread's CPU clock.
		if (std::ifstream(folder + "/comm") >> name && name == "gotrace" && (ns = clock_ns(~atoi(task->d_name) * 8 + 6)))
			total += ns;
	}
	closedir(tasks);
	return total;
}

static void idle()
{
	small();
	sleep(1);
	uint64_t before = tracer_ns();
	sleep(count);
	printf("share %f\n", (tracer_ns() - before) / 1e9 / count);
}

int main(int argc, char **argv)
{
#define WORKLOAD(name) {#name, name}
	const std::map<std::string, void (*)()> workloads = {
		{"floor", floor_cost}, WORKLOAD(call), WORKLOAD(call2),  WORKLOAD(marker), WORKLOAD(launch), WORKLOAD(graph),
		WORKLOAD(copy),        WORKLOAD(varied), WORKLOAD(steady), WORKLOAD(small),  WORKLOAD(idle)};

	EXPECT(argc == 3);
	count = atol(argv[2]);
	workloads.at(argv[1])();
	printf("ended %lu\n", clock_ns(CLOCK_BOOTTIME));
}
