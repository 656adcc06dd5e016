/* The agent's one thread. It collects borrowed signals that nobody waits for, and reads the clocks. */
#include "runtime.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	BUSY_NS = 2000000,
	IDLE_NS = 50000000,
	/* Clock readings come at doubling intervals, so a rate is never stretched far beyond its base. */
	FIRST_ANCHOR_NS = 2000000,
	LAST_ANCHOR_NS = 250000000,
};
enum { STOPPED, RUNNING, STOPPING };

static uint32_t state;
static pthread_t thread;

static void anchor_all(void)
{
	for (uint32_t gpu = 0; gpu < gt_gpu_count; gpu++)
		if (load_relaxed(&gt_gpus[gpu].active))
			gt_anchor(gpu);
}

static void *poll(void *unused)
{
	uint64_t nap = BUSY_NS, interval = FIRST_ANCHOR_NS, anchored = gt_boottime();

	prctl(PR_SET_NAME, "gotrace");
	while (load_acquire(&state) == RUNNING) {
		syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, RUNNING, &(struct timespec){0, nap});
		nap = gt_collect_all() ? BUSY_NS : nap * 2;
		if (nap > IDLE_NS)
			nap = IDLE_NS;
		uint64_t now = gt_boottime();
		if (now - anchored >= interval || load_acquire(&state) != RUNNING) {
			anchor_all();
			anchored = now;
			interval = interval * 2 < LAST_ANCHOR_NS ? interval * 2 : LAST_ANCHOR_NS;
		}
	}
	return unused;
}

void gt_poller_start(void)
{
	uint32_t stopped = STOPPED;
	sigset_t every, old;

	if (!__atomic_compare_exchange_n(&state, &stopped, RUNNING, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
		return;
	sigfillset(&every); /* the program's handlers must never run here */
	pthread_sigmask(SIG_SETMASK, &every, &old);
	if (pthread_create(&thread, NULL, poll, NULL))
		store_release(&state, STOPPED);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* The wait has a limit, since exit may be called by a signal handler that interrupted the agent. */
void gt_poller_stop(void)
{
	struct timespec limit;

	if (load_acquire(&state) != RUNNING)
		return;
	store_release(&state, STOPPING);
	syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1);
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec++;
	if (!pthread_timedjoin_np(thread, NULL, &limit))
		store_release(&state, STOPPED);
}

void gt_poller_forget(void)
{
	state = STOPPED;
}
