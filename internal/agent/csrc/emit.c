/* Records other than calls, and the link from a call to its GPU work. */
#include "agent.h"

enum { CAUSES_PER_CLAIM = 256 };

void gt_emit(const void *record, size_t size, const char *text, size_t length)
{
	if (!gt_ready())
		return;
	uint8_t cut = length > GT_MAX_TEXT ? GT_FLAG_CUT : 0;
	if (cut)
		length = GT_MAX_TEXT;
	size_t slots = gt_slots(size + length);
	struct gt_header *header = gt_reserve(slots, true);
	if (!header)
		return;
	memcpy(header, record, size);
	if (text) { /* Length is the last field of every record that has one */
		memcpy((char *)header + size - sizeof(uint64_t), &(uint64_t){length}, sizeof(uint64_t));
		memcpy((char *)header + size, text, length);
	}
	header->flags |= cut | gt_flags();
	header->slots = slots;
	header->time = gt_now();
	gt_commit(header, slots);
}

void gt_notice(uint32_t what, uint64_t value)
{
	struct gt_notice notice = {{.kind = GT_KIND_NOTICE, .id = what}, value};

	gt_emit(&notice, sizeof notice, NULL, 0);
}

union gt_frame *gt_enter_slow(void)
{
	if (!gt_ready())
		return NULL;
	if (gt_thread.frame != gt_thread.frames_end)
		return gt_thread.frame;
	gt_notice(GT_NOTICE_TOO_DEEP, 0);
	return NULL;
}

static uint32_t api_of(const union gt_frame *frame)
{
	return frame->call.header.id >> GT_API_SHIFT;
}

/* Tells the recorder of an open call, so that it need not wait for the call to return. */
INLINE bool announce(const union gt_frame *frame)
{
	enum { USUAL = 2, MOST = GT_FRAME_BYTES / GT_SLOT_BYTES }; /* fixed sizes, which need no call to copy */
	size_t slots = likely(frame->call.header.slots <= USUAL) ? USUAL : MOST;
	struct gt_call *call = gt_reserve(slots, false);

	if (!call)
		return false;
	if (slots == USUAL)
		memcpy(call, frame, USUAL * GT_SLOT_BYTES);
	else
		memcpy(call, frame, MOST * GT_SLOT_BYTES);
	call->header.slots = slots;
	call->header.time = frame->call.start;
	gt_commit(call, slots);
	return true;
}

uint64_t gt_cause(uint64_t n)
{
	if (!gt_has_ring())
		return 0;
	union gt_frame *outermost = (union gt_frame *)gt_thread.ring->frames, *frame = outermost;
	if (gt_thread.frame == outermost)
		return 0;
	/* HIP calls its own exports, and RCCL calls HIP: the outermost HIP call is the cause. */
	while (frame < gt_thread.frame && api_of(frame) != GT_API_HIP)
		frame++;
	if (frame == gt_thread.frame)
		frame = outermost;

	if (!frame->call.cause) {
		if (gt_thread.next_cause % CAUSES_PER_CLAIM == 0)
			gt_thread.next_cause = CAUSES_PER_CLAIM +
				__atomic_fetch_add(&gt_process.causes, CAUSES_PER_CLAIM, __ATOMIC_RELAXED);
		if (frame != outermost && api_of(outermost) == GT_API_RCCL)
			announce(outermost);
		frame->call.cause = gt_thread.next_cause++ << GT_CAUSE_SHIFT;
		if (!announce(frame))
			return frame->call.cause = 0;
	}
	uint64_t first = frame->call.cause;
	frame->call.cause += n;
	return first;
}
