/*
 * Cells are completion signals that live in the shared segment, mapped for the GPU. A launch
 * only writes a cell's address into its packet; the GPU stamps the cell and the recorder reads
 * it. So nothing in the process polls for ordinary kernels, and their times outlive a crash.
 */
#include "runtime.h"

#include <errno.h>

enum { SIGNAL_KIND_USER = 1 };

static bool gpu_completes_cells;
uint32_t gt_cells_epoch; /* changes when the runtime restarts and mappings are void */
static uint64_t gpu_addresses[GT_MAX_CHUNKS];

struct gt_cell *gt_cell(uint32_t number)
{
	return (struct gt_cell *)((char *)gt_process.segment + GT_CHUNKS_OFFSET) + number;
}

static uint64_t map_for_gpu(uint32_t chunk)
{
	uint64_t *address = &gpu_addresses[chunk];
	int saved = errno;

	if (!*address && load_relaxed(&gpu_completes_cells) &&
	    HSA(hsa_amd_memory_lock_to_pool, gt_cell(chunk * GT_CELLS_PER_CHUNK), (size_t)GT_CHUNK_BYTES,
		NULL, 0, gt_host_pool, 0, address) != HSA_SUCCESS) {
		*address = 0;
		store_relaxed(&gpu_completes_cells, false);
		gt_notice(GT_NOTICE_RUNTIME_SIGNALS, 0);
	}
	errno = saved;
	return *address;
}

/* Cells do not wait for memory: their number is bounded by the queues and the rings. */
void gt_cells_refill(struct gt_cells *cells)
{
	if (cells->next == cells->end) {
		uint32_t chunk = gt_take_free(&gt_process.segment->free_cells);
		if (chunk == NO_CHUNK) {
			if ((chunk = gt_take_fresh(UINT32_MAX)) == NO_CHUNK)
				return;
			struct gt_cell *cell = gt_cell(chunk * GT_CELLS_PER_CHUNK);
			for (size_t i = 0; i < GT_CELLS_PER_CHUNK; i++)
				cell[i] = (struct gt_cell){.kind = SIGNAL_KIND_USER, .value = 1};
		}
		cells->next = chunk * GT_CELLS_PER_CHUNK;
		cells->end = cells->next + GT_CELLS_PER_CHUNK;
	}
	cells->epoch = gt_cells_epoch;
	cells->gpu_base = map_for_gpu(cells->next / GT_CELLS_PER_CHUNK);
}

void gt_cells_start(void)
{
	bool usable = gt_host_pool && gt_runtime[ID_hsa_amd_memory_lock_to_pool];

	for (uint32_t i = 0; i < gt_gpu_count; i++)
		usable = usable && gt_gpus[i].driver_id;
	/* rocprofiler-sdk may hand the signals that it finds in packets to the runtime, which knows no cells. */
	if (gt_process.settings & GT_SETTING_RUNTIME_SIGNALS || gt_find_symbol("rocprofiler_force_configure", NULL))
		usable = false;
	else if (!usable && gt_gpu_count)
		gt_notice(GT_NOTICE_RUNTIME_SIGNALS, 0);
	gpu_completes_cells = usable;
	gt_cells_epoch++;
}

void gt_cells_stop(void)
{
	for (uint32_t chunk = 0; chunk < gt_process.chunks; chunk++)
		if (gpu_addresses[chunk]) {
			HSA(hsa_amd_memory_unlock, gt_cell(chunk * GT_CELLS_PER_CHUNK));
			gpu_addresses[chunk] = 0;
		}
}
