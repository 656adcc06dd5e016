/* The handler of intercepted packets: records each, and gives it a signal by which it is timed. */
#include "runtime.h"

enum { VENDOR = 0, DISPATCH = 2, BARRIER_AND = 3, BARRIER_OR = 5 };
enum { BARRIER_VALUE = 2, EXTENDED_DISPATCH = 3 }; /* vendor formats */
enum { HEADER_BARRIER = 1 << 8, HEADER_RELEASE = 3 << 11 };
enum { FULL_QUEUE_NS = 20000 };

struct packet {
	uint16_t header;
	uint8_t format, body[53];
	uint64_t signal;
};

INLINE bool has_signal_field(const struct packet *p)
{
	uint8_t type = p->header;

	if (type == VENDOR)
		return p->format == BARRIER_VALUE || p->format == EXTENDED_DISPATCH;
	return type == DISPATCH || type == BARRIER_AND || type == BARRIER_OR;
}

/* What one packet becomes. ROCr 5 lets a handler write only once. */
struct batch {
	struct packet packets[3];
	size_t count;
};

static void append(struct gt_hardware_queue *q, struct batch *b, struct packet p)
{
	q->submitted++;
	b->packets[b->count++] = p;
}

static struct gt_operation operation(struct gt_hardware_queue *q, uint32_t cell)
{
	return (struct gt_operation){cell, q->gpu, &q->consumed, q->submitted + 1};
}

/* Lends a signal to a packet that has none, so that its completion shows how far the queue is. */
static bool lend_to(struct gt_hardware_queue *q, struct packet *p, uint32_t cell, uint64_t forward)
{
	uint64_t lent = gt_lend(operation(q, cell), forward);

	if (lent) {
		p->signal = lent;
		q->paced = q->submitted + 1;
	}
	return lent;
}

static void give_up_on(uint32_t cell)
{
	if (cell != GT_NO_CELL)
		store_release(&gt_cell(cell)->value, 0); /* with no times, which the recorder counts */
}

/* Appends a packet that completes a signal of the runtime: its own, or one that is lent to it. */
static void append_on_loan(struct gt_hardware_queue *q, struct batch *b, struct packet p, uint32_t cell)
{
	uint64_t own = p.signal;
	enum gt_borrowing borrowing = own ? gt_borrow(own, operation(q, cell)) : NOT_ONE;

	if (borrowing == BORROWED) {
		q->paced = q->submitted + 1;
		append(q, b, p);
	} else if (own && cell == GT_NO_CELL) {
		append(q, b, p);
	} else if (!lend_to(q, &p, cell, borrowing == IN_USE ? own : 0)) {
		give_up_on(cell);
		append(q, b, p);
	} else if (borrowing == IN_USE) {
		/* The host passes the completion on: a packet would overwrite the earlier one's times. */
		gt_forward(p.signal);
		append(q, b, p);
	} else {
		append(q, b, p);
		if (own) /* a counting signal, which a barrier completes instead */
			append(q, b, (struct packet){BARRIER_AND | HEADER_BARRIER | (p.header & HEADER_RELEASE), .signal = own});
	}
}

INLINE bool is_full(const struct gt_hardware_queue *q)
{
	return q->submitted - load_relaxed(&q->consumed) >= q->window;
}

INLINE bool pace_is_due(const struct gt_hardware_queue *q)
{
	return q->submitted - q->paced >= q->pace;
}

/* Waits, as the program would have on a full queue, until the hardware has consumed enough. */
static void keep_from_filling(struct gt_hardware_queue *q)
{
	while (is_full(q) && gt_collect_all() && is_full(q) && load_relaxed(&q->consumed) < q->paced)
		gt_sleep(FULL_QUEUE_NS);
}

/* Every case but a packet with no signal that the GPU can time in a cell. */
static void submit_slowly(struct gt_hardware_queue *q, struct packet p, uint32_t cell, gt_packet_writer *write)
{
	struct packet pace = {.header = BARRIER_AND};
	struct batch b;

	b.count = 0;
	if (q->submitted - q->paced >= 2 * q->pace && lend_to(q, &pace, GT_NO_CELL, 0))
		append(q, &b, pace); /* no recent packet could carry a signal */
	if (has_signal_field(&p) && (cell != GT_NO_CELL || pace_is_due(q)))
		append_on_loan(q, &b, p, cell);
	else
		append(q, &b, p);
	write(b.packets, b.count);
}

/*
 * A graph's nodes share the first one's reading of the clock, which would be half of what each
 * costs. That keeps their order, as long as one ring has them all.
 */
INLINE uint64_t time_of(struct gt_hardware_queue *q, uint64_t cause)
{
	if (cause != q->latest.cause + 1 || q->latest.ring != gt_thread.ring) {
		q->latest.time = gt_now();
		q->latest.ring = gt_thread.ring;
	}
	q->latest.cause = cause;
	return q->latest.time;
}

/* Returns the packet's cell, or GT_NO_CELL if it is not to be timed. */
INLINE uint32_t record(struct gt_hardware_queue *q, const struct packet *p, uint64_t cause)
{
	const size_t slots = sizeof(struct gt_packet) / GT_SLOT_BYTES;

	if (!(cause || gt_window_open()) || !gt_ready())
		return GT_NO_CELL;
	gt_prepare_cell(&q->cells);
	struct gt_packet *r = gt_reserve(slots, false);
	if (!r)
		return GT_NO_CELL;
	uint32_t cell = has_signal_field(p) ? gt_take_cell(&q->cells) : GT_NO_CELL;
	r->header = (struct gt_header){GT_KIND_PACKET, gt_flags(), slots, cell, time_of(q, cause)};
	r->cause = cause;
	r->queue = q->number;
	r->ticket = q->ticket;
	memcpy(r->aql, p, sizeof *p);
	gt_commit(r, slots);
	return cell;
}

void gt_on_packets(const void *packets, uint64_t count, uint64_t index, void *queue, gt_packet_writer *write)
{
	struct gt_hardware_queue *q = queue;

	for (uint64_t i = 0; i < count; i++) {
		struct packet p = ((const struct packet *)packets)[i];
		uint64_t *noted = &q->causes[(index + i) & q->mask], cause = load_relaxed(noted);
		if (cause)
			store_relaxed(noted, 0);

		uint32_t cell = record(q, &p, cause);
		if (unlikely(is_full(q)))
			keep_from_filling(q);
		if (unlikely(pace_is_due(q) || (cell != GT_NO_CELL && (p.signal || !q->cells.gpu_base)))) {
			submit_slowly(q, p, cell, write);
			continue;
		}
		if (cell != GT_NO_CELL)
			p.signal = q->cells.gpu_base + cell % GT_CELLS_PER_CHUNK * sizeof(struct gt_cell);
		q->submitted++;
		write(&p, 1);
	}
}
