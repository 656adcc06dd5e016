/*
 * Performance counters, as gfx9 has them: PM4 commands select events, start the counters and copy
 * them to memory. No code runs here, so the counts are a known function of what was dispatched:
 *
 *	workgroups * (event + 1) * (instance + 1) + shader engine
 *
 * where workgroups is summed over every kernel that ran on the GPU while the counters did.
 */
#include "vgpu.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { INDIRECT_BUFFER = 0x3f, COPY_DATA = 0x40, SET_UCONFIG_REG = 0x79 };
enum { UCONFIG = 0xc000, GRBM_GFX_INDEX = 0xc200, CP_PERFMON_CNTL = 0xd808 };
enum { ALL_INSTANCES = 1 << 30, RESET = 0, START = 1, SAMPLE = 1 << 10, INSTANCES = 32, TO_MEMORY = 5 };

/* Each counter's low word, and the register that selects its event: GRBM, SQ, TA, TCP and TCC. */
static const struct {
	uint16_t low, select;
} counters[] = {
	{0xd040, 0xd840}, {0xd043, 0xd841}, {0xd1c0, 0xd9c0}, {0xd1c2, 0xd9c1}, {0xd1c4, 0xd9c2},
	{0xd1c6, 0xd9c3}, {0xd1c8, 0xd9c4}, {0xd1ca, 0xd9c5}, {0xd1cc, 0xd9c6}, {0xd1ce, 0xd9c7},
	{0xd2c0, 0xdac0}, {0xd2c2, 0xdac2}, {0xd340, 0xdb40}, {0xd342, 0xdb42}, {0xd344, 0xdb44},
	{0xd346, 0xdb45}, {0xd380, 0xdb80}, {0xd382, 0xdb82}, {0xd384, 0xdb84}, {0xd386, 0xdb85},
};

static struct monitor {
	_Atomic uint64_t running, counted; /* workgroups */
	_Atomic bool on;
	_Atomic uint64_t sampled;
	_Atomic uint32_t index, events[COUNT_OF(counters)][INSTANCES];
} monitors[MAX_GPUS];

void counters_kernel(int gpu, const struct truth *t, bool starting)
{
	struct monitor *m = &monitors[gpu];
	uint64_t workgroups = 1;

	for (int i = 0; i < 3; i++)
		workgroups *= t->workgroup[i] ? (t->grid[i] + t->workgroup[i] - 1ull) / t->workgroup[i] : 1;
	m->running += starting ? workgroups : -workgroups;
	if (starting && m->on)
		m->counted += workgroups;
}

static void set_register(struct monitor *m, uint32_t address, uint32_t value)
{
	if (address == GRBM_GFX_INDEX)
		m->index = value;
	if (address == CP_PERFMON_CNTL) {
		bool on = (value & 15) == START;
		if ((value & 15) == RESET)
			m->counted = m->sampled = 0;
		if (on && !m->on)
			m->counted += m->running;
		if (value & SAMPLE)
			m->sampled = m->counted;
		m->on = on;
	}
	for (size_t c = 0; c < COUNT_OF(counters); c++)
		for (uint32_t i = 0; address == counters[c].select && i < INSTANCES; i++)
			if (m->index & ALL_INSTANCES || (m->index & 0xff) == i)
				m->events[c][i] = value & 0x3ff;
}

static uint32_t get_register(const struct monitor *m, uint32_t address)
{
	uint32_t instance = m->index & ALL_INSTANCES ? 0 : m->index % INSTANCES, engine = m->index >> 16 & 0xff;

	for (size_t c = 0; c < COUNT_OF(counters); c++)
		if (address - counters[c].low < 2)
			return (m->sampled * (m->events[c][instance] + 1) * (instance + 1) + engine) >> 32 * (address - counters[c].low);
	return 0;
}

/* Commands that have nothing to do with counters are passed over. */
void counters_run(struct queue *q, const void *packet)
{
	uint32_t jump[4];

	memcpy(jump, (const char *)packet + 4, sizeof jump);
	if ((jump[0] >> 8 & 0xff) != INDIRECT_BUFFER)
		return;
	uint32_t words = jump[3] & 0xfffff;
	const uint32_t *w = queue_map(q, jump[1] | (uint64_t)jump[2] << 32, 4 * words);
	for (uint32_t length; words && (length = (w[0] >> 16 & 0x3fff) + 2) <= words; w += length, words -= length) {
		uint8_t op = w[0] >> 8;
		if (op == SET_UCONFIG_REG && length == 3)
			set_register(&monitors[q->gpu], UCONFIG + (w[1] & 0xffff), w[2]);
		if (op == COPY_DATA && length == 6 && (w[1] >> 8 & 15) == TO_MEMORY)
			*(uint32_t *)queue_map(q, w[4] | (uint64_t)w[5] << 32, 4) = get_register(&monitors[q->gpu], w[2]);
	}
}

/* The driver's lock for profilers. VGPU_PROFILER_BUSY plays another process that holds it. */
int counters_lock(const uint32_t *args)
{
	return gpu_index(args[1]) < 0 ? -EINVAL : getenv("VGPU_PROFILER_BUSY") ? -EBUSY : 0;
}
