/*
 * Reaches HIP without linking to it: reach WAY LIBRARY CODE_OBJECT. As a library it does the same
 * from its constructor, with the arguments in the environment.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "expect.h"

static void *hip;
static int (*get_address)(const char *, void **, int, uint64_t, void *);

static void *find(const char *name)
{
	void *found = NULL;

	if (get_address)
		OK(get_address(name, &found, 600, 0, NULL));
	else
		found = dlsym(hip, name);
	EXPECT(found && !dlerror());
	return found;
}
#define HIP(name, ...) OK(((int (*)())find(#name))(__VA_ARGS__))

static void launch(const char *way, const char *library, const char *code_object)
{
	void *module, *function;
	uint64_t ns = 1000;

	EXPECT(hip = dlopen(library, RTLD_NOW | (strcmp(way, "global") ? RTLD_LOCAL : RTLD_GLOBAL)));
	if (!strcmp(way, "global"))
		hip = RTLD_DEFAULT;
	else
		EXPECT(!dlsym(RTLD_DEFAULT, "hipMalloc") && dlerror());
	if (!strcmp(way, "address"))
		get_address = find("hipGetProcAddress");
	HIP(hipModuleLoad, &module, code_object);
	HIP(hipModuleGetFunction, &function, module, "module_spin_a");
	for (int i = 1; i <= 10; i++)
		HIP(hipModuleLaunchKernel, function, i, 1, 1, 64, 1, 1, 0, NULL, (void *[]){&ns}, NULL);
	HIP(hipDeviceSynchronize, 0);
}

#ifdef INNER
__attribute__((constructor)) static void inner(void)
{
	launch("local", getenv("REACH_LIBRARY"), getenv("REACH_CODE"));
}
#else
static void *load_and_unload(void *stop)
{
	while (!__atomic_load_n((int *)stop, __ATOMIC_RELAXED)) {
		void *other = dlopen("libresolv.so.2", RTLD_NOW);
		EXPECT(other && !dlclose(other));
		usleep(100);
	}
	return NULL;
}

#ifdef OUTER
__attribute__((constructor)) static void outer(void)
{
	EXPECT(dlopen(getenv("REACH_INNER"), RTLD_NOW));
}
#endif

int main(int argc, char **argv)
{
	static int stop;
	pthread_t loader;

	EXPECT(argc == 4);
	if (strcmp(argv[1], "constructor")) {
		launch(argv[1], argv[2], argv[3]);
		return 0;
	}
	setenv("REACH_LIBRARY", argv[2], 1);
	setenv("REACH_CODE", argv[3], 1);
	OK(pthread_create(&loader, NULL, load_and_unload, &stop));
	EXPECT(dlopen(getenv("REACH_OUTER"), RTLD_NOW));
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	OK(pthread_join(loader, NULL));
}
#endif
