/* Allocations, frees and scratch. An end is recorded first, since the address may be reused at once. */
#include "runtime.h"

static void record(uint8_t kind, uint64_t address, uint64_t bytes, uint64_t pool)
{
	struct gt_memory m = {{.kind = kind}, address, bytes, pool};

	gt_emit(&m, sizeof m, NULL, 0);
}

static uint32_t began(uint32_t status, uint8_t kind, const uint64_t *address, size_t bytes, uint64_t pool)
{
	if (status == HSA_SUCCESS)
		record(kind, *address, bytes, pool);
	return status;
}

static uint32_t on_pool_allocate(uint64_t pool, size_t bytes, uint32_t flags, uint64_t *address)
{
	return began(HSA(hsa_amd_memory_pool_allocate, pool, bytes, flags, address), GT_KIND_ALLOCATE, address,
		     bytes, pool);
}

/* A region has the same handle as its pool. */
static uint32_t on_region_allocate(uint64_t region, size_t bytes, uint64_t *address)
{
	return began(HSA(hsa_memory_allocate, region, bytes, address), GT_KIND_ALLOCATE, address, bytes, region);
}

/* Physical memory has no address of its own, so its handle stands in. */
static uint32_t on_physical_allocate(uint64_t pool, size_t bytes, uint32_t type, uint64_t flags, uint64_t *handle)
{
	return began(HSA(hsa_amd_vmem_handle_create, pool, bytes, type, flags, handle), GT_KIND_ALLOCATE_PHYSICAL,
		     handle, bytes, pool);
}

static uint32_t on_map(uint64_t address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags)
{
	return began(HSA(hsa_amd_vmem_map, address, bytes, offset, handle, flags), GT_KIND_MAP, &address, bytes, handle);
}

static uint32_t on_attach(const void *handle, size_t bytes, uint32_t count, const void *agents, uint64_t *address)
{
	return began(HSA(hsa_amd_ipc_memory_attach, handle, bytes, count, agents, address), GT_KIND_MAP, address,
		     bytes, 0);
}

#define ENDS(X)                                                                                    \
	X(hsa_amd_memory_pool_free) X(hsa_memory_free) X(hsa_amd_vmem_handle_release)              \
	X(hsa_amd_vmem_unmap) X(hsa_amd_ipc_memory_detach)
#define DEFINE_END(name)                                                                           \
	static uint32_t on_##name(uint64_t address, size_t bytes)                                  \
	{                                                                                          \
		record(GT_KIND_FREE, address, 0, 0);                                               \
		return HSA(name, address, bytes);                                                  \
	}
#define INSTALL_END(name) HOOK(name, on_##name);
ENDS(DEFINE_END)

void gt_memory_start(void)
{
	HOOK(hsa_amd_memory_pool_allocate, on_pool_allocate);
	HOOK(hsa_memory_allocate, on_region_allocate);
	HOOK(hsa_amd_vmem_handle_create, on_physical_allocate);
	HOOK(hsa_amd_vmem_map, on_map);
	HOOK(hsa_amd_ipc_memory_attach, on_attach);
	ENDS(INSTALL_END)
}

/* The six events of hsa_amd_tool.h share their first three fields. */
struct scratch_event {
	uint32_t kind;
	uint64_t queue;
	uint32_t flags;
	uint64_t dispatch, bytes; /* only at the end of an allocation */
};

uint32_t gt_on_scratch(const void *event)
{
	enum { ALLOCATED = 2 };
	const struct scratch_event *e = event;
	struct gt_scratch s = {{.kind = GT_KIND_SCRATCH, .id = e->kind}, .flags = e->flags};

	/* The event names the hardware queue, whose id its intercept queue shares. */
	s.queue = e->queue ? gt_queue_with_id(((const struct hsa_queue *)e->queue)->id) : 0;
	s.bytes = e->kind == ALLOCATED ? e->bytes : 0;
	gt_emit(&s, sizeof s, NULL, 0);
	return HSA_SUCCESS;
}
