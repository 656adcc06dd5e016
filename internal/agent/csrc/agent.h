/*
 * The agent runs inside the traced process and only copies: two clock reads and raw
 * arguments, into a ring of the calling thread. ringbuf/doc.go has the invariants.
 *
 * It has no constructor, installs no signal handler, links no GPU library and leaves errno
 * alone. A process that never calls a hooked function never meets the recorder.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "wire.h"

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COUNT_OF(a) (sizeof(a) / sizeof((a)[0]))
#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)

enum { PAGE_BYTES = 4096 };

/* The connection to the recorder. The kernel zeroes this page in a forked child. */
struct gt_process {
	_Alignas(PAGE_BYTES) uint32_t *gate; /* NULL until gt_connect has run */
	struct gt_segment *segment;          /* NULL if there is no recorder */
	uint32_t generation;                 /* differs from the parent's; never 0 once connected */
	uint32_t settings, chunks;
	uint32_t connecting;
	_Alignas(64) uint64_t causes; /* how many call numbers threads have claimed */
};
extern struct gt_process gt_process;

/* An open call. */
union gt_frame {
	struct gt_call call;
	uint8_t bytes[GT_FRAME_BYTES];
};

struct gt_thread {
	char *cursor, *limit; /* the room left in the current chunk */
	struct gt_ring *ring;
	union gt_frame *frame, *frames_end; /* the next free frame, and the end of the ring's */
	uint64_t last_start;
	uint32_t generation; /* the fields are void unless this is the process's */
	uint32_t range_depth;
	uint64_t next_cause;
	char *chunk_end;      /* what limit is when no fold is pending */
	uint64_t fold_within; /* the start of the call around the pending fold */
};
extern __thread struct gt_thread gt_thread __attribute__((tls_model("initial-exec")));

/* session.c */
bool gt_connect(void); /* false if there is no recorder */
uint64_t gt_boottime(void);
void gt_sleep(uint64_t ns);

/* ring.c */
bool gt_attach(void); /* gives the thread a ring; false if it cannot have one */
void gt_rings_start(void);
void *gt_refill(size_t bytes, bool essential);
void gt_fold(const struct gt_call *call);
uint32_t gt_take_free(struct gt_free_list *list); /* these two return NO_CHUNK for none */
uint32_t gt_take_fresh(uint32_t limit);
#define NO_CHUNK UINT32_MAX

/* emit.c: records off the hot path. */
/* Copies a record and its text into the ring, filling in Slots, Time and any Length. */
void gt_emit(const void *record, size_t size, const char *text, size_t length);
void gt_notice(uint32_t what, uint64_t value);
/* Numbers n GPU operations for the open call that asks for them, and returns the first. */
uint64_t gt_cause(uint64_t n);
union gt_frame *gt_enter_slow(void);

/* peek.c: reading through pointers that the runtime may have found invalid. */
bool gt_peek(void *to, uint64_t from, size_t bytes);
/* Returns GT_CAPTURED with the length to copy, or 0 if the text cannot be read. */
uint64_t gt_measure(uint64_t text, bool trusted);

/* symbols.c: the functions behind the wrappers. */
struct gt_function {
	const char *name, *alias;
	void *wrapper;
};
struct gt_export {
	const char *symbol;
	uint32_t id;
};
struct gt_api {
	const struct gt_function *functions;
	void **next;                     /* what each wrapper calls; NULL until known */
	const struct gt_export *exports; /* sorted */
	size_t export_count;
};
extern const struct gt_api gt_cuda, gt_hip, gt_hsa, gt_roctx, gt_rccl __attribute__((weak));
const struct gt_api *gt_api(uint32_t api); /* NULL if this build lacks it */
void *gt_resolve(uint32_t api, uint32_t id); /* NULL if no loaded library has it */
void *gt_require(uint32_t api, uint32_t id); /* ends the process instead, as the loader would */
void *gt_find_symbol(const char *name, const char **path); /* in the libraries after the agent */
const char *gt_own_path(void);

