/*
 * Uses the HSA entries that came after ROCm 7.0: newer CODE_OBJECT TOOL. No runtime that can be
 * installed has them, so this program is the runtime's first tool, and gives the agent a longer
 * AMD table whose new entries are put in terms of the old ones. It shows that the agent's hooks
 * do what the headers describe, and nothing about a runtime that really has them.
 */
#include <dlfcn.h>

#include "plain.h"

enum { ASYNC_COPY = 15, ACQUIRE = 76, RELEASE = 77, BATCH_COPY = 78, QUEUE_CREATE = 86, ENTRIES = 95 };
struct table {
	uint32_t major, bytes, step, reserved;
	void *slots[ENTRIES];
};
struct request {
	uint16_t version, flags;
	uint8_t engine, reserved[3];
	uint32_t bytes, priority;
	void *callback, *data;
	hsa_queue_t *queue;
	const uint32_t *cu_mask;
	uint32_t type, scratch, cu_mask_bits, rest[9];
};
struct copy {
	uint16_t version, type, entries, traffic_class;
	hsa_signal_t signal;
	void *source;
	hsa_agent_t source_agent, target_agent;
	void *target;
	uint64_t bytes, rest[9];
};

static struct table amd;
static __typeof__(&hsa_amd_memory_async_copy) async_copy;

static hsa_status_t batch_copy(const struct copy *ops, uint32_t count, uint32_t waits, const hsa_signal_t *on)
{
	for (const struct copy *c = ops; c < ops + count; c++)
		OK(async_copy(c->target, c->target_agent, c->source, c->source_agent, c->bytes, waits, on, c->signal));
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t passed_on(void)
{
	puts("passed on");
	return HSA_STATUS_SUCCESS;
}

int lengthen(struct table *root)
{
	struct table *real = root->slots[1], longer = *(struct table *)memcpy(&(struct table){0}, root, root->bytes);
	size_t old = real->bytes;

	memcpy(&amd, real, old);
	async_copy = (__typeof__(async_copy))real->slots[ASYNC_COPY];
	amd.bytes = sizeof amd;
	amd.slots[BATCH_COPY] = (void *)batch_copy;
	amd.slots[ACQUIRE] = amd.slots[RELEASE] = amd.slots[QUEUE_CREATE] = (void *)passed_on;
	longer.slots[1] = &amd;
	int (*on_load)(void *, uint64_t, uint64_t, void *) = dlsym(RTLD_DEFAULT, "OnLoad");
	on_load(&longer, 0, 0, NULL);
	memcpy(real->slots, amd.slots, old - 16);
	return 1;
}

static void launch_on(hsa_queue_t *queue, uint32_t blocks)
{
	hsa_signal_t done = new_signal(1);

	hsa_signal_store_screlease(queue->doorbell_signal, put(queue, blocks, done));
	wait_for(done);
}

#define ENTRY(slot, ...) ((hsa_status_t(*)(__VA_ARGS__))amd.slots[slot])

int main(int argc, char **argv)
{
	char *tools;

	EXPECT(argc == 3 && asprintf(&tools, "%s %s", argv[2], getenv("HSA_TOOLS_LIB")) > 0);
	setenv("HSA_TOOLS_LIB", tools, 1);
	start(argv[1]);

	uint32_t mask = 0xff;
	struct request requests[] = {
		{.version = 1, .bytes = 64 * 64, .priority = 1, .scratch = -1},
		{.version = 1, .bytes = 64 * 64, .priority = 2, .scratch = -1, .cu_mask = &mask, .cu_mask_bits = 32},
		{.version = 1, .bytes = 4096, .priority = 1, .engine = 1}, /* a copy engine's */
	};
	OK(ENTRY(QUEUE_CREATE, hsa_agent_t, struct request *, uint32_t)(gpu, requests, 3));
	launch_on(requests[0].queue, 1);
	launch_on(requests[1].queue, 2);

	hsa_queue_t *counted[6];
	for (int i = 0; i < 6; i++) {
		OK(ENTRY(ACQUIRE, hsa_agent_t, int, int, void *, void *, uint64_t, hsa_queue_t **)(gpu, 0, 1, NULL, NULL, 0, &counted[i]));
		launch_on(counted[i], 3 + i);
	}
	for (int i = 0; i < 6; i++)
		OK(ENTRY(RELEASE, hsa_queue_t *)(counted[i]));

	char *host = allocate(host_pool, 1 << 20), *device = allocate(device_pool, 1 << 20);
	hsa_signal_t done = new_signal(2);
	struct copy copies[] = {
		{.version = 1, .signal = done, .source = host, .source_agent = cpu, .target = device, .target_agent = gpu, .bytes = 1000},
		{.version = 1, .signal = done, .source = device, .source_agent = gpu, .target = host, .target_agent = cpu, .bytes = 2000},
	};
	OK(ENTRY(BATCH_COPY, struct copy *, uint32_t, uint32_t, void *)(copies, 2, 0, NULL));
	wait_for(done);
}
