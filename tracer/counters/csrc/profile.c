/* The agent's use of aqlprofile, which it reaches through ROCr's extension table. */
#include "counters.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { EXTENSION_AQLPROFILE = 0x202, INFO_PMC_DATA = 2, INFO_BLOCK_ID = 5, POOL_EXECUTABLE = 4 };
enum { MAX_EVENTS = 2048 }; /* so that a group's tallies fit in one record */

/* hsa_ven_amd_aqlprofile_info_data_t and hsa_ven_amd_aqlprofile_id_query_t. */
struct sample {
	uint64_t id;
	struct aql_event event;
	uint64_t count;
};
struct block {
	const char *name;
	uint32_t id, instances;
};

static struct {
	void *version_major, *version_minor;
	uint32_t (*error_string)(const char **text);
	void *validate_event;
	uint32_t (*start)(struct aql_profile *, struct aql_packet *);
	uint32_t (*stop)(struct aql_profile *, struct aql_packet *);
	uint32_t (*read)(struct aql_profile *, struct aql_packet *);
	void *legacy_get_pm4;
	uint32_t (*get_info)(struct aql_profile *, uint32_t attribute, void *value);
	uint32_t (*iterate_data)(struct aql_profile *, uint32_t (*)(uint32_t, struct sample *, void *), void *);
} library;

void gt_refuse_counters(uint32_t gpu, const char *what, const char *detail)
{
	struct gt_counters refusal = {{.kind = GT_KIND_COUNTERS, .id = gpu}, .outcome = GT_COUNTERS_REFUSED};
	char text[512];

	snprintf(text, sizeof text, "%s%s", what, detail);
	gt_emit(&refusal, sizeof refusal, text, strlen(text));
}

/* Keeps other profilers off the GPU until this process ends, if the driver can. Returns an errno. */
static int lock_gpu(uint32_t driver_id)
{
	enum { GET_VERSION = 0x01, PROFILER = 0x28, PROFILER_BEFORE_23 = 0x86 };
	uint32_t version[2] = {0};
	struct {
		uint32_t op, gpu_id, lock, every_queue;
	} upstream = {0, driver_id, 1, 0};
	/* AMD's own driver has a union with pointers after the operation, and so padding. */
	struct {
		uint64_t op;
		uint32_t gpu_id, lock, every_queue;
	} amd = {0, driver_id, 1, 0};
	int fd = open("/dev/kfd", O_RDWR | O_CLOEXEC), failure = 0;

	if (fd < 0)
		return 0;
	ioctl(fd, _IOR('K', GET_VERSION, version), version);
	uint32_t number = version[0] > 1 || version[1] >= 23 ? PROFILER : PROFILER_BEFORE_23;
	/* With the wrong layout, the GPU's id is one that no GPU has. */
	if (ioctl(fd, _IOWR('K', number, upstream), &upstream) && (errno != EINVAL || ioctl(fd, _IOWR('K', number, amd), &amd)))
		failure = errno;
	close(fd);
	return failure == EBUSY || failure == EPERM ? failure : 0;
}

/* Newer releases need the flag for memory that holds commands, and older ones refuse it. */
static bool allocate(struct aql_buffer *buffer, uint64_t agent)
{
	size_t bytes = (buffer->bytes + PAGE_BYTES) & -(size_t)PAGE_BYTES;

	if (HSA(hsa_amd_memory_pool_allocate, gt_host_pool, bytes, POOL_EXECUTABLE, &buffer->at) &&
	    HSA(hsa_amd_memory_pool_allocate, gt_host_pool, bytes, 0, &buffer->at))
		return false;
	memset(buffer->at, 0, bytes);
	return !HSA(hsa_amd_agents_allow_access, 1, &agent, NULL, buffer->at);
}

static const char *library_error(void)
{
	const char *text = NULL;

	return !library.error_string(&text) && text && *text ? text : "it gives no reason";
}

