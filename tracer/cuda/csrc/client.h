/*
 * The agent as a client of CUPTI. CUDA loads it through CUDA_INJECTION64_PATH, inside cuInit.
 *
 * Calls come through CUPTI's callbacks, on their own thread and with their arguments, so they
 * are in the rings when they return. GPU work comes through its activity buffers, which a thread
 * of the agent has it hand over ten times a second.
 */
#pragma once

#include "abi.h"
#include "agent.h"

#pragma GCC visibility push(hidden)

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

typedef void gt_cuda_callback(void *user, uint32_t domain, uint32_t id, const void *data);
typedef void gt_cuda_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void gt_cuda_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

/* X(name after "cupti", parameters). Each returns a CUptiResult. */
#define CUPTI_FUNCTIONS(X)                                                                         \
	X(GetResultString, (int, const char **))                                                   \
	X(Subscribe, (void **, gt_cuda_callback *, void *))                                        \
	X(Unsubscribe, (void *))                                                                   \
	X(EnableDomain, (uint32_t, void *, uint32_t))                                              \
	X(EnableCallback, (uint32_t, void *, uint32_t, uint32_t))                                  \
	X(GetContextId, (void *, uint32_t *))                                                      \
	X(GetDeviceId, (void *, uint32_t *))                                                       \
	X(GetGraphNodeId, (void *, uint64_t *))                                                    \
	X(ActivityRegisterTimestampCallback, (uint64_t(*)(void)))                                  \
	X(ActivityRegisterCallbacks, (gt_cuda_request *, gt_cuda_complete *))                      \
	X(ActivityEnable, (uint32_t))                                                              \
	X(ActivityDisable, (uint32_t))                                                             \
	X(ActivityFlushAll, (uint32_t))                                                            \
	X(ActivityGetNextRecord, (uint8_t *, size_t, void **))                                     \
	X(ActivityGetNumDroppedRecords, (void *, uint32_t, size_t *))

#define CUPTI_MEMBER(name, params) int(*name) params;
extern struct gt_cupti {
	CUPTI_FUNCTIONS(CUPTI_MEMBER)
} gt_cupti;

/* library.c */
bool gt_cupti_load(void); /* fills in gt_cupti, or tells the recorder why not */
void *gt_cuda_driver(const char *name);
int gt_cuda_driver_version(void);

/* client.c */
extern THREAD_LOCAL bool gt_cuda_inside; /* the agent itself is calling CUDA or CUPTI */
void gt_cuda_status(uint32_t what, uint64_t value, const char *text);
void gt_cuda_refused(int error);
void gt_cuda_synchronized(void);

/* calls.c */
int gt_cuda_calls_start(void);
void gt_cuda_calls_stop(void);
void gt_cuda_symbol(const char *symbol); /* makes sure that the recorder knows this address */

/* activity.c */
int gt_cuda_activity_start(void);
void gt_cuda_activity_flush(bool last);
void gt_cuda_activity_stop(void);

/* functions.c, generated. */
enum {
	CUDA_DESCRIBED = 1,
	CUDA_IGNORE = 2,
	CUDA_ALWAYS = 4,
	CUDA_POLL = 8,
	CUDA_LAUNCH = 16,
	CUDA_SYNC = 32,
	CUDA_RESUME = 64,
	CUDA_PAUSE = 128,
};
struct gt_cuda_function {
	uint8_t traits;
	uint8_t passed, fixed; /* the size of its parameters, in whole words, and with what they point to */
	struct {
		uint8_t offset, target, bytes, input;
	} follow[2];
};
extern const uint8_t gt_cuda_index[GT_CUDA_FUNCTIONS]; /* into the next; 0 has no traits */
extern const struct gt_cuda_function gt_cuda_functions[];

#pragma GCC visibility pop
