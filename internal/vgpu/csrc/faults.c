/* What real GPUs have been seen to get wrong about time, on request. The log keeps the truth. */
#include "vgpu.h"

enum {
	MOST_OVERLAP_NS = 600,  /* neighbours on an MI300X */
	SKEW_NS = 209000,       /* GPU against host on a gfx1151 */
	WILD_NS = 1600000000,   /* the longest seen on an MI355 */
};

const char *const fault_names[FAULT_COUNT] = {"", "overlap", "early", "reversed", "wild"};

struct stamps distort(struct queue *q, const struct truth *t)
{
	struct stamps s = {t->begin, t->end};
	uint64_t previous_end = q->last_end, n = ++q->dispatches;

	q->last_end = t->end;
	if (n % cfg.fault_every)
		return s;
	switch (cfg.fault) {
	case FAULT_OVERLAP:
		if (previous_end) /* every eighth is a tie */
			s.begin = previous_end - (n / cfg.fault_every % 8) * MOST_OVERLAP_NS / 7;
		break;
	case FAULT_EARLY:
		s = (struct stamps){t->begin - SKEW_NS, t->end - SKEW_NS};
		break;
	case FAULT_REVERSED:
		s = (struct stamps){t->end, t->begin};
		break;
	case FAULT_WILD:
		s.end += WILD_NS;
		break;
	default:
		break;
	}
	return s;
}
