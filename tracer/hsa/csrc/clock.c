/*
 * Pairs of GPU and host clock readings, from the driver, by which the recorder converts raw
 * ticks. ROCr's own conversion takes a lock for every timestamp.
 */
#include "runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* kfd_ioctl_get_clock_counters_args. */
struct counters {
	uint64_t gpu, cpu, system, system_frequency;
	uint32_t gpu_id, pad;
};
#define GET_CLOCK_COUNTERS _IOWR('K', 0x05, struct counters)

enum { AGENT_DRIVER_UID = 0xA112 };

static bool read_node(unsigned node, const char *file, char *text, size_t size)
{
	char path[96];

	snprintf(path, sizeof path, "/sys/devices/virtual/kfd/kfd/topology/nodes/%u/%s", node, file);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t n = read(fd, text, size - 1);
	close(fd);
	text[n < 0 ? 0 : n] = 0;
	return true;
}

static uint32_t property(const char *text, const char *key)
{
	const char *at = strstr(text, key);

	return at ? strtoul(at + strlen(key), NULL, 10) : 0;
}

uint32_t gt_driver_id(uint64_t agent, uint32_t domain, uint32_t bdf)
{
	uint32_t id = 0;
	char text[4096];

	if (HSA(hsa_agent_get_info, agent, AGENT_DRIVER_UID, &id) == HSA_SUCCESS)
		return id;
	/* Older releases do not say. Their node numbers skip hidden GPUs, so go by PCI address. */
	for (unsigned node = 0; read_node(node, "gpu_id", text, sizeof text); node++)
		if ((id = strtoul(text, NULL, 10)) && read_node(node, "properties", text, sizeof text) &&
		    property(text, "\nlocation_id ") == bdf && property(text, "\ndomain ") == domain)
			return id;
	return 0;
}

/* The device is opened each time, so that the program finds no descriptor of ours. */
bool gt_anchor(uint32_t gpu)
{
	struct counters c = {.gpu_id = gt_gpus[gpu].driver_id};
	int fd = c.gpu_id ? open("/dev/kfd", O_RDWR | O_CLOEXEC) : -1;

	if (fd < 0)
		return false;
	uint64_t before = gt_boottime();
	int failed = ioctl(fd, GET_CLOCK_COUNTERS, &c);
	uint64_t after = gt_boottime();
	close(fd);
	if (failed || !c.gpu)
		return false;
	/* The driver reads the same host clock, unless the process is in a time namespace. */
	uint64_t host = c.system >= before && c.system <= after ? c.system : before + (after - before) / 2;
	struct gt_anchor anchor = {{.kind = GT_KIND_ANCHOR, .id = gpu}, c.gpu, host};
	gt_emit(&anchor, sizeof anchor, NULL, 0);
	return true;
}
