/* The client's life: attaching, flushing, exiting, and giving CUPTI up to the program. */
#include "client.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* About what a killed program loses. A flush takes the agent's thread 0.2 ms. */
enum { FLUSH_EVERY_NS = 100000000 };

THREAD_LOCAL bool gt_cuda_inside;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over changes of these, and flushes */
static pid_t owner;  /* the process that is attached, which a forked child is not */
static bool wanted;  /* by the program */
static bool exiting;

static bool attached(void)
{
	return load_acquire(&owner) == getpid();
}

void gt_cuda_status(uint32_t what, uint64_t value, const char *text)
{
	struct gt_cuda_status status = {{.kind = GT_KIND_CUDA_STATUS, .id = what}, value, 0};

	gt_emit(&status, sizeof status, text, text ? strlen(text) : 0);
}

void gt_cuda_refused(int error)
{
	const char *name = NULL;

	gt_cupti.GetResultString(error, &name);
	gt_cuda_status(error == IN_USE ? GT_CUDA_YIELDED : GT_CUDA_REFUSED, error, name);
}

static bool times_gpu(void)
{
	return gt_process.settings & GT_SETTING_GPU;
}

static void *flush_regularly(void *unused)
{
	prctl(PR_SET_NAME, "gotrace-cupti");
	for (bool more = true; more;) {
		gt_sleep(FLUSH_EVERY_NS);
		pthread_mutex_lock(&lock);
		if ((more = owner && !exiting))
			gt_cuda_activity_flush(false);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void flush_last(void)
{
	if (!attached())
		return;
	pthread_mutex_lock(&lock);
	if (owner) {
		store_relaxed(&exiting, true);
		gt_cuda_activity_flush(true);
		gt_cuda_status(GT_CUDA_EXITING, 0, NULL);
	}
	pthread_mutex_unlock(&lock);
}

/* Destructors that run after the agent's handler may still use the GPU. */
void gt_cuda_synchronized(void)
{
	if (unlikely(load_relaxed(&exiting)))
		flush_last();
}

static void attach(void)
{
	if (wanted) {
		gt_cuda_status(GT_CUDA_YIELDED, 0, NULL);
		return;
	}
	if (!gt_cupti_load())
		return;
	int driver = gt_cuda_driver_version(), error = gt_cuda_calls_start();
	if (!error && times_gpu() && (error = gt_cuda_activity_start()))
		gt_cuda_activity_stop();
	if (error) {
		gt_cuda_calls_stop();
		gt_cuda_refused(error);
		return;
	}
	store_release(&owner, getpid());
	gt_cuda_status(GT_CUDA_ATTACHED, driver, NULL);
	if (!times_gpu())
		return;
	atexit(flush_last);
	pthread_t thread;
	if (!pthread_create(&thread, NULL, flush_regularly, NULL))
		pthread_detach(thread);
}

EXPORT int InitializeInjection(void)
{
	static bool tried;
	int saved = errno;
	sigset_t all, before;

	if (!gt_connect() || !(gt_process.settings & GT_SETTING_CUDA) ||
	    __atomic_exchange_n(&tried, true, __ATOMIC_RELAXED))
		return 1;
	/* Neither the agent's thread nor CUPTI's may take the program's signals. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_mutex_lock(&lock);
	gt_cuda_inside = true;
	attach();
	gt_cuda_inside = false;
	pthread_mutex_unlock(&lock);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	dlerror();
	errno = saved;
	return 1;
}

/* CUPTI serves one client, and the program comes first. */
static void yield(void)
{
	if (gt_cuda_inside || (load_acquire(&owner) && !attached()))
		return;
	pthread_mutex_lock(&lock);
	wanted = true;
	if (owner) {
		store_release(&owner, 0);
		gt_cuda_calls_stop();
		if (times_gpu())
			gt_cuda_activity_stop();
		gt_cuda_status(GT_CUDA_YIELDED, 0, NULL);
	}
	pthread_mutex_unlock(&lock);
}

/* The functions with which a client begins, in the order of their names, which dlsym searches. */
#define OPENINGS(X)                                                                                \
	X(cuptiActivityRegisterCallbacks)                                                          \
	X(cuptiActivityRegisterTimestampCallback)                                                  \
	X(cuptiSubscribe)                                                                          \
	X(cuptiSubscribe_v2)

#define NUMBER(name) ID_##name,
enum { OPENINGS(NUMBER) OPENING_COUNT };
static void *next[OPENING_COUNT];

/* None has more than four parameters. wrapper.h says why they are exported under versions. */
#define OPENING(name)                                                                              \
	EXPORT int gt_##name(void *a, void *b, void *c, void *d)                                   \
	{                                                                                          \
		yield();                                                                           \
		return ((__typeof__(&gt_##name))gt_require(GT_API_CUDA, ID_##name))(a, b, c, d);   \
	}                                                                                          \
	__asm__(".symver gt_" #name ", " #name "@libcupti.so.12");                                 \
	__asm__(".symver gt_" #name ", " #name "@libcupti.so.13");
OPENINGS(OPENING)

#define FUNCTION(name) {#name, "", (void *)gt_##name},
#define SYMBOL(name) {#name, ID_##name},
static const struct gt_function functions[] = {OPENINGS(FUNCTION)};
static const struct gt_export exports[] = {OPENINGS(SYMBOL)};
const struct gt_api gt_cuda = {functions, next, exports, OPENING_COUNT};
