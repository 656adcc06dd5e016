// CUDA programs for the tests. The argument picks one.
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#define OK(call) do { if (int e = (call)) { printf("line %d: error %d\n", __LINE__, e); _exit(1); } } while (0)

enum { N = 1024, BYTES = N * sizeof(float), MS = 1000000 };
static float *x;

__global__ void add(float *p, float v) { p[blockIdx.x * blockDim.x + threadIdx.x] += v; }
__global__ void captured(float *p) { p[threadIdx.x] *= 2; }
__global__ void clustered() {}
__global__ void by_driver() {}
__global__ void on_thread() {}
__global__ void queued() {}
__global__ void faulty() { __trap(); }
__global__ void spin(long ns)
{
	long first, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(first));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	while (now - first < ns);
}

static void tour()
{
	cudaStream_t stream;
	float *host, *y, pageable[N] = {};
	OK(cudaStreamCreate(&stream));
	nvtxNameCudaStreamA(stream, "compute");
	OK(cudaMallocHost(&host, BYTES));
	OK(cudaMalloc(&y, 2 * BYTES));

	nvtxRangePushA("work");
	OK(cudaMemcpy(x, pageable, BYTES, cudaMemcpyHostToDevice));
	OK(cudaMemsetAsync(y, 0, 2 * BYTES, stream));
	add<<<4, 256, 128, stream>>>(x, 1);
	spin<<<1, 1, 0, stream>>>(20 * MS);
	nvtxRangePop();
	while (cudaStreamQuery(stream) == cudaErrorNotReady) {}

	cudaLaunchAttribute cluster = {};
	cluster.id = cudaLaunchAttributeClusterDimension;
	cluster.val.clusterDim = {2, 1, 1};
	int clusters;
	OK(cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, 0));
	cudaLaunchConfig_t config = {dim3(2, 3), dim3(32), 0, stream, &cluster, clusters ? 1u : 0u};
	OK(cudaLaunchKernelEx(&config, clustered));
	CUfunction function;
	OK(cudaGetFuncBySymbol(&function, (void *)by_driver));
	OK(cuLaunchKernel(function, 5, 1, 1, 64, 1, 1, 0, stream, nullptr, nullptr));
	std::thread([] {
		on_thread<<<1, 1, 0, cudaStreamPerThread>>>();
		OK(cudaStreamSynchronize(cudaStreamPerThread));
	}).join();

	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	nvtxRangePushA("capture");
	captured<<<1, N, 0, stream>>>(x);
	OK(cudaMemcpyAsync(y, x, BYTES, cudaMemcpyDeviceToDevice, stream));
	nvtxRangePop();
	OK(cudaStreamEndCapture(stream, &graph));
	OK(cudaGraphInstantiate(&executable, graph));
	for (int i = 0; i < 3; i++)
		OK(cudaGraphLaunch(executable, stream));

	OK(cudaMemcpyAsync(host, y, BYTES, cudaMemcpyDeviceToHost, stream));
	OK(cudaStreamSynchronize(stream));
	printf("%g\n", host[0]);
	OK(cudaSetDevice(1000) != cudaErrorInvalidDevice);
	OK(cudaFree(y));
	OK(cudaFreeHost(host));
}

// The process is killed while it waits for a kernel.
static void hang()
{
	cudaFuncAttributes loaded; // loading a kernel later would wait for the GPU
	OK(cudaFuncGetAttributes(&loaded, queued));
	for (int i = 0; i < 5; i++)
		add<<<1, 1>>>(x, 1);
	spin<<<1, 1>>>(1500L * MS);
	queued<<<1, 1>>>();
	std::thread([] { usleep(500000); raise(SIGKILL); }).detach();
	cudaDeviceSynchronize();
}

static void fault()
{
	for (int i = 0; i < 3; i++)
		add<<<1, 1>>>(x, 1);
	faulty<<<1, 1>>>();
	OK(!cudaDeviceSynchronize());
}

static void window()
{
	spin<<<1, 1>>>(0);
	OK(cudaDeviceSynchronize());
	OK(cudaProfilerStart());
	for (int i = 0; i < 3; i++)
		add<<<1, 1>>>(x, 1);
	OK(cudaProfilerStop());
	queued<<<1, 1>>>();
	OK(cudaDeviceSynchronize());
}

static void threads()
{
	std::vector<std::thread> all;
	for (int t = 0; t < 8; t++)
		all.emplace_back([] {
			for (int i = 0; i < 25000; i++)
				on_thread<<<1, 1, 0, cudaStreamPerThread>>>();
			OK(cudaStreamSynchronize(cudaStreamPerThread));
		});
	for (auto &t : all)
		t.join();
	OK(cudaDeviceReset());
	queued<<<1, 1>>>();
	OK(cudaDeviceSynchronize());
}

int main(int, char **argv)
{
	std::string which = argv[1];
	OK(cudaMalloc(&x, BYTES));
	if (which == "tour")
		tour();
	else if (which == "hang")
		hang();
	else if (which == "fault")
		fault();
	else if (which == "window")
		window();
	else if (which == "threads")
		threads();
	else if (which == "leave")
		spin<<<1, 1>>>(300 * MS);
}
