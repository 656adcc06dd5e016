/*
 * Gives each counted kernel its GPU to itself. Every dispatch is wrapped so:
 *
 *	barrier   lowers "arrived" once all before it in its queue has ended
 *	barrier   waits for "gate" to be 0, and by lowering it shuts it again
 *	[start]   the kernel   [read, stop]
 *	barrier   lowers "left"
 *
 * A thread opens the gates: to one counted kernel, or to any number of others. A queue competes
 * only once it has arrived, so one that waits for another queue holds nobody up. Kernels that
 * wait for each other still could, so after a while the gate opens anyway and the counts are void.
 */
#include "counters.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum { VENDOR = 0, DISPATCH = 2, BARRIER_AND = 3, EXTENDED_DISPATCH = 3, KERNEL_OBJECT = 3, SIGNAL_GPU_ONLY = 1 };
enum { SHORTEST_NAP_NS = 10000, LONGEST_NAP_NS = 1000000, LAST_READING_NS = 1000000000 };

struct turn {
	struct turn *next;
	struct gt_group *group; /* NULL if the kernel is not counted */
	uint32_t ticket;
};

/* The turns of one queue. */
struct gt_line {
	struct gt_line *next;
	uint32_t gpu; /* GT_NO_DEVICE while no queue has it */
	uint64_t arrived, gate, left;
	struct turn *first, **end;
	int64_t served;
	enum { AWAY, WAITING, RUNNING } state; /* of the first turn */
	uint64_t since;
	bool overlapped;
};

static struct {
	bool prepared;
	uint32_t count;
	struct gt_group *groups;
} gpus[MAX_DEVICES];

static const char *plan;
static bool ended, has_thread; /* counting ends with the runtime, which aqlprofile does not outlive */
static uint32_t tickets;
static struct gt_line *lines;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queued = PTHREAD_COND_INITIALIZER;

static int64_t times_lowered(uint64_t signal)
{
	return -load_acquire(&signal_memory(signal)->value);
}

static void end_turn(struct gt_line *l)
{
	struct turn *t = l->first;

	if (!(l->first = t->next))
		l->end = &l->first;
	l->state = AWAY;
	l->served++;
	free(t);
}

static bool conflict(const struct gt_line *l, const struct gt_line *other)
{
	return other->state == RUNNING && other->gpu == l->gpu && (l->first->group || other->first->group);
}

static bool may_run(const struct gt_line *l, uint64_t now)
{
	bool alone = true;

	for (const struct gt_line *other = lines; other; other = other->next) {
		if (other->state == WAITING && other->gpu == l->gpu && other->since < l->since)
			return false;
		alone = alone && (!conflict(l, other) || now - other->since > GT_PATIENCE_NS);
	}
	return alone;
}

/* Ends the turns that are over and starts those that may. Needs the lock. Returns whether any did. */
static bool serve(void)
{
	uint64_t now = gt_boottime();
	bool changed = false;

	for (struct gt_line *l = lines; l; l = l->next) {
		if (l->state == RUNNING && times_lowered(l->left) > l->served) {
			if (l->first->group)
				gt_report_counters(l->first->group, l->first->ticket, l->overlapped);
			end_turn(l);
			changed = true;
		}
		if (l->state == AWAY && l->first && times_lowered(l->arrived) > l->served) {
			l->state = WAITING;
			l->since = now;
		}
	}
	for (struct gt_line *l = lines; l; l = l->next) {
		if (l->state != WAITING || !may_run(l, now))
			continue;
		l->overlapped = false;
		for (struct gt_line *other = lines; other; other = other->next)
			if (conflict(l, other))
				l->overlapped = other->overlapped = true;
		l->state = RUNNING;
		l->since = now;
		store_release(&signal_memory(l->gate)->value, 0);
		changed = true;
	}
	return changed;
}

static bool any_turns(void)
{
	const struct gt_line *l = lines;

	while (l && !l->first)
		l = l->next;
	return l;
}

