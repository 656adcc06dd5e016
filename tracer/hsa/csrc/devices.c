/* Tells the recorder of the GPUs and the memory pools. */
#include "runtime.h"

#include <stdlib.h>

/* hsa_agent_info_t, hsa_amd_agent_info_t and hsa_amd_memory_pool_info_t. */
enum {
	AGENT_NAME = 0,
	AGENT_TYPE = 17,
	AGENT_COMPUTE_UNITS = 0xA002,
	AGENT_CLOCK_MHZ = 0xA003,
	AGENT_BDF = 0xA006,
	AGENT_PRODUCT = 0xA009,
	AGENT_DOMAIN = 0xA00F,
	AGENT_UUID = 0xA011,
	POOL_SEGMENT = 0,
	POOL_FLAGS = 1,
	POOL_SIZE = 2,
};
enum { TYPE_CPU, TYPE_GPU };
enum { SEGMENT_GLOBAL = 0, POOL_FINE_GRAINED = 2 };

struct gt_gpu gt_gpus[MAX_DEVICES];
uint32_t gt_gpu_count;
uint64_t gt_host_pool;

uint32_t gt_gpu_of(uint64_t agent)
{
	for (uint32_t i = 0; i < gt_gpu_count; i++)
		if (gt_gpus[i].agent == agent)
			return i;
	return GT_NO_DEVICE;
}

static uint32_t measure_pool(uint64_t handle, struct gt_device *device)
{
	uint64_t size = 0;

	HSA(hsa_amd_memory_pool_get_info, handle, POOL_SIZE, &size);
	if (size > device->memory_bytes)
		device->memory_bytes = size;
	return HSA_SUCCESS;
}

static uint32_t describe_pool(uint64_t handle, const struct gt_device *device)
{
	uint32_t segment = -1, flags = 0;

	HSA(hsa_amd_memory_pool_get_info, handle, POOL_SEGMENT, &segment);
	if (segment != SEGMENT_GLOBAL)
		return HSA_SUCCESS;
	HSA(hsa_amd_memory_pool_get_info, handle, POOL_FLAGS, &flags);
	if (device->header.id == GT_NO_DEVICE && flags & POOL_FINE_GRAINED && !gt_host_pool)
		gt_host_pool = handle;
	struct gt_pool pool = {{.kind = GT_KIND_POOL, .id = device->header.id}, handle, flags};
	gt_emit(&pool, sizeof pool, NULL, 0);
	return HSA_SUCCESS;
}

/* HIP numbers its devices by the first of these that is set and not empty. */
static const char *visible_devices(void)
{
	static const char *const names[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"};

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *list = getenv(names[i]);
		if (list && *list)
			return list;
	}
	return "*";
}

static uint32_t describe_agent(uint64_t agent, void *unused)
{
	struct gt_device d = {.header = {.kind = GT_KIND_DEVICE, .id = GT_NO_DEVICE}, .agent = agent};
	uint32_t type = -1;

	(void)unused;
	HSA(hsa_agent_get_info, agent, AGENT_TYPE, &type);
	if (type == TYPE_CPU)
		HSA(hsa_amd_agent_iterate_memory_pools, agent, describe_pool, &d);
	if (type != TYPE_GPU || gt_gpu_count == MAX_DEVICES)
		return HSA_SUCCESS;

	d.header.id = gt_gpu_count++;
	HSA(hsa_amd_agent_iterate_memory_pools, agent, measure_pool, &d);
	HSA(hsa_agent_get_info, agent, AGENT_NAME, d.arch);
	HSA(hsa_agent_get_info, agent, AGENT_PRODUCT, d.model);
	HSA(hsa_agent_get_info, agent, AGENT_UUID, d.uuid);
	HSA(hsa_agent_get_info, agent, AGENT_DOMAIN, &d.domain);
	HSA(hsa_agent_get_info, agent, AGENT_BDF, &d.bdf);
	HSA(hsa_agent_get_info, agent, AGENT_COMPUTE_UNITS, &d.compute_units);
	HSA(hsa_agent_get_info, agent, AGENT_CLOCK_MHZ, &d.clock_mhz);
	const char *visible = visible_devices();
	gt_emit(&d, sizeof d, visible, strlen(visible));
	HSA(hsa_amd_agent_iterate_memory_pools, agent, describe_pool, &d); /* after the device that they name */

	struct gt_gpu *gpu = &gt_gpus[d.header.id];
	*gpu = (struct gt_gpu){.agent = agent, .driver_id = gt_driver_id(agent, d.domain, d.bdf)};
	if (!gt_anchor(d.header.id))
		gpu->driver_id = 0;
	return HSA_SUCCESS;
}

void gt_describe_devices(void)
{
	gt_gpu_count = gt_host_pool = 0;
	HSA(hsa_iterate_agents, describe_agent, NULL);
}
