/*
 * Reports the calls of probed functions. It knows no API: the cookie of each probe is the number of
 * a plan, which says how many words the arguments take and which of them to follow.
 *
 * The programs may sleep, so that they can read text which has not been paged in.
 */
#include "kernel.h"

enum limit { REGISTERS = 6, MOST_WORDS = REGISTERS + 16, MOST_CAPTURES = 8, MOST_BYTES = 4096 };

enum __attribute__((packed)) what { WHAT_BYTES, WHAT_TEXT, WHAT_FUNCTION_NAME };

struct capture {
	__u16 bytes; /* for WHAT_BYTES */
	enum what what;
	__u8 word; /* that points to it; MOST_WORDS for the result */
};

struct plan {
	__u32 words, count;
	struct capture captures[MOST_CAPTURES];
};

struct call {
	__u64 start, end, result;
	__u32 tid, plan;
	char name[NAME_BYTES];
	__u64 words[MOST_WORDS];
};

/* In the ring, each capture follows as a 32-bit length, or -1 if it failed, and that many bytes. */
struct message {
	struct call call;
	__u8 captures[3 * MOST_BYTES];
	__u32 taken;
};

/* A tail call has its caller's stack pointer, and recursion its caller's plan. */
struct place {
	__u64 sp;
	__u32 thread, plan;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the loader */
	__type(key, __u32);
	__type(value, struct plan);
} plans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, struct place);
	__type(value, struct call);
} open_calls SEC(".maps");

/* A program can lose its CPU half-way, so scratch space cannot belong to CPUs. */
enum { SCRATCH_SLOTS = 256 };
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SCRATCH_SLOTS);
	__type(key, __u32);
	__uint(value_size, sizeof(struct message));
} scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 32 << 20);
} calls SEC(".maps");

bool recording;
__u64 measured; /* calls of an empty plan, by which gotrace times the probes */
enum limit limits; /* so that the loader's side gets the constants */

SEC("uprobe.multi.s")
int on_call(struct pt_regs *regs)
{
	struct place place = {regs->sp, bpf_get_current_pid_tgid(), bpf_get_attach_cookie(regs)};
	struct plan *plan = bpf_map_lookup_elem(&plans, &place.plan);

	if (!recording || !plan)
		return 0;
	struct call call = {
		.tid = own_id(bpf_get_current_task_btf()),
		.plan = place.plan,
		.words = {regs->di, regs->si, regs->dx, regs->cx, regs->r8, regs->r9},
	};
	__u64 on_stack = plan->words - REGISTERS;
	if (on_stack > 0 && on_stack <= MOST_WORDS - REGISTERS)
		bpf_copy_from_user(call.words + REGISTERS, 8 * on_stack, (void *)place.sp + 8);
	bpf_get_current_comm(call.name, sizeof call.name);
	call.start = bpf_ktime_get_boot_ns();
	if (bpf_map_update_elem(&open_calls, &place, &call, BPF_ANY))
		__sync_fetch_and_add(&lost, 1);
	return 0;
}

/* Returns the length, which is MOST_BYTES + 1 if the text goes on, or -1. */
static __always_inline long read_text(void *to, __u64 from)
{
	long bytes = bpf_probe_read_user_str(to, MOST_BYTES + 2, (void *)from);

	/* That helper does not page memory in. */
	for (int page = 0; bytes < 0 && page < 2; page++) {
		bpf_copy_from_user(to, 1, (void *)from + page * 4096);
		bytes = bpf_probe_read_user_str(to, MOST_BYTES + 2, (void *)from);
	}
	return bytes > 0 ? bytes - 1 : -1;
}

/* A hipFunction_t points to an object whose first std::string is the name. Releases differ in where. */
static __always_inline long read_function_name(void *to, __u64 object)
{
	enum { WORDS = 32, SHORT = 16 };
	struct {
		__u64 text, length, capacity;
	} string;

	for (int i = 0; i < WORDS; i++, object += 8) {
		if (bpf_copy_from_user(&string, sizeof string, (void *)object))
			break;
		if (string.text != object + 16 && (string.length < SHORT || string.capacity < string.length ||
						   string.capacity > 1 << 16))
			continue;
		long length = read_text(to, string.text);
		if (length > 0 && (length == (long)string.length || length > MOST_BYTES))
			return length;
	}
	return -1;
}

static __always_inline struct message *take_scratch(__u32 thread)
{
	for (__u32 i = 0; i < 16; i++) {
		struct message *m = bpf_map_lookup_elem(&scratch, &(__u32){(thread + i) % SCRATCH_SLOTS});
		if (m && !__sync_lock_test_and_set(&m->taken, 1))
			return m;
	}
	return NULL;
}

/* Appends a capture, and returns where the next one goes. Being global, it is verified only once. */
__noinline __u64 append(struct message *m, __u64 at, struct capture *capture)
{
	if (!m || !capture || at > sizeof m->captures - MOST_BYTES - 8)
		return at;
	__u64 word = capture->word, bytes = capture->bytes;
	__u64 from = word < MOST_WORDS ? m->call.words[word] : m->call.result;
	void *to = m->captures + at + 4;
	__s32 length = -1;

	if (from && capture->what == WHAT_TEXT)
		length = read_text(to, from);
	else if (from && capture->what == WHAT_FUNCTION_NAME)
		length = read_function_name(to, from);
	else if (from && bytes <= MOST_BYTES && !bpf_copy_from_user(to, bytes, (void *)from))
		length = bytes;
	__builtin_memcpy(m->captures + at, &length, 4);
	return at + 4 + (length > 0 ? length : 0);
}

SEC("uretprobe.multi.s")
int on_return(struct pt_regs *regs)
{
	__u64 end = bpf_ktime_get_boot_ns();
	struct place place = {regs->sp - 8, bpf_get_current_pid_tgid(), bpf_get_attach_cookie(regs)};
	struct plan *plan = bpf_map_lookup_elem(&plans, &place.plan);
	struct call *call = bpf_map_lookup_elem(&open_calls, &place);
	struct message *m;

	if (!recording || !plan || !call)
		return 0;
	if (!plan->words)
		measured++;
	call->end = end;
	call->result = regs->ax;
	if (!plan->count) {
		send(&calls, call, sizeof *call);
	} else if ((m = take_scratch(place.thread))) {
		__u64 at = 0;
		m->call = *call;
		for (__u32 i = 0; i < MOST_CAPTURES && i < plan->count; i++)
			at = append(m, at, &plan->captures[i]);
		if (at <= sizeof m->captures)
			send(&calls, m, sizeof m->call + at);
		m->taken = 0;
	} else {
		__sync_fetch_and_add(&lost, 1);
	}
	bpf_map_delete_elem(&open_calls, &place);
	return 0;
}
