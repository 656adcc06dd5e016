/*
 * Turns the program's queues into intercept queues, and notes which call reserved each slot.
 * The packet handler runs on whichever thread rings the doorbell, so it cannot tell by itself.
 */
#include "runtime.h"

#include <errno.h>
#include <stdlib.h>

enum { BUCKETS = 64, QUEUE_COOPERATIVE = 2, AGENT_QUEUE_MAX_SIZE = 14 };

/* Entries never leave their bucket, so readers need no lock. */
static struct gt_hardware_queue *buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t queue_count;

static struct gt_hardware_queue **bucket(uint64_t handle)
{
	return &buckets[handle * 0x9e3779b97f4a7c15 >> 58];
}

INLINE struct gt_hardware_queue *find(uint64_t bucket_of, uint64_t handle)
{
	struct gt_hardware_queue *q = load_acquire(bucket(bucket_of));

	while (q && load_acquire(&q->handle) != handle)
		q = q->next;
	return q;
}

uint32_t gt_queue_with_id(uint64_t id)
{
	for (size_t i = 0; i < BUCKETS; i++)
		for (struct gt_hardware_queue *q = load_acquire(&buckets[i]); q; q = q->next)
			if (load_acquire(&q->handle) && q->id == id)
				return q->number;
	return 0;
}

/* Needs the lock. A reused entry keeps what is left of its cells. */
static struct gt_hardware_queue *unused_entry(uint64_t handle)
{
	struct gt_hardware_queue *q = find(handle, 0);

	if (!q && (q = aligned_alloc(_Alignof(struct gt_hardware_queue), sizeof *q))) {
		*q = (struct gt_hardware_queue){.next = *bucket(handle)};
		store_release(bucket(handle), q);
	}
	return q;
}

static uint32_t watch(struct hsa_queue *queue, uint32_t gpu, uint32_t asked, bool cooperative)
{
	uint64_t handle = (uint64_t)queue, *causes = calloc(queue->size, sizeof *causes);
	uint32_t status = HSA_OUT_OF_RESOURCES;

	pthread_mutex_lock(&lock);
	struct gt_hardware_queue *q = causes ? unused_entry(handle) : NULL;
	if (q && !(status = HSA(hsa_amd_profiling_set_profiler_enabled, queue, 1))) {
		q->causes = causes;
		q->mask = queue->size - 1;
		q->number = ++queue_count;
		q->id = queue->id;
		q->gpu = gpu;
		q->cooperative = cooperative;
		q->submitted = q->paced = q->consumed = 0;
		q->pace = queue->size / 8;
		q->window = queue->size - queue->size / 8;
		status = HSA(hsa_amd_queue_intercept_register, queue, gt_packet_handler(q), q);
	}
	if (status == HSA_SUCCESS)
		store_release(&q->handle, handle);
	pthread_mutex_unlock(&lock);
	if (status != HSA_SUCCESS) {
		free(causes);
		return status;
	}
	struct gt_queue created = {{.kind = GT_KIND_QUEUE, .id = q->number}, gpu, asked};
	gt_emit(&created, sizeof created, NULL, 0);
	store_relaxed(&gt_gpus[gpu].active, true);
	gt_anchor(gpu);
	gt_poller_start();
	return HSA_SUCCESS;
}

/*
 * The queue gets twice the room that was asked for, and the handler never lets it fill: ROCr
 * mishandles a full intercept queue, and adds packets to it.
 */
uint32_t gt_create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
			 uint32_t scratch, uint32_t lds, struct hsa_queue **queue)
{
	uint32_t gpu = gt_gpu_of(agent), most = 0, intercepted = HSA_SUCCESS;

	if (gpu != GT_NO_DEVICE && queue) {
		HSA(hsa_agent_get_info, agent, AGENT_QUEUE_MAX_SIZE, &most);
		intercepted = HSA(hsa_amd_queue_intercept_create, agent, size <= most / 2 ? size * 2 : size,
				  type, callback, data, scratch, lds, queue);
		if (intercepted == HSA_SUCCESS) {
			int saved = errno;
			if ((intercepted = watch(*queue, gpu, size, type == QUEUE_COOPERATIVE)))
				gt_notice(GT_NOTICE_NO_INTERCEPT, intercepted);
			errno = saved;
			return HSA_SUCCESS;
		}
	}
	uint32_t status = HSA(hsa_queue_create, agent, size, type, callback, data, scratch, lds, queue);
	if (status == HSA_SUCCESS && intercepted != HSA_SUCCESS)
		gt_notice(GT_NOTICE_NO_INTERCEPT, intercepted);
	return status;
}

