/* Loads a tool as CUDA's driver does. Before that it may be a profiler: linked to CUPTI, or loading argv[1]. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int cuptiSubscribe(void **subscriber, void (*callback)(void), void *user);

static void callback(void) {}

int main(int argc, char **argv)
{
	__typeof__(&cuptiSubscribe) subscribe = argc > 1 ? dlsym(dlopen(argv[1], RTLD_LAZY), "cuptiSubscribe") : NULL;
#ifdef LINKED
	subscribe = cuptiSubscribe;
#endif
	void *subscriber;
	if (subscribe)
		printf("cuptiSubscribe: %d\n", subscribe(&subscriber, callback, NULL));

	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
	if (tool && !((int (*)(void))dlsym(tool, "InitializeInjection"))())
		return 1;
	puts("done");
}
