/* Preloaded, it starts the runtime with no tools, as a build of ROCr without them would. */
#include <dlfcn.h>
#include <stdlib.h>

int hsa_init(void)
{
	unsetenv("HSA_TOOLS_LIB");
	return ((int (*)(void))dlsym(RTLD_NEXT, "hsa_init"))();
}
