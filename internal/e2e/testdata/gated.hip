// A loop for the CI gate. With "sync" it synchronises after every launch; with "idle" it makes none.
#include <hip/hip_runtime.h>

#include <string>

#include "expect.h"

__global__ void step() {}

int main(int argc, char **argv)
{
	const std::string mode = argc > 1 ? argv[1] : "";
	for (int i = 0; i < 20 && mode != "idle"; i++) {
		step<<<4, 64>>>();
		if (mode == "sync")
			OK(hipStreamSynchronize(nullptr));
	}
	OK(hipDeviceSynchronize());
}
