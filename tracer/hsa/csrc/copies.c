/* Copies that the runtime gives to a copy engine. */
#include "runtime.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_cells cells;

/* A copy on its way to the runtime. */
struct attempt {
	struct gt_copy copy;
	uint64_t signal; /* to submit it with */
	bool on_loan;
};

/* Records the copy before it is submitted, so that it is in the trace whatever happens next. */
static struct attempt begin(struct gt_copy copy)
{
	const size_t slots = gt_slots(sizeof copy);
	struct attempt a = {.copy = copy, .signal = copy.signal};
	uint32_t cell = a.copy.header.id = GT_NO_CELL;

	if (!copy.signal || !copy.bytes)
		return a;
	if (!((a.copy.cause = gt_cause(1)) || gt_window_open()) || !gt_ready())
		return a;
	gt_poller_start();
	pthread_mutex_lock(&lock);
	gt_prepare_cell(&cells);
	struct gt_copy *r = gt_reserve(slots, false);
	if (r) {
		cell = gt_take_cell(&cells);
		a.copy.header = (struct gt_header){GT_KIND_COPY, gt_flags(), slots, cell, gt_now()};
		*r = a.copy;
		gt_commit(r, slots);
	}
	pthread_mutex_unlock(&lock);
	if (cell == GT_NO_CELL)
		return a;

	struct gt_operation op = {.cell = cell, .gpu = GT_NO_DEVICE};
	uint64_t signal = gt_borrow(copy.signal, op) == BORROWED ? copy.signal : gt_lend(op, copy.signal);
	if ((a.on_loan = signal))
		a.signal = signal;
	return a;
}

static uint32_t finish(const struct attempt *a, uint32_t status)
{
	if (a->copy.header.id == GT_NO_CELL)
		return status;
	struct gt_cell *cell = gt_cell(a->copy.header.id);
	if (status != HSA_SUCCESS) { /* HIP tries again with a kernel */
		if (a->on_loan)
			gt_cancel(a->signal);
		cell->outcome = GT_CELL_REFUSED;
	}
	if (status != HSA_SUCCESS || !a->on_loan)
		store_release(&cell->value, 0);
	else if (a->signal != a->copy.signal)
		gt_forward(a->signal);
	return status;
}

#define LINEAR_COPY                                                                                \
	(struct gt_copy)                                                                           \
	{                                                                                          \
		.source = source, .target = target, .source_agent = source_agent,                  \
		.target_agent = target_agent, .bytes = bytes, .signal = signal                     \
	}

static uint32_t on_copy(uint64_t target, uint64_t target_agent, uint64_t source, uint64_t source_agent,
			size_t bytes, uint32_t waits, const uint64_t *on, uint64_t signal)
{
	struct attempt a = begin(LINEAR_COPY);

	return finish(&a, HSA(hsa_amd_memory_async_copy, target, target_agent, source, source_agent, bytes,
			      waits, on, a.signal));
}

static uint32_t on_engine_copy(uint64_t target, uint64_t target_agent, uint64_t source, uint64_t source_agent,
			       size_t bytes, uint32_t waits, const uint64_t *on, uint64_t signal,
			       uint32_t engine, bool force)
{
	struct attempt a = begin(LINEAR_COPY);

	return finish(&a, HSA(hsa_amd_memory_async_copy_on_engine, target, target_agent, source, source_agent,
			      bytes, waits, on, a.signal, engine, force));
}

/* The first word of a pitched pointer is its base. */
static uint32_t on_rect_copy(const uint64_t *target, const void *target_at, const uint64_t *source,
			     const void *source_at, const uint32_t *range, uint64_t agent, uint32_t direction,
			     uint32_t waits, const uint64_t *on, uint64_t signal)
{
	enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
	struct gt_copy copy = {.signal = signal};

	if (target && source && range) {
		copy.source = *source;
		copy.target = *target;
		copy.source_agent = direction == HOST_TO_DEVICE ? 0 : agent;
		copy.target_agent = direction == DEVICE_TO_HOST ? 0 : agent;
		copy.bytes = (uint64_t)range[0] * range[1] * range[2];
	}
	struct attempt a = begin(copy);
	return finish(&a, HSA(hsa_amd_memory_async_copy_rect, target, target_at, source, source_at, range, agent,
			      direction, waits, on, a.signal));
}

/* Version 1 of hsa_amd_memory_copy_op_t. With entries, some of its fields point to lists. */
struct batched_copy {
	uint16_t version, type, entries, traffic_class;
	uint64_t signal, source, source_agent, target_agent, target, bytes, rest[9];
};
_Static_assert(sizeof(struct batched_copy) == 128, "as in hsa_ext_amd.h");

/* An operation's entries share one signal, so they are one copy, with the first one's ends. */
static struct gt_copy as_one(const struct batched_copy *op)
{
	enum { BROADCAST = 1 };
	struct gt_copy copy = {.source = op->source, .target = op->target, .source_agent = op->source_agent,
			       .target_agent = op->target_agent, .bytes = op->bytes, .signal = op->signal};

	if (!op->entries)
		return copy;
	if (!op->source || !op->target || !op->target_agent || !op->bytes)
		return (struct gt_copy){.signal = op->signal}; /* for the runtime to refuse */
	copy.target = *(const uint64_t *)op->target;
	copy.target_agent = *(const uint64_t *)op->target_agent;
	if (op->type == BROADCAST) {
		copy.bytes *= op->entries;
		return copy;
	}
	copy.source = *(const uint64_t *)op->source;
	copy.bytes = 0;
	for (size_t i = 0; i < op->entries; i++)
		copy.bytes += ((const uint64_t *)op->bytes)[i];
	return copy;
}

static uint32_t on_batch_copy(const struct batched_copy *ops, uint32_t count, uint32_t waits, const uint64_t *on)
{
	bool known = ops && count;

	for (uint32_t i = 0; known && i < count; i++)
		known = ops[i].version == 1;
	struct batched_copy *ours = known ? malloc(count * (sizeof *ours + sizeof(struct attempt))) : NULL;
	if (!ours) {
		uint32_t status = HSA(hsa_amd_memory_async_batch_copy, ops, count, waits, on);
		if (status == HSA_SUCCESS)
			gt_notice(GT_NOTICE_UNHOOKED, ID_hsa_amd_memory_async_batch_copy);
		return status;
	}
	struct attempt *attempts = (struct attempt *)(ours + count);
	for (uint32_t i = 0; i < count; i++) {
		attempts[i] = begin(as_one(&ops[i]));
		ours[i] = ops[i];
		ours[i].signal = attempts[i].signal;
	}
	uint32_t status = HSA(hsa_amd_memory_async_batch_copy, ours, count, waits, on);
	for (uint32_t i = 0; i < count; i++)
		finish(&attempts[i], status);
	free(ours);
	return status;
}

/* HIP turns copy profiling off again when it has no use for it. */
static uint32_t on_set_profiling(bool enable)
{
	(void)enable;
	return HSA(hsa_amd_profiling_async_copy_enable, true);
}

void gt_copies_start(void)
{
	on_set_profiling(true);
	HOOK(hsa_amd_profiling_async_copy_enable, on_set_profiling);
	HOOK(hsa_amd_memory_async_copy, on_copy);
	HOOK(hsa_amd_memory_async_copy_on_engine, on_engine_copy);
	HOOK(hsa_amd_memory_async_copy_rect, on_rect_copy);
	HOOK(hsa_amd_memory_async_batch_copy, on_batch_copy);
}
