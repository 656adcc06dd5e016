/* Makes calls through HIP's own header, and prints "FUNCTION ARGUMENT VALUE" as a trace must show them. */
#include <hip/hip_runtime_api.h>

#include "expect.h"

int main(int argc, char **argv)
{
	hipDeviceProp_t properties;
	hipModule_t module;
	hipFunction_t function;
	char *device, host[64 * 4 * 2] = {0};
	size_t free_bytes, total;
	int units;

	EXPECT(argc == 2);
	OK(hipMalloc((void **)&device, 4096));
	printf("hipMalloc ptr %p\nhipMalloc size 4096\nhipMalloc result hipSuccess\n", device);
	OK(hipMemGetInfo(&free_bytes, &total));
	printf("hipMemGetInfo total %zu\n", total);
	OK(hipGetDeviceProperties(&properties, 0));
	printf("hipGetDeviceProperties prop.name %s\n", properties.name);
	printf("hipGetDeviceProperties prop.multiProcessorCount %d\n", properties.multiProcessorCount);
	OK(hipDeviceGetAttribute(&units, hipDeviceAttributeWarpSize, 0));
	printf("hipDeviceGetAttribute attr hipDeviceAttributeWarpSize\nhipDeviceGetAttribute pi %d\n", units);
	OK(hipMemcpy3D(&(hipMemcpy3DParms){.srcPtr = {host, 64, 64, 4}, .dstPtr = {device, 64, 64, 4},
					   .extent = {64, 4, 2}, .kind = hipMemcpyHostToDevice}));
	puts("hipMemcpy3D p.kind hipMemcpyHostToDevice\nhipMemcpy3D p.extent.height 4");
	OK(hipModuleLoad(&module, argv[1]));
	printf("hipModuleLoad fname %s\n", argv[1]);
	EXPECT(hipModuleGetFunction(&function, module, "absent") == hipErrorNotFound);
	puts("hipModuleGetFunction kname absent\nhipModuleGetFunction result hipErrorNotFound");
	printf("hipGetErrorName result %s\n", hipGetErrorName(hipErrorOutOfMemory));
}
