/*
 * CUPTI's activity buffers: kernels, copies and fills.
 *
 * CUPTI keeps a buffer while any record in it is incomplete, and release 12 goes on filling it.
 * Behind a kernel that hangs, or on a GPU that is never idle, finished work would wait for good.
 * So a buffer that stays out is read where it lies, up to its first incomplete record.
 */
#include "client.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum {
	/* Asking for a buffer costs the launching thread some 40 µs, and this holds 2,400 kernels. */
	BUFFER_BYTES = 512 << 10,
	MOST_SPARE = 16,
	PATIENT_FLUSHES = 2, /* release 13 needs one to close a buffer, and one to hand it over */
};

struct buffer {
	struct buffer *next;
	uint8_t *bytes;   /* zeros, beyond what CUPTI has written */
	uint8_t *taken;   /* the last record that is in the rings already */
	uint32_t flushes; /* that it has stayed out for */
};

static const uint32_t kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_PEER_COPY, ACTIVITY_FILL};

/* The first is never held for long, since launching threads take it. It nests inside the second. */
static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER, reading = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *lent, *spare;
static uint32_t spare_count;
static bool forcing, stopped;

#define WORK(type, prefix, r, ...)                                                                 \
	((struct gt_cuda_work){{.kind = type, .id = prefix##_correlation(r)},                      \
			       .start = prefix##_start(r), .end = prefix##_end(r), .node = prefix##_node(r), \
			       .device = prefix##_device(r), .stream = prefix##_stream(r),         \
			       __VA_ARGS__})
#define COPY(prefix, r, from, to)                                                                  \
	((struct gt_cuda_copy){WORK(GT_KIND_CUDA_COPY, prefix, r, .bytes = prefix##_bytes(r)),     \
			       prefix##_direction(r), from(r), to(r),                              \
			       prefix##_source_memory(r), prefix##_target_memory(r), 0})

union translation {
	struct gt_cuda_work work;
	struct gt_cuda_kernel kernel;
	struct gt_cuda_copy copy;
};

/* Returns the size of the result, or 0 for another kind of record. */
static size_t translate(const void *r, union translation *out)
{
	switch (activity_kind(r)) {
	case ACTIVITY_KERNEL:
		out->kernel = (struct gt_cuda_kernel){
			WORK(GT_KIND_CUDA_KERNEL, kernel, r, .bytes = 0),
			.symbol = (uintptr_t)kernel_name(r),
			.grid = {kernel_grid_x(r), kernel_grid_y(r), kernel_grid_z(r)},
			.block = {kernel_block_x(r), kernel_block_y(r), kernel_block_z(r)},
			.cluster = {kernel_cluster_x(r), kernel_cluster_y(r), kernel_cluster_z(r)},
			.shared = kernel_static(r) + kernel_dynamic(r),
			.local = kernel_local(r),
			.registers = kernel_registers(r),
		};
		return sizeof out->kernel;
	case ACTIVITY_COPY:
		out->copy = COPY(copy, r, copy_device, copy_device);
		return sizeof out->copy;
	case ACTIVITY_PEER_COPY:
		out->copy = COPY(peer, r, peer_source, peer_target);
		return sizeof out->copy;
	case ACTIVITY_FILL:
		out->work = WORK(GT_KIND_CUDA_FILL, fill, r, .bytes = fill_bytes(r));
		return sizeof out->work;
	}
	return 0;
}

static void publish(union translation *t, size_t size)
{
	if (!gt_ready())
		return;
	if (t->work.header.kind == GT_KIND_CUDA_KERNEL)
		gt_cuda_symbol((const char *)t->kernel.symbol);
	size_t slots = gt_slots(size);
	struct gt_header *header = gt_reserve(slots, false);
	if (!header)
		return;
	memcpy(header, t, size);
	header->slots = slots;
	header->time = gt_now();
	gt_commit(header, slots);
}

/* Copies the records after the last taken. From a buffer that is still out, only finished ones. */
static void take(struct buffer *b, size_t used, bool still_out)
{
	uint64_t now = gt_boottime();

	for (void *r = b->taken; !gt_cupti.ActivityGetNextRecord(b->bytes, used, &r); b->taken = r) {
		union translation t;
		size_t size = translate(r, &t);
		if (still_out && !(size && t.work.start && t.work.start <= t.work.end && t.work.end <= now))
			break;
		t.work.running = size && !t.work.end && load_relaxed(&forcing);
		if (size && !(t.work.running && load_relaxed(&stopped)))
			publish(&t, size);
	}
}

static void request(uint8_t **bytes, size_t *size, size_t *most_records)
{
	pthread_mutex_lock(&lists);
	struct buffer *b = spare;
	if (b) {
		spare = b->next;
		spare_count--;
	} else if ((b = calloc(1, sizeof *b)) && !(b->bytes = calloc(1, BUFFER_BYTES))) {
		free(b);
		b = NULL; /* CUPTI then counts what it drops */
	}
	if (b) {
		*b = (struct buffer){lent, b->bytes, NULL, 0};
		lent = b;
	}
	pthread_mutex_unlock(&lists);
	*bytes = b ? b->bytes : NULL;
	*size = b ? BUFFER_BYTES : 0;
	*most_records = 0;
}

static struct buffer *reclaim(const uint8_t *bytes)
{
	pthread_mutex_lock(&lists);
	struct buffer **link = &lent, *b;
	while ((b = *link) && b->bytes != bytes)
		link = &b->next;
	if (b)
		*link = b->next;
	pthread_mutex_unlock(&lists);
	return b;
}

/* CUPTI zeroes a buffer too, but only after it has joined the list of those to be read. */
static void recycle(struct buffer *b, size_t used)
{
	memset(b->bytes, 0, used);
	pthread_mutex_lock(&lists);
	if (spare_count < MOST_SPARE) {
		b->next = spare;
		spare = b;
		spare_count++;
	} else {
		free(b->bytes);
		free(b);
	}
	pthread_mutex_unlock(&lists);
}

static void complete(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t used)
{
	size_t dropped = 0;

	(void)size;
	pthread_mutex_lock(&reading);
	struct buffer *b = reclaim(bytes);
	if (b) {
		take(b, used, false);
		recycle(b, used);
	}
	pthread_mutex_unlock(&reading);
	if (!gt_cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) && dropped)
		gt_cuda_status(GT_CUDA_DROPPED, dropped, NULL);
}

static struct buffer *newest_lent(void)
{
	pthread_mutex_lock(&lists);
	struct buffer *b = lent;
	pthread_mutex_unlock(&lists);
	return b;
}

void gt_cuda_activity_flush(bool last)
{
	if (!last && !newest_lent())
		return;
	store_relaxed(&forcing, last);
	gt_cupti.ActivityFlushAll(last ? FLUSH_FORCED : 0);
	/* Buffers leave the list only under this lock, and join it only at its head. */
	pthread_mutex_lock(&reading);
	for (struct buffer *b = newest_lent(); b; b = b->next)
		if (++b->flushes >= PATIENT_FLUSHES)
			take(b, BUFFER_BYTES, true);
	pthread_mutex_unlock(&reading);
}

/* The next client expects CUPTI's usual clock. */
static uint64_t timestamp(void)
{
	struct timespec t;

	clock_gettime(load_relaxed(&stopped) && !load_relaxed(&forcing) ? CLOCK_REALTIME : CLOCK_BOOTTIME, &t);
	return (uint64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

int gt_cuda_activity_start(void)
{
	int error = gt_cupti.ActivityRegisterTimestampCallback(timestamp);

	if (!error)
		error = gt_cupti.ActivityRegisterCallbacks(request, complete);
	for (size_t i = 0; i < COUNT_OF(kinds) && !error; i++)
		error = gt_cupti.ActivityEnable(kinds[i]);
	return error;
}

void gt_cuda_activity_stop(void)
{
	store_relaxed(&forcing, true);
	store_relaxed(&stopped, true);
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		gt_cupti.ActivityDisable(kinds[i]);
	gt_cupti.ActivityFlushAll(FLUSH_FORCED);
	store_relaxed(&forcing, false);
}
