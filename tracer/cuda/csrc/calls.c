/* CUPTI's callbacks: calls of the runtime and the driver, contexts and graph nodes. */
#include "client.h"
#include "wrapper.h"

enum { SYMBOL_BITS = 14, SYMBOL_PROBES = 8 };

static void *subscriber;
static const char *symbols[1 << SYMBOL_BITS]; /* the addresses that the recorder knows */
static uint32_t named[GT_CUDA_FUNCTIONS];     /* the generation that told it each function's name */

INLINE size_t home_of(const char *symbol)
{
	return (uintptr_t)symbol * 0x9e3779b97f4a7c15 >> (64 - SYMBOL_BITS);
}

__attribute__((noinline)) void gt_cuda_symbol(const char *symbol)
{
	size_t at = home_of(symbol);

	for (int probe = 0; symbol; probe++, at = (at + 1) % COUNT_OF(symbols)) {
		const char *known = load_acquire(&symbols[at]);
		if (likely(known == symbol))
			return;
		if (known && probe < SYMBOL_PROBES)
			continue;
		struct gt_marker record = {{.kind = GT_KIND_CUDA_SYMBOL}, (uintptr_t)symbol, 0};
		gt_emit(&record, sizeof record, symbol, strlen(symbol));
		/* Only now, so that the records of a thread which finds it here are later. */
		store_release(&symbols[at], symbol);
		return;
	}
}

static __attribute__((noinline, cold)) void name_function(uint32_t number, const char *name)
{
	struct gt_text record = {.header = {.kind = GT_KIND_CUDA_FUNCTION, .id = number}};

	gt_emit(&record, sizeof record, name, name ? strlen(name) : 0);
	store_release(&named[number], gt_process.generation);
}

/* The thread's innermost open call, if that is CUDA's. */
INLINE union gt_frame *open_call(void)
{
	if (!gt_has_ring() || gt_thread.frame == (union gt_frame *)gt_thread.ring->frames)
		return NULL;
	union gt_frame *frame = gt_thread.frame - 1;
	return frame->call.header.id >> GT_API_SHIFT == GT_API_CUDA ? frame : NULL;
}

INLINE struct gt_cuda_call *details(struct gt_call *call)
{
	return (struct gt_cuda_call *)(call + 1);
}

/* A framework runs so much code between two launches that the C library's memcpy is out of the cache. */
INLINE void copy_words(void *to, const void *from, size_t bytes)
{
#pragma GCC unroll 1
	for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
		memcpy((char *)to + at, (const char *)from + at, sizeof(uint64_t));
		__asm__("" : "+r"(at)); /* or the compiler would call it after all */
	}
}

INLINE void enter(uint32_t number, const struct gt_cuda_function *f, const void *data)
{
	/* The runtime's calls of the driver are part of its own. */
	if (open_call() || gt_cuda_inside)
		return;
	if (unlikely(f->traits & CUDA_RESUME))
		gt_set_window(true);
	if (gt_idle() && !(f->traits & CUDA_ALWAYS))
		return;
	union gt_frame *frame = gt_enter();
	if (unlikely(!frame))
		return;
	if (unlikely(!f->traits) && load_acquire(&named[number]) != gt_process.generation)
		name_function(number, call_name(data));
	const char *symbol = f->traits & CUDA_LAUNCH ? call_symbol(data) : NULL;
	if (symbol && unlikely(load_acquire(&symbols[home_of(symbol)]) != symbol))
		gt_cuda_symbol(symbol);

	struct gt_cuda_call *more = details(&frame->call);
	*more = (struct gt_cuda_call){(uintptr_t)symbol, call_context(data), 0};
	if (likely(call_params(data)))
		copy_words(more + 1, call_params(data), f->passed);
	else
		memset(more + 1, 0, f->passed);
	gt_open(frame, GT_API_CUDA << GT_API_SHIFT | number, sizeof *more + f->passed);
}

INLINE void leave(uint32_t number, const struct gt_cuda_function *f, const void *data)
{
	union gt_frame *frame = open_call(), polled;
	uint32_t id = GT_API_CUDA << GT_API_SHIFT | number;

	if (!frame || frame->call.header.id != id)
		return;
	uint64_t end = gt_now();
	uint32_t result = call_result(data) ? *call_result(data) : 0;
	size_t slots = gt_slots(sizeof(struct gt_call) + sizeof(struct gt_cuda_call) + f->fixed);
	struct gt_call *call = unlikely(f->traits & CUDA_POLL) ? memset(&polled, 0, slots * GT_SLOT_BYTES)
							       : gt_reserve(slots, false);

	if (likely(call)) {
		*call = (struct gt_call){{GT_KIND_CALL, frame->call.header.flags, slots, id, end},
					 frame->call.start, call_correlation(data), result};
		struct gt_cuda_call *more = details(call);
		copy_words(more, details(&frame->call), sizeof *more + f->passed);
		uint8_t *args = (uint8_t *)(more + 1);
		more->context = call_context(data); /* the call may have made it */
		for (size_t i = 0; i < COUNT_OF(f->follow) && unlikely(f->follow[i].bytes); i++)
			gt_capture(args + f->follow[i].offset, args + f->follow[i].target, f->follow[i].bytes,
				   !result, f->follow[i].input);
		if (unlikely(f->traits & CUDA_POLL))
			gt_fold(call);
		else
			gt_commit(call, slots);
	}
	gt_leave(frame);
	if (f->traits & CUDA_SYNC)
		gt_cuda_synchronized();
	if (unlikely(f->traits & CUDA_PAUSE))
		gt_set_window(false);
}