/* It runs on through exit, when the runtime may still be waiting for queued work. */
static void *keep_gates(void *unused)
{
	prctl(PR_SET_NAME, "gotrace-counters");
	for (uint64_t nap = 0;; gt_sleep(nap)) {
		pthread_mutex_lock(&lock);
		while (!any_turns())
			pthread_cond_wait(&queued, &lock);
		nap = serve() ? SHORTEST_NAP_NS : nap < LONGEST_NAP_NS ? nap + SHORTEST_NAP_NS : nap;
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

/* What the handler tells the writer that it puts in the runtime's place. */
static __thread struct wrapping {
	struct gt_hardware_queue *queue;
	gt_packet_writer *write;
	struct turn *turn;
} wrapping __attribute__((tls_model("initial-exec")));

static bool is_dispatch(const struct aql_packet *p)
{
	return (uint8_t)p->header == DISPATCH || ((uint8_t)p->header == VENDOR && (uint8_t)p->format == EXTENDED_DISPATCH);
}

/* The handler calls this once for a dispatch, and ROCr 5.2 lets it write only once. */
static void write_wrapped(const void *packets, uint64_t count)
{
	enum { BARRIER = BARRIER_AND | AQL_BARRIER_BIT, MOST_ADDED = 6 };
	struct aql_packet batch[count + MOST_ADDED], *end = batch;
	struct gt_line *l = wrapping.queue->line;
	struct turn *t = wrapping.turn;

	for (const struct aql_packet *p = packets, *last = p + count; p < last; p++) {
		if (!is_dispatch(p)) {
			*end++ = *p;
			continue;
		}
		*end++ = (struct aql_packet){BARRIER, .signal = l->arrived};
		*end++ = (struct aql_packet){BARRIER, .words = {l->gate}, .signal = l->gate};
		if (t->group)
			*end++ = t->group->start;
		*end++ = *p;
		if (t->group && t->group->has_read)
			*end++ = t->group->read;
		if (t->group)
			*end++ = t->group->stop;
		*end++ = (struct aql_packet){BARRIER | AQL_SYSTEM_FENCES, .signal = l->left};
	}
	wrapping.queue->submitted += end - batch - count;
	wrapping.write(batch, end - batch);

	/* Only now may the gate open, so that the counters never run while packets are being written. */
	pthread_mutex_lock(&lock);
	*l->end = t;
	l->end = &t->next;
	pthread_cond_signal(&queued);
	pthread_mutex_unlock(&lock);
}

static void on_packets(const void *packets, uint64_t count, uint64_t index, void *queue, gt_packet_writer *write)
{
	struct gt_hardware_queue *q = queue;
	int saved = errno;

	for (uint64_t i = 0; i < count; i++) {
		struct aql_packet p = ((const struct aql_packet *)packets)[i];
		struct turn *t = is_dispatch(&p) && gt_window_open() ? calloc(1, sizeof *t) : NULL;
		uint32_t earlier;
		if (t && gt_count_launch(p.words[KERNEL_OBJECT], &earlier)) {
			t->group = &gpus[q->gpu].groups[earlier % gpus[q->gpu].count];
			while (!t->ticket)
				q->ticket = t->ticket = __atomic_add_fetch(&tickets, 1, __ATOMIC_RELAXED);
		}
		if (t)
			p.header |= AQL_BARRIER_BIT;
		wrapping = (struct wrapping){q, write, t};
		gt_on_packets(&p, 1, index + i, q, t ? write_wrapped : write);
		q->ticket = 0;
	}
	errno = saved;
}

static bool start_thread(void)
{
	pthread_t thread;
	sigset_t every, old;

	sigfillset(&every); /* the program's handlers must never run there */
	pthread_sigmask(SIG_SETMASK, &every, &old);
	has_thread = has_thread || !pthread_create(&thread, NULL, keep_gates, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return has_thread;
}

static bool create_signal(uint64_t *signal)
{
	return *signal || !HSA(hsa_amd_signal_create, 0, 0, NULL, (uint64_t)SIGNAL_GPU_ONLY, signal);
}

/* Needs the lock. */
static struct gt_line *new_line(uint32_t gpu)
{
	struct gt_line *l = lines;

	while (l && l->gpu != GT_NO_DEVICE)
		l = l->next;
	if (!l && (l = malloc(sizeof *l))) {
		*l = (struct gt_line){.next = lines, .gpu = GT_NO_DEVICE};
		lines = l;
	}
	if (!l || !create_signal(&l->arrived) || !create_signal(&l->gate) || !create_signal(&l->left) || !start_thread())
		return NULL;
	*l = (struct gt_line){l->next, gpu, l->arrived, l->gate, l->left, .end = &l->first};
	signal_memory(l->arrived)->value = signal_memory(l->left)->value = 0;
	signal_memory(l->gate)->value = -1;
	return l;
}

void *gt_packet_handler(struct gt_hardware_queue *q)
{
	q->line = NULL;
	if (plan && ended)
		gt_refuse_counters(q->gpu, "the program restarted the HSA runtime", ", after which nothing is counted");
	if (!plan || ended)
		return (void *)gt_on_packets;
	pthread_mutex_lock(&lock);
	if (!gpus[q->gpu].prepared)
		gpus[q->gpu].count = gt_prepare_groups(q->gpu, plan, &gpus[q->gpu].groups);
	gpus[q->gpu].prepared = true;
	if (gpus[q->gpu].count && !(q->line = new_line(q->gpu)))
		gt_refuse_counters(q->gpu, "a queue could not be serialised", ", so its kernels add to the counts of others");
	pthread_mutex_unlock(&lock);
	return (void *)(q->line ? on_packets : gt_on_packets);
}

static bool is_counting(const struct gt_line *only)
{
	for (const struct gt_line *l = lines; l; l = l->next)
		if ((!only || l == only) && l->state == RUNNING && l->first->group)
			return true;
	return false;
}

/* The program may see a kernel end before its counters are read. The lock is only tried, since
 * exit may be called by a signal handler that interrupted the agent. */
void gt_counters_settle(const struct gt_line *only)
{
	bool waiting = has_thread && !ended;

	for (uint64_t start = gt_boottime(); waiting && gt_boottime() - start < LAST_READING_NS; gt_sleep(SHORTEST_NAP_NS))
		if (!pthread_mutex_trylock(&lock)) {
			waiting = is_counting(only);
			pthread_mutex_unlock(&lock);
		}
}

static void empty(struct gt_line *l)
{
	while (l->first)
		end_turn(l);
	l->gpu = GT_NO_DEVICE;
}

void gt_counters_release(struct gt_line *l)
{
	pthread_mutex_lock(&lock);
	empty(l);
	pthread_mutex_unlock(&lock);
}

static void after_fork(void)
{
	ended = true;
}

void gt_counters_start(void)
{
	const char *text = getenv("GOTRACE_COUNTERS");

	if (plan || !text || !*text || !(plan = strdup(text)))
		return;
	gt_select_kernels(getenv("GOTRACE_COUNTER_KERNELS"));
	pthread_atfork(NULL, NULL, after_fork);
}

void gt_counters_stop(void)
{
	if (!plan || ended)
		return;
	ended = true;
	pthread_mutex_lock(&lock);
	for (struct gt_line *l = lines; l; l = l->next) {
		empty(l);
		const uint64_t signals[] = {l->arrived, l->gate, l->left};
		for (size_t i = 0; i < COUNT_OF(signals) && signals[i]; i++)
			HSA(hsa_signal_destroy, signals[i]); /* or ROCr may warn of a leak */
	}
	pthread_mutex_unlock(&lock);
}
