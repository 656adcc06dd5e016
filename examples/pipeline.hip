// A training-like loop on three streams: uploads overlap the previous step's compute.
#include "check.h"

namespace spin {
__global__ void gemm(uint64_t ns, float *) { spin_for(ns); }
__global__ void attention(uint64_t ns, float *) { spin_for(ns); }
__global__ void layer_norm(uint64_t ns, float *) { spin_for(ns); }
__global__ void adam(uint64_t ns, float *) { spin_for(ns); }
} // namespace spin

static void layers(hipStream_t stream, float *data, int scale)
{
	for (int layer = 0; layer < 2; layer++) {
		spin::gemm<<<dim3(64, 8), 256, 0, stream>>>(600000 * scale, data);
		spin::attention<<<dim3(32, 4), 512, 0, stream>>>(400000 * scale, data);
		spin::layer_norm<<<128, 64, 0, stream>>>(100000 * scale, data);
	}
}

int main(int argc, char **argv)
{
	const int steps = argc > 1 ? std::atoi(argv[1]) : 8;
	const size_t batch = 8 << 20, result = 2 << 20;
	float *host, *device[2];
	hipStream_t upload, compute, download;
	hipEvent_t uploaded, computed;

	CHECK(hipHostMalloc(&host, batch + result));
	for (float *&buffer : device)
		CHECK(hipMalloc(&buffer, batch));
	for (hipStream_t *stream : {&upload, &compute, &download})
		CHECK(hipStreamCreate(stream));
	for (hipEvent_t *event : {&uploaded, &computed})
		CHECK(hipEventCreateWithFlags(event, hipEventDisableTiming));

	CHECK(hipMemcpyAsync(device[0], host, batch, hipMemcpyHostToDevice, upload));
	for (int step = 0; step < steps; step++) {
		Range range("step");
		float *data = device[step % 2];
		CHECK(hipEventRecord(uploaded, upload));
		CHECK(hipStreamWaitEvent(compute, uploaded, 0));
		{
			Range range("forward");
			layers(compute, data, 1);
		}
		{
			Range range("prefetch");
			CHECK(hipMemcpyAsync(device[(step + 1) % 2], host, batch, hipMemcpyHostToDevice, upload));
		}
		{
			Range range("backward");
			layers(compute, data, 2);
			spin::adam<<<256, 256, 0, compute>>>(300000, data);
		}
		CHECK(hipEventRecord(computed, compute));
		CHECK(hipStreamWaitEvent(download, computed, 0));
		CHECK(hipMemcpyAsync(host + batch / sizeof *host, data, result, hipMemcpyDeviceToHost, download));
		CHECK(hipStreamSynchronize(download));
	}
	CHECK(hipDeviceSynchronize());
	for (float *buffer : device)
		CHECK(hipFree(buffer));
	CHECK(hipHostFree(host));
	std::printf("%d steps done\n", steps);
}
