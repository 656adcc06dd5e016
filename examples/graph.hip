// A decode step, captured once as a graph and replayed. Each kernel keeps its node and its range.
#include "check.h"

#include <string>

namespace spin {
__global__ void attention(uint64_t ns) { spin_for(ns); }
__global__ void feed_forward(uint64_t ns) { spin_for(ns); }
} // namespace spin

int main()
{
	const int layers = 4, tokens = 20;
	hipStream_t stream;
	hipGraph_t graph;
	hipGraphExec_t decode;

	CHECK(hipStreamCreate(&stream));
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	for (int layer = 0; layer < layers; layer++) {
		Range range(("layer" + std::to_string(layer)).c_str());
		spin::attention<<<32, 256, 0, stream>>>(60000);
		spin::feed_forward<<<64, 256, 0, stream>>>(140000);
	}
	CHECK(hipStreamEndCapture(stream, &graph));
	CHECK(hipGraphInstantiate(&decode, graph, nullptr, nullptr, 0));

	for (int token = 0; token < tokens; token++) {
		Range range("decode");
		CHECK(hipGraphLaunch(decode, stream));
		CHECK(hipStreamSynchronize(stream));
	}
	std::printf("%d tokens done\n", tokens);
}
