/* Code objects, and the names and descriptors of their kernels. */
#include "runtime.h"

#include <errno.h>
#include <stdlib.h>

/* hsa_executable_symbol_info_t and hsa_ven_amd_loader_loaded_code_object_info_t. */
enum { SYMBOL_TYPE = 0, SYMBOL_NAME_LENGTH = 1, SYMBOL_NAME = 2, SYMBOL_AGENT = 20, SYMBOL_OBJECT = 22 };
enum { CODE_LOAD_SIZE = 10, CODE_URI_LENGTH = 11, CODE_URI = 12 };
enum { KIND_KERNEL = 1, EXTENSION_LOADER = 0x201 };

static struct {
	uint32_t (*host_address)(uint64_t device, const void **host);
	void *segment_descriptors, *executable;
	uint32_t (*iterate_code)(uint64_t executable, void *callback, void *data);
	uint32_t (*code_info)(uint64_t code, uint32_t attribute, void *value);
} loader;

static uint32_t describe_symbol(uint64_t executable, uint64_t symbol, void *unused)
{
	struct gt_symbol s = {.header.kind = GT_KIND_SYMBOL, .executable = executable};
	uint32_t type = 0, length = 0;
	uint64_t agent = 0;
	const void *descriptor;

	(void)unused;
	HSA(hsa_executable_symbol_get_info, symbol, SYMBOL_TYPE, &type);
	if (type != KIND_KERNEL)
		return HSA_SUCCESS;
	HSA(hsa_executable_symbol_get_info, symbol, SYMBOL_NAME_LENGTH, &length);
	char *name = malloc(length + 1);
	if (!name)
		return HSA_SUCCESS;
	HSA(hsa_executable_symbol_get_info, symbol, SYMBOL_NAME, name);
	HSA(hsa_executable_symbol_get_info, symbol, SYMBOL_OBJECT, &s.object);
	HSA(hsa_executable_symbol_get_info, symbol, SYMBOL_AGENT, &agent);
	s.header.id = gt_gpu_of(agent);
	if (loader.host_address && loader.host_address(s.object, &descriptor) == HSA_SUCCESS)
		memcpy(s.descriptor, descriptor, sizeof s.descriptor);
	gt_emit(&s, sizeof s, name, length);
	gt_counters_kernel(s.object, name, length);
	free(name);
	return HSA_SUCCESS;
}

static uint32_t describe_code(uint64_t executable, uint64_t code, void *unused)
{
	struct gt_code c = {.header.kind = GT_KIND_CODE_LOAD, .executable = executable};
	uint32_t length = 0;

	(void)unused;
	loader.code_info(code, CODE_LOAD_SIZE, &c.bytes);
	loader.code_info(code, CODE_URI_LENGTH, &length);
	char *uri = calloc(length + 1, 1);
	if (!uri)
		return HSA_SUCCESS;
	loader.code_info(code, CODE_URI, uri);
	gt_emit(&c, sizeof c, uri, length);
	free(uri);
	return HSA_SUCCESS;
}

static uint32_t on_freeze(uint64_t executable, const char *options)
{
	uint32_t status = HSA(hsa_executable_freeze, executable, options);
	int saved = errno;

	if (status == HSA_SUCCESS) {
		if (loader.iterate_code)
			loader.iterate_code(executable, (void *)describe_code, NULL);
		HSA(hsa_executable_iterate_symbols, executable, describe_symbol, NULL);
	}
	errno = saved;
	return status;
}

static uint32_t on_destroy(uint64_t executable)
{
	struct gt_code c = {.header.kind = GT_KIND_CODE_UNLOAD, .executable = executable};

	gt_emit(&c, sizeof c, NULL, 0); /* first, since its addresses may be reused at once */
	return HSA(hsa_executable_destroy, executable);
}

void gt_code_start(void)
{
	HSA(hsa_system_get_major_extension_table, EXTENSION_LOADER, 1, sizeof loader, &loader);
	HOOK(hsa_executable_freeze, on_freeze);
	HOOK(hsa_executable_destroy, on_destroy);
}
