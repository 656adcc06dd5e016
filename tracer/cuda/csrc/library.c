/* Finds the CUPTI that the program or the machine has. */
#include "client.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct gt_cupti gt_cupti;

void *gt_cuda_driver(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

	return driver ? dlsym(driver, name) : NULL;
}

int gt_cuda_driver_version(void)
{
	int version = 0, (*get)(int *) = gt_cuda_driver("cuDriverGetVersion");

	return get && !get(&version) ? version : 0;
}

/* Tries each release that the driver can serve, newest first. */
static void *open_in(const char *folder, size_t length, const char *below)
{
	int driver = gt_cuda_driver_version();
	char path[PATH_MAX];
	void *library = NULL;

	for (int major = driver && driver < 13000 ? 12 : 13; major >= 12 && !library; major--) {
		snprintf(path, sizeof path, "%.*s%slibcupti.so.%d", (int)length, folder, below, major);
		library = dlopen(path, RTLD_LAZY);
	}
	return library;
}

/*
 * A process can have only one CUPTI, and the loader gives the first to whoever asks next. So the
 * program's own copy comes first, and then the one that it would load later: that of the wheel
 * or toolkit which its runtime came from.
 */
static void *open_cupti(void)
{
	static const char *const beside_runtime[] = {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/"};
	static const char *const in_toolkit[] = {"/lib64/", "/extras/CUPTI/lib64/", "/lib/"};
	const char *path, *chosen = getenv("GOTRACE_CUPTI");
	void *library = NULL;

	if (gt_find_symbol("cuptiGetVersion", &path))
		return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	if (chosen && *chosen)
		return dlopen(chosen, RTLD_LAZY);
	if (gt_find_symbol("cudaRuntimeGetVersion", &path) && strchr(path, '/'))
		for (size_t i = 0; i < COUNT_OF(beside_runtime) && !library; i++)
			library = open_in(path, strrchr(path, '/') - path, beside_runtime[i]);
	if (!library)
		library = open_in("", 0, "");
	const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"), "/usr/local/cuda"};
	for (size_t t = 0; t < COUNT_OF(toolkits); t++)
		for (size_t i = 0; toolkits[t] && i < COUNT_OF(in_toolkit) && !library; i++)
			library = open_in(toolkits[t], strlen(toolkits[t]), in_toolkit[i]);
	return library ? library : dlopen("libcupti.so", RTLD_LAZY); /* another release, to be refused by name */
}

/* CUPTI 12.1 gives the same number as 11.8. From 13 on, the number is the toolkit's. */
static bool is_supported(uint32_t version, const char *path)
{
	if (version == 18)
		return strstr(path, ".so.12");
	return (version > 18 && version < 100) || version / 10000 == 13;
}

bool gt_cupti_load(void)
{
	void *library = open_cupti();
	int (*get_version)(uint32_t *) = library ? dlsym(library, "cuptiGetVersion") : NULL;
	uint32_t version = 0;
	Dl_info info;

	if (!get_version || !dladdr((void *)get_version, &info)) {
		gt_cuda_status(GT_CUDA_MISSING, 0, dlerror());
		return false;
	}
	get_version(&version);
	bool usable = is_supported(version, info.dli_fname);
#define CUPTI_LOOKUP(name, params) usable = usable && (gt_cupti.name = dlsym(library, "cupti" #name));
	CUPTI_FUNCTIONS(CUPTI_LOOKUP)
	if (!usable)
		gt_cuda_status(GT_CUDA_UNSUPPORTED, version, info.dli_fname);
	return usable;
}
