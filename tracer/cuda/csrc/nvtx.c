/*
 * NVTX. Each library has its own copy, which loads the agent through NVTX_INJECTION64_PATH and
 * lets it fill in a table of functions. CUPTI has no part in that, so it does not matter which
 * one the program has loaded, or whether it has started CUDA yet.
 */
#include "client.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wchar.h>

/* Every domain has a stack of its own. Down to this depth, the thread's one stack keeps them apart. */
enum { TRACKED_DEPTH = 32, ENDED = 1, WIDE_BYTES = 1024 };
static THREAD_LOCAL uint32_t domains[TRACKED_DEPTH];

/* Returns UTF-8, cut to WIDE_BYTES. */
static const char *narrow(const wchar_t *wide, char *text)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	char *at = text;

	for (; wide && *wide && at + 5 <= text + WIDE_BYTES; wide++) {
		uint32_t c = (uint32_t)*wide <= 0x10ffff ? *wide : 0xfffd;
		int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
		*at++ = leads[more] | c >> 6 * more;
		while (more--)
			*at++ = 0x80 | (c >> 6 * more & 0x3f);
	}
	*at = 0;
	return text;
}
#define NARROW(wide) narrow(wide, __builtin_alloca(WIDE_BYTES))

static const char *message(const void *event, char *room)
{
	switch (event ? event_type(event) : 0) {
	case MESSAGE_ASCII:
	case MESSAGE_REGISTERED: return event_message(event);
	case MESSAGE_WIDE:       return narrow(event_message(event), room);
	default:                 return NULL;
	}
}
#define MESSAGE(event) message(event, __builtin_alloca(WIDE_BYTES))

static void mark(const char *text)
{
	if (!gt_idle() && gt_ready())
		gt_mark(GT_KIND_MARK, 0, 0, text);
}

static uint64_t start(const char *text)
{
	static uint64_t ranges = 1ull << 32; /* apart from ROCTx's */
	uint64_t range = __atomic_add_fetch(&ranges, 1, __ATOMIC_RELAXED);

	if (gt_ready())
		gt_mark(GT_KIND_RANGE_START, 0, range, text);
	return range;
}

static void stop(uint64_t range)
{
	if (gt_ready())
		gt_mark(GT_KIND_RANGE_STOP, 0, range, NULL);
}

static int push_on(uintptr_t domain, const char *text)
{
	if (!gt_ready())
		return 0;
	uint32_t depth = gt_thread.range_depth++;
	if (depth < TRACKED_DEPTH)
		domains[depth] = domain;
	gt_mark(GT_KIND_PUSH, depth, 0, text);
	return depth;
}

static int pop_in(uintptr_t domain)
{
	int top = gt_has_ring() ? (int)gt_thread.range_depth - 1 : -1, depth = top;

	while (depth >= 0 && depth < TRACKED_DEPTH && domains[depth] != (uint32_t)domain)
		depth--;
	if (depth < 0)
		return -1;
	gt_mark(depth == top ? GT_KIND_POP : GT_KIND_CUDA_POP_WITHIN, depth, 0, NULL);
	if (depth < top) {
		domains[depth] = ENDED;
		return depth;
	}
	while (top > 0 && top <= TRACKED_DEPTH && domains[top - 1] == ENDED)
		top--;
	gt_thread.range_depth = top;
	return depth;
}

/* A ring has the name of its own thread only. Programs give its id, or its pthread_t. */
static void name_thread(uint32_t thread, const char *name)
{
	if ((thread == syscall(SYS_gettid) || thread == (uint32_t)pthread_self()) && gt_ready())
		gt_mark(GT_KIND_NAME_THREAD, 0, 0, name);
}

static void name_stream(void *stream, const char *name)
{
	if (gt_ready())
		gt_mark(GT_KIND_CUDA_NAME_STREAM, 0, (uintptr_t)stream, name);
}

/* A hash, so that a name is one domain in all libraries. It is even, and not the default's 0. */
static uintptr_t create_domain(const char *name)
{
	uint32_t hash = 2166136261;

	for (; name && *name; name++)
		hash = (hash ^ (uint8_t)*name) * 16777619;
	return hash << 2 | 2;
}

/* NVTX has no way to let go of one. */
static const char *register_text(uintptr_t domain, const char *text)
{
	(void)domain;
	return text ? strdup(text) : NULL;
}

#define ANY_DOMAIN __attribute__((unused)) uintptr_t domain
static void mark_event(const void *event) { mark(MESSAGE(event)); }
static void mark_wide(const wchar_t *text) { mark(NARROW(text)); }
static void mark_in(ANY_DOMAIN, const void *event) { mark_event(event); }
static uint64_t start_event(const void *event) { return start(MESSAGE(event)); }
static uint64_t start_wide(const wchar_t *text) { return start(NARROW(text)); }
static uint64_t start_in(ANY_DOMAIN, const void *event) { return start_event(event); }
static void stop_in(ANY_DOMAIN, uint64_t range) { stop(range); }
static int push(const char *text) { return push_on(0, text); }
static int push_event(const void *event) { return push(MESSAGE(event)); }
static int push_wide(const wchar_t *text) { return push(NARROW(text)); }
static int push_in(uintptr_t domain, const void *event) { return push_on(domain, MESSAGE(event)); }
static int pop(void) { return pop_in(0); }
static uintptr_t create_domain_wide(const wchar_t *name) { return create_domain(NARROW(name)); }
static const char *register_wide(uintptr_t domain, const wchar_t *text) { return register_text(domain, NARROW(text)); }

EXPORT int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t))
{
#define SLOT(function, module, slot, theirs) {module, slot, (void *)function},
	static const struct {
		uint32_t module, slot;
		void *function;
	} slots[] = {GT_NVTX_SLOTS(SLOT)};
	const void *callbacks = export_table(TABLE_OF_CALLBACKS);

	if (!callbacks || !gt_connect())
		return 0;
	int (*module_table)(uint32_t, void ****, uint32_t *) = table_function(callbacks);
	for (size_t i = 0; i < COUNT_OF(slots); i++) {
		void ***table;
		uint32_t size;
		if (module_table(slots[i].module, &table, &size) && slots[i].slot < size && table[slots[i].slot])
			*table[slots[i].slot] = slots[i].function;
	}
	return 1;
}