/* Reads a group's "BLOCK EVENT" pairs, and has each instance of the block count. Returns what failed. */
static const char *prepare(struct gt_group *g, const char *text)
{
	struct aql_profile *p = &g->profile;
	char name[16];
	unsigned number;

	p->events = calloc(MAX_EVENTS, sizeof *p->events);
	g->tallies = calloc(MAX_EVENTS, sizeof *g->tallies);
	if (!p->events || !g->tallies)
		return "there is no memory";
	for (int used, event = 0; sscanf(text, " %15[A-Z0-9] %u%n", name, &number, &used) == 2; text += used, event++) {
		struct block block = {.name = name};
		if (library.get_info(p, INFO_BLOCK_ID, &block) || !block.instances || block.instances > MAX_EVENTS - p->event_count)
			return "the GPU lacks one of their blocks";
		for (uint32_t instance = 0; instance < block.instances; instance++) {
			g->tallies[p->event_count].event = event;
			p->events[p->event_count++] = (struct aql_event){block.id, instance, number};
		}
	}
	if (library.start(p, NULL)) /* which gives the buffers' sizes */
		return library_error();
	if (!allocate(&p->commands, p->agent) || !allocate(&p->output, p->agent))
		return "there is no memory that the GPU can reach";
	if (library.start(p, &g->start) || library.stop(p, &g->stop))
		return library_error();
	g->has_read = library.read && !library.read(p, &g->read);
	g->start.header = g->read.header = g->stop.header = AQL_BARRIER_BIT; /* of the vendor's type, 0 */
	return NULL;
}

uint32_t gt_prepare_groups(uint32_t gpu, const char *plan, struct gt_group **groups)
{
	uint32_t count = 0, driver_id = gt_gpus[gpu].driver_id;
	const char *failure = NULL;

	if (HSA(hsa_system_get_major_extension_table, EXTENSION_AQLPROFILE, 1, sizeof library, &library) ||
	    !library.error_string || !library.start || !library.stop || !library.get_info || !library.iterate_data) {
		gt_refuse_counters(gpu, "the HSA runtime cannot load libhsa-amd-aqlprofile64.so", "; use that of the program's ROCm release");
		return 0;
	}
	for (uint32_t number = 0; !failure && strchr(plan, ';'); plan = strchr(plan, ';') + 1, number++) {
		char *events;
		if (strtoul(plan, &events, 10) != driver_id)
			continue;
		struct gt_group *more = realloc(*groups, ++count * sizeof *more);
		if (!more) {
			failure = "there is no memory";
			break;
		}
		*groups = more;
		more[count - 1] = (struct gt_group){.number = number, .profile.agent = gt_gpus[gpu].agent};
		failure = prepare(&more[count - 1], events);
	}
	int locking = count && !failure ? lock_gpu(driver_id) : 0;
	if (failure)
		gt_refuse_counters(gpu, "aqlprofile cannot set them up: ", failure);
	else if (!count)
		gt_refuse_counters(gpu, "it lacks some of them", "; 'gotrace record --counters list' shows those that it has");
	else if (locking)
		gt_refuse_counters(gpu, "the driver will not lock them: ", locking == EBUSY ? "another process is counting there" : "that needs CAP_PERFMON");
	return failure || locking ? 0 : count;
}

struct reading {
	struct gt_group *group;
	uint32_t at; /* the event of the last sample; the next is usually the same or the one after */
};

static uint32_t tally(uint32_t type, struct sample *s, void *data)
{
	struct reading *r = data;
	const struct aql_profile *p = &r->group->profile;

	for (uint32_t tried = 0; type == INFO_PMC_DATA && tried < p->event_count; tried++, r->at = (r->at + 1) % p->event_count) {
		if (memcmp(&p->events[r->at], &s->event, sizeof s->event))
			continue;
		struct gt_tally *t = &r->group->tallies[r->at];
		if (!t->samples++ || s->count < t->least)
			t->least = s->count;
		if (s->count > t->most)
			t->most = s->count;
		t->sum += s->count;
		break;
	}
	return HSA_SUCCESS;
}

void gt_report_counters(struct gt_group *g, uint32_t ticket, bool overlapped)
{
	struct gt_counters report = {{.kind = GT_KIND_COUNTERS, .id = ticket}, .group = g->number};

	for (uint32_t i = 0; i < g->profile.event_count; i++)
		g->tallies[i] = (struct gt_tally){.event = g->tallies[i].event};
	if (overlapped)
		report.outcome = GT_COUNTERS_OVERLAPPED;
	else if (library.iterate_data(&g->profile, tally, &(struct reading){g, 0}))
		report.outcome = GT_COUNTERS_UNREAD;
	gt_emit(&report, sizeof report, (const char *)g->tallies, report.outcome ? 0 : g->profile.event_count * sizeof *g->tallies);
}
