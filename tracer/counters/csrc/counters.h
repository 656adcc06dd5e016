/*
 * Hardware counters. None of this runs unless the recorder has put a plan in GOTRACE_COUNTERS.
 *
 * A GPU has one set of counters, so a kernel that is counted must have the GPU to itself.
 * turns.c arranges that, profile.c has aqlprofile make the packets that start and read the
 * counters, and selection.c says which kernels to count.
 */
#pragma once

#include "../../hsa/csrc/runtime.h"

#pragma GCC visibility push(hidden)

struct aql_packet {
	uint16_t header, format;
	uint32_t unused;
	uint64_t words[6], signal;
};
enum { AQL_BARRIER_BIT = 1 << 8, AQL_SYSTEM_FENCES = 2 << 9 | 2 << 11 };

/* hsa_ven_amd_aqlprofile_event_t and hsa_ven_amd_aqlprofile_profile_t. */
struct aql_event {
	uint32_t block, instance, number;
};
struct aql_profile {
	uint64_t agent;
	uint32_t type;
	struct aql_event *events;
	uint32_t event_count;
	void *parameters;
	uint32_t parameter_count;
	struct aql_buffer {
		void *at;
		uint32_t bytes;
	} output, commands;
};

/* What a GPU counts in one pass. Its launches share the buffers, since they never overlap. */
struct gt_group {
	uint32_t number; /* in the plan */
	struct aql_profile profile;
	struct gt_tally *tallies; /* one for each of the profile's events */
	struct aql_packet start, read, stop;
	bool has_read; /* or else stop reads */
};

/* profile.c */
/* Prepares a GPU's groups and returns their number, or tells the recorder why there are none. */
uint32_t gt_prepare_groups(uint32_t gpu, const char *plan, struct gt_group **groups);
void gt_refuse_counters(uint32_t gpu, const char *what, const char *detail);
void gt_report_counters(struct gt_group *group, uint32_t ticket, bool overlapped);

/* selection.c */
void gt_select_kernels(const char *pattern);
/* Returns whether the kernel is to be counted, and how often it has been. */
bool gt_count_launch(uint64_t object, uint32_t *earlier);

#pragma GCC visibility pop
