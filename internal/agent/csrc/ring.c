/* The producer's side of the rings, off the fast path: claiming, growing, waiting, folding. */
#include "agent.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23, WAIT_STEP_NS = 200000 };

__thread struct gt_thread gt_thread __attribute__((tls_model("initial-exec")));
static pthread_key_t exit_key;

static char *chunk_at(uint32_t chunk)
{
	return (char *)gt_process.segment + GT_CHUNKS_OFFSET + (size_t)chunk * GT_CHUNK_BYTES;
}

/* The load of Given pairs with its store in Reader.give. */
uint32_t gt_take_free(struct gt_free_list *list)
{
	for (uint32_t taken = load_acquire(&list->taken); taken != load_acquire(&list->given);) {
		uint32_t chunk = load_relaxed(&list->items[taken % GT_MAX_CHUNKS]);
		if (__atomic_compare_exchange_n(&list->taken, &taken, taken + 1, false,
						__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
			return chunk < gt_process.chunks ? chunk : NO_CHUNK;
	}
	return NO_CHUNK;
}

uint32_t gt_take_fresh(uint32_t limit)
{
	uint32_t *used = &gt_process.segment->chunks_used;

	for (uint32_t n = load_relaxed(used); n < limit && n < gt_process.chunks;)
		if (__atomic_compare_exchange_n(used, &n, n + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return n;
	return NO_CHUNK;
}

static void move_to(uint32_t chunk)
{
	gt_thread.cursor = chunk_at(chunk);
	/* The last slot is kept for the link. */
	gt_thread.limit = gt_thread.chunk_end = gt_thread.cursor + GT_CHUNK_BYTES - GT_SLOT_BYTES;
}

static bool recorder_alive(void)
{
	return (int64_t)(gt_boottime() - load_relaxed(&gt_process.segment->heartbeat)) < (int64_t)GT_PATIENCE_NS;
}

static struct gt_ring *claim_ring(void)
{
	struct gt_segment *segment = gt_process.segment;
	struct gt_ring *rings = (struct gt_ring *)((char *)segment + GT_RINGS_OFFSET);

	for (uint32_t i = 0; i < GT_MAX_RINGS; i++) {
		uint32_t state = GT_RING_FREE;
		if (load_relaxed(&rings[i].state) != state ||
		    !__atomic_compare_exchange_n(&rings[i].state, &state, GT_RING_CLAIMED, false,
						 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			continue;
		for (uint32_t used = load_relaxed(&segment->rings_used); used <= i;)
			if (__atomic_compare_exchange_n(&segment->rings_used, &used, i + 1, false,
							__ATOMIC_RELEASE, __ATOMIC_RELAXED))
				break;
		return &rings[i];
	}
	return NULL;
}

bool gt_attach(void)
{
	if (!gt_connect())
		return false;
	if (gt_has_ring())
		return true; /* connecting wrote a record */

	struct gt_segment *segment = gt_process.segment;
	struct gt_ring *ring = claim_ring();
	uint32_t chunk = ring ? gt_take_free(&segment->free_chunks) : NO_CHUNK;
	if (ring && chunk == NO_CHUNK)
		chunk = gt_take_fresh(recorder_alive() ? UINT32_MAX : load_relaxed(&segment->budget));
	if (chunk == NO_CHUNK) {
		if (ring)
			store_release(&ring->state, GT_RING_FREE);
		__atomic_fetch_add(&segment->dropped, 1, __ATOMIC_RELAXED);
		return false;
	}
	int saved = errno;
	gt_thread = (struct gt_thread){
		.ring = ring,
		.frame = (union gt_frame *)ring->frames,
		.frames_end = (union gt_frame *)ring->frames + GT_MAX_FRAMES,
		.generation = gt_process.generation,
	};
	move_to(chunk);
	ring->first = chunk;
	ring->thread = syscall(SYS_gettid);
	prctl(PR_GET_NAME, ring->name);
	gt_commit(gt_thread.cursor, 0);
	store_release(&ring->state, GT_RING_OPEN); /* pairs with the load in Reader.snapshot */
	pthread_setspecific(exit_key, ring);
	errno = saved;
	return true;
}

static void thread_exit(void *ring)
{
	if (!gt_has_ring() || ring != gt_thread.ring)
		return;
	gt_thread.generation = 0; /* a later destructor's calls get a new ring */
	store_release(&gt_thread.ring->state, GT_RING_CLOSED);
}

void gt_rings_start(void)
{
	pthread_key_create(&exit_key, thread_exit);
}

static uint32_t try_next_chunk(bool essential)
{
	struct gt_segment *segment = gt_process.segment;
	uint32_t chunk = gt_take_free(&segment->free_chunks);

	if (chunk != NO_CHUNK)
		return chunk;
	chunk = gt_take_fresh(essential && recorder_alive() ? UINT32_MAX : load_relaxed(&segment->budget));
	if (chunk != NO_CHUNK) {
		int saved = errno;
		madvise(chunk_at(chunk), GT_CHUNK_BYTES, POPULATE_WRITE); /* one call, not 32 faults */
		errno = saved;
	}
	return chunk;
}

static bool grow(bool essential)
{
	uint64_t stalled = 0;
	uint32_t chunk;

	while ((chunk = try_next_chunk(essential)) == NO_CHUNK) {
		if (gt_process.settings & GT_SETTING_DROP || !recorder_alive())
			return false;
		if (!stalled)
			stalled = gt_now();
		gt_sleep(WAIT_STEP_NS);
	}
	*(struct gt_header *)gt_thread.cursor = (struct gt_header){GT_KIND_LINK, 0, 1, chunk, 0};
	move_to(chunk);
	if (stalled) {
		*(struct gt_stall *)gt_thread.cursor =
			(struct gt_stall){{GT_KIND_STALL, 0, 1, 0, gt_now()}, stalled};
		gt_commit(gt_thread.cursor, 1);
	}
	return true;
}

static void *room(size_t bytes, bool essential)
{
	if (gt_thread.cursor + bytes <= gt_thread.limit)
		return gt_thread.cursor;
	if (bytes <= GT_CHUNK_BYTES - 2 * GT_SLOT_BYTES && grow(essential))
		return gt_thread.cursor;
	store_relaxed(&gt_thread.ring->dropped, gt_thread.ring->dropped + 1);
	return NULL;
}

static void flush_fold(void)
{
	struct gt_call *fold = (struct gt_call *)gt_thread.ring->fold;
	size_t slots = fold->header.slots;

	gt_thread.limit = gt_thread.chunk_end;
	void *record = slots <= GT_FRAME_BYTES / GT_SLOT_BYTES ? room(slots * GT_SLOT_BYTES, false) : NULL;
	if (record)
		gt_commit(memcpy(record, fold, slots * GT_SLOT_BYTES), slots);
	store_release(&fold->header.kind, GT_KIND_NONE);
}

void *gt_refill(size_t bytes, bool essential)
{
	if (!gt_thread.limit)
		flush_fold();
	return room(bytes, essential);
}

/*
 * Holds a polling call back, so that its repeats only count. A null limit sends the thread's
 * next record through gt_refill, which publishes the fold first.
 */
void gt_fold(const struct gt_call *call)
{
	struct gt_call *fold = (struct gt_call *)gt_thread.ring->fold;
	const union gt_frame *own = gt_thread.frame - 1;
	uint64_t within = own == (union gt_frame *)gt_thread.ring->frames ? 0 : own[-1].call.start;
	size_t bytes = call->header.slots * GT_SLOT_BYTES;

	if (!gt_thread.limit) {
		if (fold->header.id == call->header.id && gt_thread.fold_within == within &&
		    !memcmp(&fold->result, &call->result, bytes - offsetof(struct gt_call, result))) {
			fold->header.flags |= GT_FLAG_FOLDED;
			fold->header.time = call->header.time;
			fold->cause++;
			return;
		}
		flush_fold();
	}
	memcpy(fold, call, bytes);
	fold->cause = 1;
	gt_thread.fold_within = within;
	gt_thread.limit = NULL;
}