/* roctx.c, for NVTX too. */
void gt_mark(uint8_t kind, uint32_t depth, uint64_t range, const char *text); /* needs gt_ready */
void gt_set_window(bool open);

/* Collects GPU times that are still in the program's own signals. */
void gt_collect(void);

/* strcmp, for code that runs before a sanitizer's interceptors work. */
INLINE int gt_compare(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return (unsigned char)*a - (unsigned char)*b;
}

INLINE uint64_t gt_now(void)
{
	return likely(gt_process.settings & GT_SETTING_TSC) ? __builtin_ia32_rdtsc() : gt_boottime();
}

/* The start of a span. It is at least a nanosecond after the last, so that viewers nest them. */
INLINE uint64_t gt_start(void)
{
	uint64_t now = gt_now(), earliest = gt_thread.last_start + 8;
	return gt_thread.last_start = now < earliest ? earliest : now;
}

INLINE bool gt_idle(void)
{
	const uint32_t *gate = load_acquire(&gt_process.gate);
	return gate && !load_relaxed(gate);
}

/* These need a connection. */
INLINE bool gt_window_open(void)
{
	return load_relaxed(gt_process.gate) & GT_GATE_OPEN;
}

INLINE uint8_t gt_flags(void)
{
	return gt_window_open() ? 0 : GT_FLAG_PAUSED;
}

INLINE bool gt_has_ring(void)
{
	uint32_t generation = load_relaxed(&gt_process.generation);
	return gt_thread.generation == generation && generation;
}

INLINE bool gt_ready(void)
{
	return likely(gt_has_ring()) || gt_attach();
}

INLINE size_t gt_slots(size_t bytes)
{
	return (bytes + GT_SLOT_BYTES - 1) / GT_SLOT_BYTES;
}

/*
 * Returns room for a record, or NULL after counting it as dropped. Needs gt_ready. An essential
 * record is one that later records cannot be understood without: it never waits.
 */
INLINE void *gt_reserve(size_t slots, bool essential)
{
	char *at = gt_thread.cursor;
	size_t bytes = slots * GT_SLOT_BYTES;

	if (unlikely(at + bytes > gt_thread.limit))
		return gt_refill(bytes, essential);
	/* The recorder's core read these lines last; ask for them before they are needed. */
	__builtin_prefetch(at + 8 * GT_SLOT_BYTES, 1);
	if (slots > 1)
		__builtin_prefetch(at + 9 * GT_SLOT_BYTES, 1);
	if (slots > 2)
		__builtin_prefetch(at + 10 * GT_SLOT_BYTES, 1);
	return at;
}

/* Publishes a record. Pairs with the load of Head in Reader.snapshot. */
INLINE void gt_commit(void *record, size_t slots)
{
	char *end = (char *)record + slots * GT_SLOT_BYTES;

	gt_thread.cursor = end;
	store_release(&gt_thread.ring->head, (uint64_t)(end - (char *)gt_process.segment));
}

/* Returns the frame for a new call, or NULL if the call cannot be recorded. */
INLINE union gt_frame *gt_enter(void)
{
	union gt_frame *frame = gt_thread.frame;

	if (unlikely(!gt_has_ring() || frame == gt_thread.frames_end))
		return gt_enter_slow();
	return frame;
}

/* Makes a frame visible as open, once it holds that many bytes of arguments. */
INLINE void gt_open(union gt_frame *frame, uint32_t id, size_t passed)
{
	uint64_t slots = gt_slots(sizeof(struct gt_call) + passed);

	gt_thread.frame = frame + 1;
	frame->call.cause = 0;
	frame->call.start = gt_start();
	store_release((uint64_t *)frame, GT_KIND_ENTER | (uint64_t)gt_flags() << 8 | slots << 16 | (uint64_t)id << 32);
}

INLINE void gt_leave(union gt_frame *frame)
{
	store_release((uint64_t *)frame, 0);
	if (likely(gt_has_ring())) /* not in a child that was forked inside the call */
		gt_thread.frame = frame;
}

#pragma GCC visibility pop
