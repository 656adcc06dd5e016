/*
 * A stand-in for AMD's aqlprofile, which no distribution packages. It writes the few PM4 commands
 * that the software GPU obeys, for the blocks and registers of a gfx90a.
 */
#include <hsa/hsa_ven_amd_aqlprofile.h>
#include <string.h>

#define API(name) hsa_ven_amd_aqlprofile_##name
#define BLOCK(name) [HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_##name]
typedef hsa_ven_amd_aqlprofile_profile_t profile;
typedef hsa_ext_amd_aql_pm4_packet_t packet;

enum { INDEX = 0xc200, CONTROL = 0xd808, START = 0, READ, STOP, PART_WORDS = 1 << 15 };

static const struct block {
	const char *name;
	uint32_t instances, engines, registers, low, low_step, select[8];
} blocks[HSA_VEN_AMD_AQLPROFILE_BLOCKS_NUMBER] = {
	BLOCK(GRBM) = {"GRBM", 1, 1, 2, 0xd040, 3, {0xd840, 0xd841}},
	BLOCK(SQ) = {"SQ", 1, 8, 8, 0xd1c0, 2, {0xd9c0, 0xd9c1, 0xd9c2, 0xd9c3, 0xd9c4, 0xd9c5, 0xd9c6, 0xd9c7}},
	BLOCK(TA) = {"TA", 16, 8, 2, 0xd2c0, 2, {0xdac0, 0xdac2}},
	BLOCK(TCC) = {"TCC", 32, 1, 4, 0xd380, 2, {0xdb80, 0xdb82, 0xdb84, 0xdb85}},
};

static uint32_t *set(uint32_t *w, uint32_t address, uint32_t value)
{
	return mempcpy(w, (uint32_t[]){0xc0017900, address - 0xc000, value}, 12);
}

static uint32_t *copy(uint32_t *w, uint32_t address, void *to)
{
	return mempcpy(w, (uint32_t[]){0xc0044000, 5 << 8, address, 0, (uint64_t)to, (uint64_t)to >> 32}, 24);
}

/* Events of one instance of a block take its registers in turn. */
static uint32_t register_of(const profile *p, uint32_t i)
{
	uint32_t taken = 0;

	for (uint32_t j = 0; j < i; j++)
		taken += p->events[j].block_name == p->events[i].block_name && p->events[j].block_index == p->events[i].block_index;
	return taken;
}

static hsa_status_t write_part(const profile *p, int part, packet *out)
{
	uint32_t *first = (uint32_t *)p->command_buffer.ptr + part * PART_WORDS, *w = first, *to = p->output_buffer.ptr;

	w = set(w, CONTROL, (uint32_t[]){[START] = 0, [READ] = 0x401, [STOP] = 2}[part]);
	for (uint32_t i = 0; part != STOP && i < p->event_count; i++) {
		const struct block *b = &blocks[p->events[i].block_name];
		uint32_t r = register_of(p, i), low = b->low + r * b->low_step;
		if (part == START)
			w = set(set(w, INDEX, p->events[i].block_index), b->select[r], p->events[i].counter_id);
		for (uint32_t engine = 0; part == READ && engine < b->engines; engine++, to += 2)
			w = copy(copy(set(w, INDEX, engine << 16 | p->events[i].block_index), low, to), low + 1, to + 1);
	}
	if (part == START)
		w = set(w, CONTROL, 1);
	out->pm4_command[0] = 1;
	memcpy(&out->pm4_command[1], (uint32_t[]){0xc0023f00, (uint64_t)first, (uint64_t)first >> 32, w - first}, 16);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t API(start)(profile *p, packet *out)
{
	if (out)
		return write_part(p, START, out);
	p->command_buffer.size = 3 * 4 * PART_WORDS;
	for (uint32_t i = 0; i < p->event_count; i++) {
		if (register_of(p, i) >= blocks[p->events[i].block_name].registers)
			return HSA_STATUS_ERROR;
		p->output_buffer.size += 8 * blocks[p->events[i].block_name].engines;
	}
	return HSA_STATUS_SUCCESS;
}

hsa_status_t API(read)(const profile *p, packet *out)
{
	return write_part(p, READ, out);
}

hsa_status_t API(stop)(const profile *p, packet *out)
{
	return write_part(p, STOP, out);
}

hsa_status_t API(get_info)(const profile *p, hsa_ven_amd_aqlprofile_info_type_t attribute, void *value)
{
	hsa_ven_amd_aqlprofile_id_query_t *query = value;

	for (uint32_t id = 0; p && attribute == HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_ID && id < sizeof blocks / sizeof *blocks; id++)
		if (blocks[id].name && !strcmp(blocks[id].name, query->name)) {
			query->id = id;
			query->instance_count = blocks[id].instances;
			return HSA_STATUS_SUCCESS;
		}
	return HSA_STATUS_ERROR;
}

hsa_status_t API(iterate_data)(const profile *p, hsa_ven_amd_aqlprofile_data_callback_t callback, void *data)
{
	const uint64_t *count = p->output_buffer.ptr;

	for (uint32_t i = 0; i < p->event_count; i++)
		for (uint32_t engine = 0; engine < blocks[p->events[i].block_name].engines; engine++)
			callback(HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA,
				 &(hsa_ven_amd_aqlprofile_info_data_t){engine, .pmc_data = {p->events[i], *count++}}, data);
	return HSA_STATUS_SUCCESS;
}

hsa_status_t API(error_string)(const char **text)
{
	*text = "too many events for a block";
	return HSA_STATUS_SUCCESS;
}

uint32_t API(version_major)(void)
{
	return HSA_AQLPROFILE_VERSION_MAJOR;
}

uint32_t API(version_minor)(void)
{
	return HSA_AQLPROFILE_VERSION_MINOR;
}
