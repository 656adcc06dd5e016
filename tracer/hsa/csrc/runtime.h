/* The little of ROCr's interface that the agent uses, and what its HSA files share. */
#pragma once

#include <pthread.h>

#include "agent.h"
#include "functions.h"

#pragma GCC visibility push(hidden)

#define NUMBER(name, ...) ID_##name,
enum { HSA_FUNCTIONS(NUMBER) HSA_FUNCTION_COUNT };

/* The runtime's own functions, NULL where it lacks one. Calls through these are never recorded. */
extern void *gt_runtime[HSA_FUNCTION_COUNT];
#define CALL(type, name, first, ...)                                                               \
	((type(*)(uint64_t, ...))gt_runtime[ID_##name])((uint64_t)(first), ##__VA_ARGS__)
#define HSA(name, ...) CALL(uint32_t, name, __VA_ARGS__) /* for those that return a status */

enum { HSA_SUCCESS = 0, HSA_OUT_OF_RESOURCES = 0x1008 };

/* Puts a function of ours between the table and the runtime. */
void gt_hook(uint32_t id, void *hook);
#define HOOK(name, hook) gt_hook(ID_##name, (void *)hook)

struct hsa_queue {
	uint32_t type, features;
	void *base_address;
	uint64_t doorbell_signal;
	uint32_t size, reserved;
	uint64_t id;
};

/* A signal's handle is the address of its amd_signal_t, which a cell mirrors. */
INLINE struct gt_cell *signal_memory(uint64_t signal)
{
	return (struct gt_cell *)signal;
}

/* tool.c */
void gt_hsa_starting(void);

/* devices.c */
enum { MAX_DEVICES = 128 };
struct gt_gpu {
	uint64_t agent;
	uint32_t driver_id; /* 0 if the driver cannot be asked for the GPU's clock */
	bool active;        /* it has had a queue */
};
extern struct gt_gpu gt_gpus[MAX_DEVICES];
extern uint32_t gt_gpu_count;
extern uint64_t gt_host_pool; /* fine-grained system memory */
void gt_describe_devices(void);
uint32_t gt_gpu_of(uint64_t agent); /* GT_NO_DEVICE for another kind of agent */

/* clock.c */
uint32_t gt_driver_id(uint64_t agent, uint32_t domain, uint32_t bdf);
bool gt_anchor(uint32_t gpu);

/* cells.c */
/* Hands out the cells of one chunk in turn. One thread at a time may use it. */
struct gt_cells {
	uint32_t next, end;
	uint32_t epoch;
	uint64_t gpu_base; /* where the GPU sees the chunk; 0 if it does not */
};
extern uint32_t gt_cells_epoch;
void gt_cells_refill(struct gt_cells *cells);
void gt_cells_start(void);
void gt_cells_stop(void);
struct gt_cell *gt_cell(uint32_t number);

/* Call this before reserving the record that names a cell: it may write a record of its own. */
INLINE void gt_prepare_cell(struct gt_cells *cells)
{
	if (unlikely(cells->next == cells->end || cells->epoch != gt_cells_epoch))
		gt_cells_refill(cells);
}

/* Returns the number of an unused cell, or GT_NO_CELL. */
INLINE uint32_t gt_take_cell(struct gt_cells *cells)
{
	return cells->next == cells->end ? GT_NO_CELL : cells->next++;
}

/* loans.c: operations that complete a signal of the runtime, whose times must be fetched. */
struct gt_operation {
	uint32_t cell;      /* or GT_NO_CELL */
	uint32_t gpu;       /* GT_NO_DEVICE for a copy */
	uint64_t *progress; /* raised to position once it has completed; may be NULL */
	uint64_t position;
};
enum gt_borrowing { BORROWED, NOT_ONE, IN_USE };
enum gt_borrowing gt_borrow(uint64_t signal, struct gt_operation op);
/* Returns a signal of the agent's, or 0. Its completion is passed on to forward, unless that is 0. */
uint64_t gt_lend(struct gt_operation op, uint64_t forward);
void gt_forward(uint64_t lent);                 /* arms that, once the operation is submitted */
void gt_cancel(uint64_t signal);                /* the operation was not submitted after all */
void gt_cancel_queue(const uint64_t *progress); /* nor will these ever complete */
bool gt_collect_all(void);                      /* returns whether any are still out */
void gt_loans_start(void);
void gt_loans_forget(void); /* without touching the runtime */
void gt_loans_stop(void);

/* poller.c */
void gt_poller_start(void);
void gt_poller_stop(void);
void gt_poller_forget(void);

/* queues.c, packets.c */
struct gt_hardware_queue {
	uint64_t handle; /* 0 while the entry is unused */
	struct gt_hardware_queue *next;
	uint64_t *causes; /* by slot, from the thread that reserved it */
	uint64_t id;      /* the runtime's */
	uint32_t mask, number, gpu;
	bool cooperative;

	/* The rest belongs to the packet handler, which the runtime serialises. */
	_Alignas(64) struct gt_cells cells;
	uint64_t submitted; /* packets given to the hardware queue */
	uint64_t paced;     /* the latest of them whose completion will raise consumed */
	uint64_t consumed;
	uint64_t pace, window;
	struct {
		uint64_t cause, time;
		const struct gt_ring *ring;
	} latest; /* of the last packet recorded */
	uint32_t ticket;      /* of the counters of the packet at hand, or 0 */
	struct gt_line *line; /* NULL unless counters are on */
};
typedef void gt_packet_writer(const void *packets, uint64_t count);
void gt_on_packets(const void *packets, uint64_t count, uint64_t index, void *queue, gt_packet_writer *write);
void gt_queues_start(void);
uint32_t gt_create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
			 uint32_t scratch, uint32_t lds, struct hsa_queue **queue);
void gt_newer_queues_start(void); /* newqueues.c */
uint32_t gt_queue_with_id(uint64_t id); /* its number, or 0 if it is not one of ours */

/* tracer/counters */
void gt_counters_start(void);
void gt_counters_stop(void);
void *gt_packet_handler(struct gt_hardware_queue *q); /* gt_on_packets, unless counters are on */
void gt_counters_kernel(uint64_t object, char *symbol, size_t length); /* ends symbol with a NUL */
void gt_counters_settle(const struct gt_line *only);                   /* NULL for every queue */
void gt_counters_release(struct gt_line *line);

void gt_copies_start(void);
void gt_code_start(void);
void gt_memory_start(void);
uint32_t gt_on_scratch(const void *event);

#pragma GCC visibility pop
