/*
 * A second tool in the process, as a framework's own profiler is. It counts dispatches through a
 * handler of its own. With WITHHOLD=FIRST it turns 64 of them, from that one on, into barriers
 * before the agent sees them. If the program exports lengthen, it only calls that.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "expect.h"

enum { QUEUE_CREATE = 7, INTERCEPT_REGISTER = 38, DISPATCH = 2, BARRIER_AND = 3 };
struct table {
	uint32_t major, bytes, step, reserved;
	void *slots[];
};
typedef uint32_t create_fn(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, void **);

static create_fn *create;
static uint32_t (*intercept)(void *, void *, void *);
static long dispatches, first_withheld = -64;

static void on_packets(const uint64_t *packet, uint64_t count, uint64_t index, void *data, void (*write)(const void *, uint64_t))
{
	(void)index, (void)data;
	EXPECT(count == 1);
	long n = (uint8_t)packet[0] == DISPATCH ? __atomic_fetch_add(&dispatches, 1, __ATOMIC_RELAXED) : -65;
	uint64_t barrier[8] = {(packet[0] & 0xff00) | BARRIER_AND, [7] = packet[7]};
	write(n >= first_withheld && n < first_withheld + 64 ? barrier : packet, 1);
}

static uint32_t on_create(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data, uint32_t scratch, uint32_t lds, void **queue)
{
	OK(create(agent, size, type, callback, data, scratch, lds, queue));
	return intercept(*queue, (void *)on_packets, NULL);
}

static void report(void)
{
	printf("the other tool saw %ld dispatches\n", dispatches);
}

bool OnLoad(struct table *root)
{
	int (*lengthen)(void *) = dlsym(RTLD_DEFAULT, "lengthen");
	struct table *core = root->slots[0], *amd = root->slots[1];

	if (lengthen)
		return lengthen(root);
	if (getenv("WITHHOLD"))
		first_withheld = atol(getenv("WITHHOLD"));
	create = core->slots[QUEUE_CREATE];
	core->slots[QUEUE_CREATE] = (void *)on_create;
	intercept = amd->slots[INTERCEPT_REGISTER];
	atexit(report);
	return true;
}