static uint32_t on_destroy(uint64_t handle)
{
	pthread_mutex_lock(&lock);
	struct gt_hardware_queue *q = handle ? find(handle, handle) : NULL;
	uint32_t status = HSA_SUCCESS;
	if (q && q->line)
		gt_counters_settle(q->line);
	/* ROCr shares one cooperative queue per GPU, and would delete it with its wrapper. */
	if (!q || !q->cooperative)
		status = HSA(hsa_queue_destroy, handle);
	if (q && !q->cooperative && status == HSA_SUCCESS) {
		gt_cancel_queue(&q->consumed);
		if (q->line)
			gt_counters_release(q->line);
		struct gt_queue destroyed = {{.kind = GT_KIND_QUEUE_END, .id = q->number}, q->gpu, 0};
		gt_emit(&destroyed, sizeof destroyed, NULL, 0);
		free(q->causes);
		store_release(&q->handle, 0);
	}
	pthread_mutex_unlock(&lock);
	return status;
}

/* HIP turns profiling off again when it has no use for it. */
static uint32_t on_set_profiling(uint64_t handle, int enable)
{
	return HSA(hsa_amd_profiling_set_profiler_enabled, handle, enable || (handle && find(handle, handle)));
}

INLINE void note_reserved(uint64_t handle, uint64_t index, uint64_t count)
{
	if (!gt_has_ring() || gt_thread.frame == (union gt_frame *)gt_thread.ring->frames)
		return;
	struct gt_hardware_queue *q = find(handle, handle);
	if (!q || !count || count > q->mask + 1ull)
		return;
	/* The program's next packets, or its next atomic instruction would wait for their lines. */
	__builtin_prefetch((char *)((struct hsa_queue *)handle)->base_address + ((index + count + 2) & q->mask) * 64, 1);
	uint64_t cause = gt_cause(count);
	for (uint64_t i = 0; cause && i < count; i++)
		store_relaxed(&q->causes[(index + i) & q->mask], cause + i);
}

#define ORDERS(X) X(relaxed) X(scacquire) X(screlease) X(scacq_screl)
#define DEFINE_RESERVING(order)                                                                    \
	static uint64_t on_add_##order(uint64_t queue, uint64_t count)                             \
	{                                                                                          \
		uint64_t index = CALL(uint64_t, hsa_queue_add_write_index_##order, queue, count);  \
		note_reserved(queue, index, count);                                                \
		return index;                                                                      \
	}                                                                                          \
	static uint64_t on_cas_##order(uint64_t queue, uint64_t expected, uint64_t value)          \
	{                                                                                          \
		uint64_t index = CALL(uint64_t, hsa_queue_cas_write_index_##order, queue, expected, value); \
		if (index == expected)                                                             \
			note_reserved(queue, index, value - index);                                \
		return index;                                                                      \
	}
#define INSTALL_RESERVING(order)                                                                   \
	HOOK(hsa_queue_add_write_index_##order, on_add_##order);                                   \
	HOOK(hsa_queue_cas_write_index_##order, on_cas_##order);
ORDERS(DEFINE_RESERVING)

#define DEFINE_STORE(order)                                                                        \
	static void on_store_##order(uint64_t queue, uint64_t value)                               \
	{                                                                                          \
		uint64_t index = CALL(uint64_t, hsa_queue_load_write_index_relaxed, queue);        \
		note_reserved(queue, index, value - index);                                        \
		CALL(void, hsa_queue_store_write_index_##order, queue, value);                     \
	}
DEFINE_STORE(relaxed)
DEFINE_STORE(screlease)

void gt_queues_start(void)
{
	for (size_t i = 0; i < BUCKETS; i++) /* queues of a runtime that has shut down */
		for (struct gt_hardware_queue *q = buckets[i]; q; q = q->next)
			if (q->handle) {
				free(q->causes);
				q->handle = 0;
			}
	HOOK(hsa_queue_create, gt_create_queue);
	HOOK(hsa_queue_destroy, on_destroy);
	HOOK(hsa_amd_profiling_set_profiler_enabled, on_set_profiling);
	HOOK(hsa_queue_store_write_index_relaxed, on_store_relaxed);
	HOOK(hsa_queue_store_write_index_screlease, on_store_screlease);
	ORDERS(INSTALL_RESERVING)
	gt_newer_queues_start();
}