static void context_created(void *context)
{
	struct gt_cuda_context c = {.header.kind = GT_KIND_CUDA_CONTEXT};
	int (*attribute)(uint32_t *, int, int) = gt_cuda_driver("cuDeviceGetAttribute");
	int (*name)(uint8_t *, int, int) = gt_cuda_driver("cuDeviceGetName");
	int (*memory)(uint64_t *, int) = gt_cuda_driver("cuDeviceTotalMem_v2");

	gt_cuda_inside = true;
	gt_cupti.GetContextId(context, &c.header.id);
	if (!gt_cupti.GetDeviceId(context, &c.device) && attribute && name && memory) {
		attribute(&c.major, ATTRIBUTE_MAJOR, c.device);
		attribute(&c.minor, ATTRIBUTE_MINOR, c.device);
		attribute(&c.multiprocessors, ATTRIBUTE_MULTIPROCESSORS, c.device);
		attribute(&c.kilohertz, ATTRIBUTE_KILOHERTZ, c.device);
		attribute(&c.domain, ATTRIBUTE_DOMAIN, c.device);
		attribute(&c.bus, ATTRIBUTE_BUS, c.device);
		attribute(&c.slot, ATTRIBUTE_SLOT, c.device);
		name(c.model, sizeof c.model, c.device);
		memory(&c.memory_bytes, c.device);
	}
	gt_cuda_inside = false;
	gt_emit(&c, sizeof c, NULL, 0);
}

static void node_created(const void *graph, bool cloned)
{
	struct gt_cuda_node node = {.header.kind = GT_KIND_CUDA_NODE};
	union gt_frame *frame = open_call();

	if (frame)
		details(&frame->call)->captured = 1;
	/* All that the recorder learns from a node is the ranges that it was made in. */
	if ((cloned || gt_thread.range_depth) && graph && !gt_cupti.GetGraphNodeId(graph_node(graph), &node.node) &&
	    !(cloned && gt_cupti.GetGraphNodeId(graph_original(graph), &node.original)))
		gt_emit(&node, sizeof node, NULL, 0);
}

static __attribute__((noinline)) void other_event(uint32_t domain, uint32_t id, const void *data)
{
	if (domain == DOMAIN_STATE) {
		gt_cuda_refused(state_result(data));
	} else if (id == CONTEXT_CREATED) {
		context_created(resource_context(data));
	} else if (id == MODULE_UNLOADING) { /* other names may take its names' addresses */
		for (size_t i = 0; i < COUNT_OF(symbols); i++)
			store_relaxed(&symbols[i], NULL);
	} else {
		node_created(resource_graph(data), id == NODE_CLONED);
	}
}

static void callback(void *user, uint32_t domain, uint32_t id, const void *data)
{
	(void)user;
	if (unlikely(domain > DOMAIN_RUNTIME)) {
		other_event(domain, id, data);
		return;
	}
	uint32_t number = (domain == DOMAIN_DRIVER ? GT_CUDA_DRIVER : 0) + (id < GT_CUDA_DRIVER ? id : 0);
	const struct gt_cuda_function *f = &gt_cuda_functions[gt_cuda_index[number]];
	if (call_site(data) == SITE_ENTER)
		enter(number, f, data);
	else
		leave(number, f, data);
}

int gt_cuda_calls_start(void)
{
	static const uint32_t resources[] = {CONTEXT_CREATED, MODULE_UNLOADING, NODE_CREATED, NODE_CLONED};
	void *handle;
	int error = gt_cupti.Subscribe(&handle, callback, NULL);

	if (error)
		return error;
	subscriber = handle;
	if (!(error = gt_cupti.EnableDomain(1, subscriber, DOMAIN_RUNTIME)))
		error = gt_cupti.EnableDomain(1, subscriber, DOMAIN_DRIVER);
	for (size_t i = 0; i < COUNT_OF(resources) && !error; i++)
		error = gt_cupti.EnableCallback(1, subscriber, DOMAIN_RESOURCE, resources[i]);
	/* The rest fails where this CUPTI is too old to have it. */
	gt_cupti.EnableCallback(1, subscriber, DOMAIN_STATE, FATAL_ERROR);
	for (uint32_t number = 0; number < GT_CUDA_FUNCTIONS; number++)
		if (gt_cuda_functions[gt_cuda_index[number]].traits & CUDA_IGNORE)
			gt_cupti.EnableCallback(0, subscriber, number < GT_CUDA_DRIVER ? DOMAIN_RUNTIME : DOMAIN_DRIVER,
						number % GT_CUDA_DRIVER);
	return error;
}

void gt_cuda_calls_stop(void)
{
	if (subscriber)
		gt_cupti.Unsubscribe(subscriber);
	subscriber = NULL;
}
