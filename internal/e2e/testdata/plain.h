/* What programs that use HSA directly need to launch a kernel. */
#pragma once

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#include "expect.h"

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t host_pool, device_pool;
static uint64_t kernel, *kernel_ns;

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *out)
{
	*(hsa_amd_memory_pool_t *)out = pool;
	return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused)
{
	hsa_device_type_t type;

	(void)unused;
	OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
	*(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
	return HSA_STATUS_SUCCESS;
}

static inline void *allocate(hsa_amd_memory_pool_t pool, size_t bytes)
{
	void *p;

	OK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &p));
	OK(hsa_amd_agents_allow_access(1, &gpu, NULL, p));
	return p;
}

static inline void start(const char *code_object)
{
	hsa_code_object_reader_t reader;
	hsa_executable_t exe;
	hsa_executable_symbol_t symbol;

	OK(hsa_init());
	OK(hsa_iterate_agents(note_agent, NULL));
	hsa_amd_agent_iterate_memory_pools(cpu, first_pool, &host_pool);
	hsa_amd_agent_iterate_memory_pools(gpu, first_pool, &device_pool);
	OK(hsa_code_object_reader_create_from_file(open(code_object, O_RDONLY), &reader));
	OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &exe));
	OK(hsa_executable_load_agent_code_object(exe, gpu, reader, NULL, NULL));
	OK(hsa_executable_freeze(exe, NULL));
	OK(hsa_executable_get_symbol_by_name(exe, "module_spin_a.kd", &gpu, &symbol));
	OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
	*(kernel_ns = allocate(host_pool, 4096)) = 3000;
}

static inline hsa_queue_t *new_queue(uint32_t size)
{
	hsa_queue_t *queue;

	OK(hsa_queue_create(gpu, size, HSA_QUEUE_TYPE_MULTI, NULL, NULL, -1, -1, &queue));
	return queue;
}

static inline hsa_signal_t new_signal(int64_t value)
{
	hsa_signal_t s;

	OK(hsa_signal_create(value, 0, NULL, &s));
	return s;
}

static inline void wait_for(hsa_signal_t s)
{
	while (hsa_signal_wait_scacquire(s, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED))
		;
}

/* Writes a dispatch, and leaves the doorbell to the caller. */
static inline uint64_t put(hsa_queue_t *queue, uint32_t blocks, hsa_signal_t done)
{
	uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
	hsa_kernel_dispatch_packet_t *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;

	while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
		;
	*slot = (hsa_kernel_dispatch_packet_t){
		.header = HSA_PACKET_TYPE_INVALID, .setup = 1, .workgroup_size_x = 64, .workgroup_size_y = 1,
		.workgroup_size_z = 1, .grid_size_x = 64 * blocks, .grid_size_y = 1, .grid_size_z = 1,
		.kernel_object = kernel, .kernarg_address = kernel_ns, .completion_signal = done};
	__atomic_store_n(&slot->header, HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
	return index;
}
