/* Threads that are starved, asleep and woken, all on one CPU. Each says what getrusage knows of it. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "expect.h"

enum { ROUNDS = 40, MILLISECOND = 1000000 };
static int channel[2];

static void report(const char *name)
{
	struct rusage before, after;
	uint64_t now;

	do {
		getrusage(RUSAGE_THREAD, &before);
		now = clock_ns(CLOCK_BOOTTIME);
		getrusage(RUSAGE_THREAD, &after);
	} while (before.ru_nvcsw != after.ru_nvcsw || before.ru_nivcsw != after.ru_nivcsw);
	printf("%s %d %lu %ld %ld\n", name, gettid(), now, after.ru_nvcsw, after.ru_nivcsw);
}

static void *work(void *name)
{
	pthread_setname_np(pthread_self(), name);
	if (!strcmp(name, "starved")) {
		OK(setpriority(PRIO_PROCESS, gettid(), 19));
		for (uint64_t end = clock_ns(CLOCK_BOOTTIME) + 300 * MILLISECOND; clock_ns(CLOCK_BOOTTIME) < end;)
			;
	}
	for (int i = 0; i < ROUNDS; i++) {
		if (!strcmp(name, "sleeper")) {
			usleep(8000);
			EXPECT(write(channel[1], "", 1) == 1);
		} else if (!strcmp(name, "reader")) {
			EXPECT(read(channel[0], &(char){0}, 1) == 1);
		}
	}
	report(name);
	return NULL;
}

/* Two threads hand a byte to and fro: the most switches that a CPU can make. */
static int back[2];
static void *echo(void *unused)
{
	while (read(channel[0], &(char){0}, 1) == 1)
		EXPECT(write(back[1], "", 1) == 1);
	return unused;
}

static void ping(long rounds)
{
	pthread_t thread;

	OK(pipe(back));
	OK(pthread_create(&thread, NULL, echo, NULL));
	uint64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (long i = 0; i < rounds; i++)
		EXPECT(write(channel[1], "", 1) == 1 && read(back[0], &(char){0}, 1) == 1);
	printf("%f\n", (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / (2.0 * rounds));
	report("ping");
}

int main(int argc, char **argv)
{
	cpu_set_t one;
	char *names[] = {"starved", "sleeper", "reader"};
	pthread_t threads[3];

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	OK(pipe(channel));
	if (argc > 1) {
		/* With a second argument, it keeps its parent from draining meanwhile. */
		OK(argc > 2 && kill(getppid(), SIGSTOP));
		ping(atol(argv[1]));
		return argc > 2 && kill(getppid(), SIGCONT);
	}
	pid_t parent = getpid(), neighbour = fork();
	if (!neighbour) {
		while (getppid() == parent)
			;
		_exit(0);
	}
	for (int i = 0; i < 3; i++)
		OK(pthread_create(&threads[i], NULL, work, names[i]));
	for (int i = 0; i < 3; i++)
		OK(pthread_join(threads[i], NULL));
	kill(neighbour, SIGKILL);
	wait(NULL);
}
