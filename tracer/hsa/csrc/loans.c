/*
 * Operations that complete a signal of the runtime instead of a cell.
 *
 * The program's own signal must stay in its packet: hipEventElapsedTime reads the times from
 * it. So the agent borrows it, and copies the times to a cell before the owner can reuse it.
 * Where it cannot, the agent lends a signal of its own.
 */
#include "runtime.h"

#include <errno.h>
#include <stdlib.h>

enum { BUCKETS = 1024, SIGNAL_GPU_ONLY = 1, CONDITION_LT = 2, SYSTEM_TIMESTAMP_FREQUENCY = 3 };
/* After a synchronisation, finished work is at the front of the list. */
enum { QUICK_LOOK = 16 };

struct loan {
	struct loan *older, *newer, *in_bucket;
	uint64_t signal, forward;
	uint64_t end_before; /* what the signal held before this operation */
	struct gt_operation op;
	bool lent;      /* the signal is the agent's */
	bool contested; /* the program counts other operations on it too */
};

static struct {
	pthread_mutex_t lock;
	struct loan list; /* circular */
	struct loan *buckets[BUCKETS];
	struct loan *spare[2]; /* by lent; those keep their signal */
	uint64_t frequency;
} all;
static uint32_t outstanding;

static struct loan **bucket(uint64_t signal)
{
	return &all.buckets[signal / 64 * 0x9e3779b97f4a7c15 >> 54];
}

static struct loan **find(uint64_t signal)
{
	struct loan **link = bucket(signal);

	while (*link && (*link)->signal != signal)
		link = &(*link)->in_bucket;
	return link;
}

static struct loan *take_spare(bool lent)
{
	struct loan *loan = all.spare[lent];
	int saved = errno;

	if (loan)
		all.spare[lent] = loan->in_bucket;
	else
		loan = calloc(1, sizeof *loan);
	errno = saved;
	return loan;
}

static void add(struct loan *loan, struct loan fields)
{
	*loan = fields;
	if (loan->op.cell != GT_NO_CELL)
		store_relaxed(&gt_cell(loan->op.cell)->outcome, GT_CELL_ON_LOAN);
	loan->older = all.list.older;
	loan->newer = &all.list;
	loan->older->newer = all.list.older = loan;
	loan->in_bucket = *bucket(loan->signal);
	store_relaxed(bucket(loan->signal), loan);
	store_relaxed(&outstanding, outstanding + 1);
}

static void read_times(const struct loan *loan, struct gt_cell *cell)
{
	const struct gt_cell *signal = signal_memory(loan->signal);
	bool is_copy = loan->op.gpu == GT_NO_DEVICE;
	uint64_t times[2];

	if (!is_copy && gt_gpus[loan->op.gpu].driver_id) {
		cell->start = signal->start;
		cell->end = signal->end;
		return;
	}
	int saved = errno;
	if ((is_copy ? HSA(hsa_amd_profiling_get_async_copy_time, loan->signal, times)
		     : HSA(hsa_amd_profiling_get_dispatch_time, gt_gpus[loan->op.gpu].agent, loan->signal,
			   times)) == HSA_SUCCESS) {
		for (size_t i = 0; i < 2; i++)
			times[i] = times[i] / all.frequency * 1000000000 +
				   times[i] % all.frequency * 1000000000 / all.frequency;
		cell->start = times[0];
		cell->end = times[1];
		store_relaxed(&cell->outcome, GT_CELL_HOST_CLOCK);
	}
	errno = saved;
}

enum outcome { COMPLETED, TIMES_LOST, ABANDONED };

