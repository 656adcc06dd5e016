/*
 * ROCTx, of either library. Each call is forwarded, since the library supplies the results and
 * serves other tools. Ranges are recorded even while paused: a window may open inside one.
 */
#include "agent.h"

/* In the order of their names, which dlsym searches. */
#define FUNCTIONS(X)                                                                               \
	X(roctxMarkA)                                                                              \
	X(roctxNameHipStream)                                                                      \
	X(roctxNameOsThread)                                                                       \
	X(roctxProfilerPause)                                                                      \
	X(roctxProfilerResume)                                                                     \
	X(roctxRangePop)                                                                           \
	X(roctxRangePushA)                                                                         \
	X(roctxRangeStartA)                                                                        \
	X(roctxRangeStop)

#define NUMBER(name) ID_##name,
enum { FUNCTIONS(NUMBER) FUNCTION_COUNT };
static void *next[FUNCTION_COUNT];

/* The library's function, or NULL if the program reached the agent's through a weak reference. */
INLINE void *real_function(uint32_t id)
{
	static bool told;
	void *real = load_relaxed(&next[id]);

	if (unlikely(!real) && !(real = gt_resolve(GT_API_ROCTX, id)) &&
	    !__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
		gt_notice(GT_NOTICE_NO_ROCTX, 0);
	return real;
}
#define FORWARD(name, fallback, ...)                                                               \
	__extension__({                                                                            \
		__typeof__(&name) real = (__typeof__(&name))real_function(ID_##name);              \
		real ? real(__VA_ARGS__) : fallback;                                               \
	})

void gt_mark(uint8_t kind, uint32_t depth, uint64_t range, const char *text)
{
	size_t length = text ? strnlen(text, GT_MAX_TEXT + 1) : 0;
	uint8_t flags = gt_flags();

	if (unlikely(length > GT_MAX_TEXT)) {
		length = GT_MAX_TEXT;
		flags |= GT_FLAG_CUT;
	}
	size_t slots = gt_slots(sizeof(struct gt_marker) + length);
	struct gt_marker *marker = gt_reserve(slots, false);
	if (!marker)
		return;
	*marker = (struct gt_marker){{kind, flags, slots, depth, gt_start()}, range, length};
	if (length)
		memcpy(marker + 1, text, length);
	gt_commit(marker, slots);
}

EXPORT void roctxMarkA(const char *message)
{
	if (!gt_idle() && gt_ready())
		gt_mark(GT_KIND_MARK, 0, 0, message);
	FORWARD(roctxMarkA, (void)0, message);
}

EXPORT int roctxRangePushA(const char *message)
{
	int depth = FORWARD(roctxRangePushA, (int)gt_thread.range_depth, message);

	if (gt_ready())
		gt_mark(GT_KIND_PUSH, gt_thread.range_depth++, 0, message);
	return depth;
}

EXPORT int roctxRangePop(void)
{
	int depth = (int)gt_thread.range_depth - 1;

	if (gt_has_ring() && depth >= 0)
		gt_mark(GT_KIND_POP, --gt_thread.range_depth, 0, NULL);
	return FORWARD(roctxRangePop, depth);
}

EXPORT uint64_t roctxRangeStartA(const char *message)
{
	static uint64_t ranges;
	uint64_t range = FORWARD(roctxRangeStartA, __atomic_add_fetch(&ranges, 1, __ATOMIC_RELAXED), message);

	if (gt_ready())
		gt_mark(GT_KIND_RANGE_START, 0, range, message);
	return range;
}

EXPORT void roctxRangeStop(uint64_t range)
{
	if (gt_ready())
		gt_mark(GT_KIND_RANGE_STOP, 0, range, NULL);
	FORWARD(roctxRangeStop, (void)0, range);
}

/* Pausing and resuming act on the whole process, whichever thread they name. */
void gt_set_window(bool open)
{
	if (!gt_ready())
		return;
	if (open)
		__atomic_fetch_or(gt_process.gate, GT_GATE_OPEN, __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(gt_process.gate, ~GT_GATE_OPEN, __ATOMIC_RELAXED);
	gt_emit(&(struct gt_header){.kind = GT_KIND_WINDOW, .id = open}, sizeof(struct gt_header), NULL, 0);
}

EXPORT int roctxProfilerPause(uint64_t thread)
{
	gt_set_window(false);
	return FORWARD(roctxProfilerPause, 0, thread);
}

EXPORT int roctxProfilerResume(uint64_t thread)
{
	gt_set_window(true);
	return FORWARD(roctxProfilerResume, 0, thread);
}

EXPORT int roctxNameOsThread(const char *name)
{
	if (gt_ready())
		gt_mark(GT_KIND_NAME_THREAD, 0, 0, name);
	return FORWARD(roctxNameOsThread, 0, name);
}

EXPORT int roctxNameHipStream(const char *name, const void *stream)
{
	if (gt_ready())
		gt_mark(GT_KIND_NAME_STREAM, 0, (uint64_t)stream, name);
	return FORWARD(roctxNameHipStream, 0, name, stream);
}

#define FUNCTION(name) {#name, "", (void *)name},
#define SYMBOL(name) {#name, ID_##name},
static const struct gt_function functions[] = {FUNCTIONS(FUNCTION)};
static const struct gt_export exports[] = {FUNCTIONS(SYMBOL)};
const struct gt_api gt_roctx = {functions, next, exports, FUNCTION_COUNT};
