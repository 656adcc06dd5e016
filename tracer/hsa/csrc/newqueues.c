/*
 * The ways of getting a queue that came after ROCm 7.0. Neither has an intercepting twin, so
 * each is put in terms of gt_create_queue.
 */
#include "runtime.h"

#include <stdlib.h>

enum { PRIORITY_NORMAL = 1, PRIORITY_HIGH = 2, QUEUE_MULTI = 0, ENGINE_COMPUTE = 0, PACKET_BYTES = 64 };

/* Version 1 of hsa_amd_queue_create_desc_t, for a compute queue. */
struct request {
	uint16_t version, flags;
	uint8_t engine, reserved[3];
	uint32_t bytes, priority;
	void *callback, *data;
	struct hsa_queue *queue;
	const uint32_t *cu_mask;
	uint32_t type, scratch, cu_mask_bits, unused[3], traffic_class, rest[5];
};
_Static_assert(sizeof(struct request) == 96, "as in hsa_ext_amd.h");

/* The flags only ask for the ring to be in device memory, which an intercept queue's cannot be. */
static uint32_t create(uint64_t agent, struct request *r)
{
	uint32_t status = gt_create_queue(agent, r->bytes / PACKET_BYTES, r->type, r->callback, r->data,
					  r->scratch, UINT32_MAX, &r->queue);

	if (status != HSA_SUCCESS)
		return status;
	if (r->priority != PRIORITY_NORMAL)
		HSA(hsa_amd_queue_set_priority, r->queue, r->priority);
	if (r->cu_mask_bits)
		HSA(hsa_amd_queue_cu_set_mask, r->queue, r->cu_mask_bits, r->cu_mask);
	return HSA_SUCCESS;
}

static bool can_intercept(uint64_t agent, const struct request *r)
{
	return r->engine == ENGINE_COMPUTE && !r->traffic_class && r->bytes % PACKET_BYTES == 0 &&
	       r->priority <= PRIORITY_HIGH && gt_gpu_of(agent) != GT_NO_DEVICE;
}

static uint32_t pass_on(uint64_t agent, struct request *requests, uint32_t count)
{
	uint32_t status = HSA(hsa_amd_queue_create, agent, requests, count);

	if (status == HSA_SUCCESS)
		gt_notice(GT_NOTICE_UNHOOKED, ID_hsa_amd_queue_create);
	return status;
}

static uint32_t on_create(uint64_t agent, struct request *requests, uint32_t count)
{
	uint32_t first_error = HSA_SUCCESS;

	if (!requests || !count || requests->version != 1)
		return pass_on(agent, requests, count);
	for (struct request *r = requests; r < requests + count; r++) {
		uint32_t status = can_intercept(agent, r) && !create(agent, r) ? HSA_SUCCESS : pass_on(agent, r, 1);
		if (first_error == HSA_SUCCESS)
			first_error = status;
	}
	return first_error;
}

/* Counted queues are shared once a GPU has GPU_MAX_HW_QUEUES of that priority. */
static struct shared {
	struct shared *next;
	struct hsa_queue *queue;
	uint64_t agent;
	uint32_t priority, users;
} *shared;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct shared *least_used(uint64_t agent, uint32_t priority)
{
	enum { DEFAULT_LIMIT = 4 };
	const char *setting = getenv("GPU_MAX_HW_QUEUES");
	int room = setting && atoi(setting) > 0 ? atoi(setting) : DEFAULT_LIMIT;
	struct shared *least = NULL;

	for (struct shared *s = shared; s; s = s->next)
		if (s->agent == agent && s->priority == priority) {
			room--;
			least = !least || s->users < least->users ? s : least;
		}
	return least && (room <= 0 || !least->users) ? least : NULL;
}

static uint32_t on_acquire(uint64_t agent, uint32_t type, uint32_t priority, void *callback, void *data,
			   uint64_t flags, struct hsa_queue **queue)
{
	enum { PACKETS = 16384 }; /* what HIP asks of its own queues */
	struct request r = {.bytes = PACKETS * PACKET_BYTES, .priority = priority, .callback = callback,
			    .data = data, .scratch = UINT32_MAX};
	struct shared *s = NULL;

	pthread_mutex_lock(&lock);
	if (queue && type == QUEUE_MULTI && can_intercept(agent, &r) && !(s = least_used(agent, priority)) &&
	    (s = malloc(sizeof *s))) {
		if (create(agent, &r) == HSA_SUCCESS) {
			*s = (struct shared){shared, r.queue, agent, priority, 0};
			shared = s;
		} else {
			free(s);
			s = NULL;
		}
	}
	if (s) {
		s->users++;
		*queue = s->queue;
	}
	pthread_mutex_unlock(&lock);
	if (s)
		return HSA_SUCCESS;
	uint32_t status = HSA(hsa_amd_counted_queue_acquire, agent, type, priority, callback, data, flags, queue);
	if (status == HSA_SUCCESS)
		gt_notice(GT_NOTICE_UNHOOKED, ID_hsa_amd_counted_queue_acquire);
	return status;
}

/* A queue with no users stays for the next one. */
static uint32_t on_release(struct hsa_queue *queue)
{
	pthread_mutex_lock(&lock);
	struct shared *s = shared;
	while (s && !(s->queue == queue && s->users))
		s = s->next;
	if (s)
		s->users--;
	pthread_mutex_unlock(&lock);
	return s ? HSA_SUCCESS : HSA(hsa_amd_counted_queue_release, queue);
}

void gt_newer_queues_start(void)
{
	for (struct shared *next; shared; shared = next) { /* of a runtime that has shut down */
		next = shared->next;
		free(shared);
	}
	HOOK(hsa_amd_queue_create, on_create);
	HOOK(hsa_amd_counted_queue_acquire, on_acquire);
	HOOK(hsa_amd_counted_queue_release, on_release);
}