static void end(struct loan *loan, enum outcome outcome)
{
	if (loan->op.cell != GT_NO_CELL && outcome != ABANDONED) {
		struct gt_cell *cell = gt_cell(loan->op.cell);
		if (outcome == COMPLETED)
			read_times(loan, cell);
		store_release(&cell->value, 0); /* pairs with the load in Reader.Cell */
	}
	if (loan->op.progress && *loan->op.progress < loan->op.position)
		store_relaxed(loan->op.progress, loan->op.position);

	loan->older->newer = loan->newer;
	loan->newer->older = loan->older;
	store_relaxed(find(loan->signal), loan->in_bucket);
	store_relaxed(&outstanding, outstanding - 1);
	if (loan->forward) { /* its signal raises interrupts, so it is not kept */
		HSA(hsa_signal_destroy, loan->signal);
		loan->lent = false;
	}
	loan->in_bucket = all.spare[loan->lent];
	all.spare[loan->lent] = loan;
}

static bool completed(const struct loan *loan)
{
	struct gt_cell *signal = signal_memory(loan->signal);

	if (loan->contested && loan->op.gpu != GT_NO_DEVICE)
		return load_acquire(&signal->end) != loan->end_before;
	return load_acquire(&signal->value) <= 0;
}

static bool collect(size_t patience)
{
	if (!load_relaxed(&outstanding))
		return false;
	pthread_mutex_lock(&all.lock);
	for (struct loan *loan = all.list.newer, *next; loan != &all.list && patience; loan = next) {
		next = loan->newer;
		if (!loan->forward && completed(loan))
			end(loan, COMPLETED);
		else
			patience--;
	}
	pthread_mutex_unlock(&all.lock);
	return load_relaxed(&outstanding);
}

void gt_collect(void)
{
	collect(QUICK_LOOK);
}

bool gt_collect_all(void)
{
	return collect(SIZE_MAX);
}

enum gt_borrowing gt_borrow(uint64_t signal, struct gt_operation op)
{
	struct gt_cell *memory = signal_memory(signal);
	enum gt_borrowing result = NOT_ONE;

	pthread_mutex_lock(&all.lock);
	struct loan *loan = *find(signal);
	if (loan && !completed(loan)) {
		loan->contested = true;
		result = IN_USE;
	} else {
		if (loan)
			end(loan, COMPLETED);
		if (load_acquire(&memory->value) == 1 && (loan = take_spare(false))) {
			add(loan, (struct loan){.signal = signal, .op = op, .end_before = memory->end});
			result = BORROWED;
		}
	}
	pthread_mutex_unlock(&all.lock);
	return result;
}

uint64_t gt_lend(struct gt_operation op, uint64_t forward)
{
	int saved = errno;

	pthread_mutex_lock(&all.lock);
	struct loan *loan = take_spare(!forward);
	uint64_t signal = loan && !forward ? loan->signal : 0;
	if (signal) {
		store_relaxed(&signal_memory(signal)->value, 1);
	} else if (loan && HSA(hsa_amd_signal_create, 1, 0, NULL, (uint64_t)(forward ? 0 : SIGNAL_GPU_ONLY),
			       &signal) != HSA_SUCCESS) {
		free(loan);
		signal = 0;
	}
	if (signal)
		add(loan, (struct loan){.signal = signal, .forward = forward, .op = op, .lent = true});
	pthread_mutex_unlock(&all.lock);
	errno = saved;
	return signal;
}

static bool on_lent_signal(int64_t value, void *signal)
{
	(void)value;
	pthread_mutex_lock(&all.lock);
	struct loan *loan = *find((uint64_t)signal);
	uint64_t forward = loan ? loan->forward : 0;
	if (loan)
		end(loan, COMPLETED);
	pthread_mutex_unlock(&all.lock);
	if (forward)
		CALL(void, hsa_signal_subtract_screlease, forward, (int64_t)1);
	return false;
}

void gt_forward(uint64_t lent)
{
	HSA(hsa_amd_signal_async_handler, lent, CONDITION_LT, (int64_t)1, on_lent_signal, lent);
}

