/*
 * Runs the calls that functions_test.go generates. A call that crashes or blocks on its made-up
 * arguments ends its process, and a new process goes on from there. A call is given up only if it
 * was its process's first, since an earlier one may have done the damage.
 */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "expect.h"

/* Each pointer argument gets a zeroed megabyte of its own, at an address that the test knows. */
#define BUFFERS 0x200000000000ull
enum { BUFFER_BYTES = 1 << 20, MOST_PARAMETERS = 24 };

static int run(void (*start)(void), void (*const calls[])(void), size_t count)
{
	size_t *next = mmap(NULL, sizeof *next, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	while (*next < count) {
		size_t first = *next;
		pid_t worker = fork();
		if (worker) {
			waitpid(worker, NULL, 0);
			*next += *next == first;
			continue;
		}
		for (start(); *next < count; ++*next) {
			EXPECT(mmap((void *)BUFFERS, MOST_PARAMETERS * BUFFER_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
			setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {2, 0}}, NULL);
			calls[*next]();
		}
		_exit(0);
	}
	return 0;
}
