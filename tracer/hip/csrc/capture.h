/* What HIP's wrappers do besides recording. */
#pragma once

#include "agent.h"

/* While a stream is captured, calls are recorded even outside a window: they describe the graph. */
INLINE void gt_capture_began(uint64_t status)
{
	if (!(uint32_t)status && gt_process.segment)
		__atomic_fetch_add(gt_process.gate, GT_GATE_CAPTURE, __ATOMIC_RELAXED);
}

INLINE void gt_capture_ended(uint64_t status)
{
	enum { CAPTURE_INVALIDATED = 901, CAPTURE_UNJOINED = 904 }; /* these end it too */
	uint32_t code = status;

	if ((code && code != CAPTURE_INVALIDATED && code != CAPTURE_UNJOINED) || !gt_process.segment)
		return;
	for (uint32_t gate = load_relaxed(gt_process.gate); gate >= GT_GATE_CAPTURE;)
		if (__atomic_compare_exchange_n(gt_process.gate, &gate, gate - GT_GATE_CAPTURE, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			break;
}