void gt_cancel(uint64_t signal)
{
	pthread_mutex_lock(&all.lock);
	struct loan *loan = *find(signal);
	if (loan)
		end(loan, ABANDONED);
	pthread_mutex_unlock(&all.lock);
}

void gt_cancel_queue(const uint64_t *progress)
{
	pthread_mutex_lock(&all.lock);
	for (struct loan *loan = all.list.newer, *next; loan != &all.list; loan = next) {
		next = loan->newer;
		if (loan->op.progress != progress)
			continue;
		loan->op.progress = NULL;
		if (!loan->forward)
			end(loan, completed(loan) ? COMPLETED : ABANDONED);
	}
	pthread_mutex_unlock(&all.lock);
}

/* The owner is about to change a signal's value, or to destroy it. */
static void before_change(uint64_t signal, bool destroys)
{
	if (!load_relaxed(bucket(signal)))
		return;
	pthread_mutex_lock(&all.lock);
	struct loan *loan = *find(signal);
	if (loan && completed(loan))
		end(loan, COMPLETED);
	else if (loan && destroys)
		end(loan, TIMES_LOST);
	else if (loan)
		loan->contested = true;
	pthread_mutex_unlock(&all.lock);
}

static uint32_t on_destroy(uint64_t signal)
{
	before_change(signal, true);
	return HSA(hsa_signal_destroy, signal);
}

#define ORDERS(X, op) X(op##_relaxed) X(op##_scacquire) X(op##_screlease) X(op##_scacq_screl)
#define CHANGES(X)                                                                                 \
	X(store_relaxed) X(store_screlease) X(silent_store_relaxed) X(silent_store_screlease)      \
	ORDERS(X, exchange) ORDERS(X, cas) ORDERS(X, add) ORDERS(X, subtract)                      \
	ORDERS(X, and) ORDERS(X, or) ORDERS(X, xor)
#define DEFINE_HOOK(op)                                                                            \
	static int64_t on_##op(uint64_t signal, int64_t a, int64_t b)                              \
	{                                                                                          \
		before_change(signal, false);                                                      \
		return CALL(int64_t, hsa_signal_##op, signal, a, b);                               \
	}
#define INSTALL_HOOK(op) HOOK(hsa_signal_##op, on_##op);
CHANGES(DEFINE_HOOK)

/* A program without HIP synchronises here, and may die right after. */
#define WAITS(X) X(wait_relaxed) X(wait_scacquire)
#define DEFINE_WAIT(op)                                                                            \
	static int64_t on_##op(uint64_t signal, uint32_t test, int64_t value, uint64_t timeout, uint32_t how) \
	{                                                                                          \
		value = CALL(int64_t, hsa_signal_##op, signal, test, value, timeout, how);         \
		if (value <= 0 && load_relaxed(bucket(signal)))                                    \
			gt_collect();                                                              \
		return value;                                                                      \
	}
WAITS(DEFINE_WAIT)

void gt_loans_forget(void)
{
	memset(&all, 0, sizeof all);
	pthread_mutex_init(&all.lock, NULL);
	all.list.older = all.list.newer = &all.list;
	outstanding = 0;
}

void gt_loans_start(void)
{
	gt_loans_forget();
	if (HSA(hsa_system_get_info, SYSTEM_TIMESTAMP_FREQUENCY, &all.frequency) || !all.frequency)
		all.frequency = 1000000000;
	HOOK(hsa_signal_destroy, on_destroy);
	CHANGES(INSTALL_HOOK)
	WAITS(INSTALL_HOOK)
}

void gt_loans_stop(void)
{
	pthread_mutex_lock(&all.lock);
	while (all.list.newer != &all.list)
		end(all.list.newer, ABANDONED);
	for (size_t lent = 0; lent < 2; lent++)
		while (all.spare[lent]) {
			struct loan *loan = take_spare(lent);
			if (lent)
				HSA(hsa_signal_destroy, loan->signal);
			free(loan);
		}
	pthread_mutex_unlock(&all.lock);
}
