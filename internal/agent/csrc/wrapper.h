/* The body of a wrapper. The generator fills in one WRAPPER for each function of an API. */
#pragma once

#include "agent.h"

typedef uint64_t gt_word;

enum { ALWAYS = 1, POLL = 2, SYNC = 4, STATUS = 8 };

#define STORE(offset, value, bytes) memcpy(args + offset, &value, bytes);

/* Copies what a pointer argument points to, and marks the pointer if that worked. */
INLINE void gt_capture(uint8_t *pointer, uint8_t *to, size_t bytes, bool succeeded, bool input)
{
	uint64_t from;

	memcpy(&from, pointer, sizeof from);
	/* The runtime touched the target, but an older release's struct may be shorter than ours. */
	bool safe = succeeded && (bytes <= 16 || from % PAGE_BYTES + bytes <= PAGE_BYTES);
	if (likely(from && safe)) {
		memcpy(to, (const void *)from, bytes);
		from |= GT_CAPTURED;
	} else if (from && (succeeded || input) && gt_peek(to, from, bytes)) {
		from |= GT_CAPTURED;
	} else {
		from &= ~GT_CAPTURED;
	}
	memcpy(pointer, &from, sizeof from);
}
#define IN(offset, target, bytes) gt_capture(args + offset, args + target, bytes, succeeded, true);
#define OUT(offset, target, bytes) gt_capture(args + offset, args + target, bytes, succeeded, false);

INLINE uint8_t *gt_capture_text(void *word, uint8_t *to, uint64_t text, uint64_t measured)
{
	uint64_t stored = measured ? measured : text & ~GT_CAPTURED;

	memcpy(word, &stored, sizeof stored);
	if (measured)
		memcpy(to, (const void *)text, (uint32_t)measured);
	return to + (uint32_t)measured;
}
#define MEASURE(text)                                                                              \
	uint64_t text##_measured = gt_measure(text, succeeded);                                    \
	bytes += (uint32_t)text##_measured;
#define TEXT(word, text) tail = gt_capture_text(word, tail, text, text##_measured);

/* While nothing is recorded, a call costs two loads and a jump. */
#define ENTRY(name, id, params, arguments, before)                                                 \
	EXPORT gt_word gt_##name params                                                            \
	{                                                                                          \
		gt_word(*real) params = (gt_word(*) params)load_relaxed(&next[id]);                \
		if (gt_idle() && real)                                                             \
			return real arguments;                                                     \
		return traced_##name arguments;                                                    \
	}
#define ENTRY_ALWAYS(name, id, params, arguments, before)                                          \
	EXPORT gt_word gt_##name params                                                            \
	{                                                                                          \
		before return traced_##name arguments;                                             \
	}

#define WRAPPER(entry, name, number, traits, passed, fixed, params, arguments, before, stores,     \
		measures, captures, after)                                                         \
	static __attribute__((noinline)) gt_word traced_##name params                              \
	{                                                                                          \
		gt_word(*real) params = (gt_word(*) params)load_relaxed(&next[number]);            \
		if (unlikely(!real))                                                               \
			real = (gt_word(*) params)gt_require(API, number);                         \
		union gt_frame *frame = gt_enter();                                                \
		if (unlikely(!frame))                                                              \
			return real arguments;                                                     \
		uint8_t *args = frame->bytes + sizeof(struct gt_call);                             \
		stores gt_open(frame, API << GT_API_SHIFT | number, passed);                       \
		gt_word result = real arguments;                                                   \
		uint64_t end = gt_now();                                                           \
		after if ((traits) & SYNC) gt_collect();                                           \
		bool succeeded = !((traits) & STATUS) || !(uint32_t)result;                        \
		size_t bytes = sizeof(struct gt_call) + fixed;                                     \
		measures size_t slots = gt_slots(bytes);                                           \
		union gt_frame polled;                                                             \
		struct gt_call *call = NULL;                                                       \
		if (likely(gt_has_ring()))                                                         \
			call = (traits) & POLL ? memset(&polled, 0, slots * GT_SLOT_BYTES)         \
					       : gt_reserve(slots, false);                         \
		if (likely(call)) {                                                                \
			*call = (struct gt_call){                                                  \
				{GT_KIND_CALL, frame->call.header.flags, slots,                    \
				 API << GT_API_SHIFT | number, end},                               \
				frame->call.start, frame->call.cause, result};                     \
			args = memcpy(call + 1, args, passed);                                     \
			uint8_t *tail = args + fixed;                                              \
			captures(void) tail, (void)succeeded;                                      \
			if ((traits) & POLL)                                                       \
				gt_fold(call);                                                     \
			else                                                                       \
				gt_commit(call, slots);                                            \
		}                                                                                  \
		gt_leave(frame);                                                                   \
		return result;                                                                     \
	}                                                                                          \
	entry(name, number, params, arguments, before)

/*
 * A version that is not the default catches the calls of programs linked against the library,
 * and stays hidden from weak references and dlsym, by which programs ask whether it is there.
 */
#define VERSIONED(name, symbol) __asm__(".symver gt_" #name ", " symbol);
#define UNVERSIONED(name) extern EXPORT __typeof__(gt_##name) name __attribute__((alias("gt_" #name)));
