/*
 * Follows the threads that descend from gotrace, and reports their scheduler states and stacks.
 * Nothing about any other thread leaves the kernel.
 *
 * A thread's state is kept here, so each event is whole in itself and a lost one spoils no other.
 */
#include "kernel.h"

enum __attribute__((packed)) kind { KIND_STATE, KIND_EXEC, KIND_SAMPLE, KIND_KERNEL_SAMPLE };
enum __attribute__((packed)) state { RUNNING, RUNNABLE, SLEEPING, BLOCKED, STOPPED, EXITED };
enum __attribute__((packed)) waker { NOBODY, BY_THREAD, BY_INTERRUPT, BY_KERNEL, BY_OTHER };

struct thread {
	__u64 since; /* when it entered its state */
	__u64 woken; /* when it was last woken, if it has not run since */
	__u64 ran, switches; /* by the kernel's own count, when it last left a CPU */
	__u32 root;  /* the child of gotrace from which it descends */
	__u32 pid, outer_tid, waker; /* as gotrace sees them */
	__u32 tid;                   /* as the thread itself does */
	__u16 cpu;
	enum state state;
	enum waker woken_by;
	char name[NAME_BYTES];
};

/* A state ends, or a program starts, or a sample is taken. The last is followed by its frames. */
struct event {
	__u64 now;
	struct thread thread;
	enum kind kind;
	enum state then;
	__s16 priority;
	__u32 cpu;
};

enum { MOST_FRAMES = 127 }; /* the kernel's default limit */

struct sample {
	struct event event;
	__u64 frames[MOST_FRAMES];
};

/* Keyed by the task's address, which unlike its id survives an exec by any thread. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1 << 15);
	__type(key, __u64);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
	__type(value, struct event);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct sample));
} scratch SEC(".maps");

const volatile __u32 recorder_pid, recorder_namespace;
const volatile bool with_states;

bool recording;
__u64 unfollowed; /* threads for which there was no room */
__u64 inferred, unreported; /* switches that the tracepoint passed over: made up for, and not */
static unsigned recorder_level;

static __always_inline struct thread *followed(struct task_struct *task)
{
	return bpf_map_lookup_elem(&threads, &task);
}

static __always_inline void identify(struct thread *t, struct task_struct *task)
{
	t->pid = id_at(task->group_leader, recorder_level);
	t->outer_tid = id_at(task, recorder_level);
	t->tid = own_id(task);
	__builtin_memcpy(t->name, task->comm, NAME_BYTES);
}

static __always_inline bool is_recorder(struct task_struct *task)
{
	unsigned level = level_of(task);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	if (id_at(task->group_leader, level) != recorder_pid ||
	    BPF_CORE_READ(pid, numbers[level].ns, ns.inum) != recorder_namespace)
		return false;
	recorder_level = level;
	return true;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct thread *from = followed(parent);

	if (!from && (child->group_leader != child || !is_recorder(parent)))
		return 0;
	struct thread t = {.since = bpf_ktime_get_boot_ns(), .cpu = bpf_get_smp_processor_id(), .state = RUNNABLE};
	identify(&t, child);
	t.root = from ? from->root : t.pid;
	t.waker = from ? from->outer_tid : 0;
	t.woken_by = from ? BY_THREAD : BY_OTHER;
	if (bpf_map_update_elem(&threads, &child, &t, BPF_ANY))
		__sync_fetch_and_add(&unfollowed, 1);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *t = followed(task);

	if (t) {
		identify(t, task);
		send(&events, &(struct event){bpf_ktime_get_boot_ns(), *t, .kind = KIND_EXEC}, sizeof(struct event));
	}
	return 0;
}

static __always_inline void change_state(struct task_struct *task, struct thread *t, enum state then, __u64 now)
{
	__u32 cpu = bpf_get_smp_processor_id();

	__builtin_memcpy(t->name, task->comm, NAME_BYTES);
	if (recording || then == EXITED)
		send(&events, &(struct event){now, *t, KIND_STATE, then, task->prio, cpu}, sizeof(struct event));
	t->since = now;
	t->state = then;
	t->cpu = cpu;
	/* A waker can come between a thread's going to sleep and its leaving the CPU. */
	if (then == RUNNING || then == RUNNABLE) {
		t->woken = 0;
		t->woken_by = NOBODY;
	}
	if (then == EXITED)
		bpf_map_delete_elem(&threads, &task);
}

/* With states, a thread is followed to its last switch instead. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *t = followed(task);

	if (t && !with_states)
		change_state(task, t, EXITED, bpf_ktime_get_boot_ns());
	return 0;
}

static __always_inline enum state state_after(struct task_struct *task, bool preempted)
{
	enum { UNINTERRUPTIBLE = 2, STOPPED_OR_TRACED = 4 | 8, DEAD = 0x80 };
	unsigned state = task->__state;

	if (preempted || !state)
		return RUNNABLE;
	if (state & DEAD)
		return EXITED;
	if (state & STOPPED_OR_TRACED)
		return STOPPED;
	return state & UNINTERRUPTIBLE ? BLOCKED : SLEEPING;
}

/*
 * The tracepoint can pass over a switch. The thread's next one shows that, and the kernel's count
 * of its running time says when it was.
 */
static __always_inline void switch_thread(struct task_struct *task, struct thread *t, enum state then, __u64 now)
{
	__u64 ran = task->se.sum_exec_runtime, switches = task->nvcsw + task->nivcsw;
	__u64 slice = ran - t->ran < now - t->since ? ran - t->ran : now - t->since;
	bool leaving = then != RUNNING, skipped = leaving != (t->state == RUNNING);

	if (skipped && leaving)
		change_state(task, t, RUNNING, now - slice);
	else if (skipped)
		change_state(task, t, t->woken ? SLEEPING : RUNNABLE, t->since + slice);
	__s64 unseen = switches - t->switches - (leaving || skipped);
	if (recording && skipped)
		__sync_fetch_and_add(&inferred, 1);
	if (recording && unseen > 0)
		__sync_fetch_and_add(&unreported, 2 * unseen);
	t->ran = ran;
	t->switches = switches;
	change_state(task, t, then, now);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	struct thread *out = followed(prev), *in = followed(next);

	if (!out && !in)
		return 0;
	__u64 now = bpf_ktime_get_boot_ns();
	if (out)
		switch_thread(prev, out, state_after(prev, args[0]), now);
	if (in)
		switch_thread(next, in, RUNNING, now);
	return 0;
}

/*
 * An interrupt runs on a stack of its own, unless it came in user mode; then the task is in no
 * system call. The tracepoint's arguments lie on whichever stack is in use.
 */
static __always_inline bool in_interrupt(struct task_struct *task, __u64 *args, bool in_kernel_only)
{
	struct pt_regs *user = (void *)bpf_task_pt_regs(task);
	__u64 here, top;

	/* The verifier lets addresses be compared only as numbers. */
	bpf_probe_read_kernel(&here, sizeof here, &args);
	bpf_probe_read_kernel(&top, sizeof top, &user);
	return here < (__u64)BPF_CORE_READ(task, stack) || here >= top ||
	       (!in_kernel_only && (long)BPF_CORE_READ(user, orig_ax) < 0);
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *args)
{
	enum { PF_IDLE = 2, PF_KTHREAD = 0x200000 };
	struct thread *t = followed((void *)args[0]);

	if (!t || t->state == RUNNABLE)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *waker = followed(task);
	if (task->flags & PF_IDLE || in_interrupt(task, args, task->flags & PF_KTHREAD)) {
		t->woken_by = BY_INTERRUPT;
	} else if (waker) {
		t->woken_by = BY_THREAD;
		t->waker = waker->outer_tid;
	} else {
		t->woken_by = task->flags & PF_KTHREAD ? BY_KERNEL : BY_OTHER;
	}
	t->woken = bpf_ktime_get_boot_ns();
	return 0;
}

/* The context starts with the registers, whose layout is part of the kernel's interface. */
struct sampled {
	__u64 before_ip[16], ip;
};

SEC("perf_event")
int on_sample(struct sampled *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *t = followed(task);
	struct sample *s = bpf_map_lookup_elem(&scratch, &(__u32){0});

	if (!recording || !t || !s)
		return 0;
	__builtin_memcpy(t->name, task->comm, NAME_BYTES);
	s->event = (struct event){
		bpf_ktime_get_boot_ns(), *t, (__s64)registers->ip < 0 ? KIND_KERNEL_SAMPLE : KIND_SAMPLE,
		.cpu = bpf_get_smp_processor_id(),
	};
	long bytes = bpf_get_stack(registers, s->frames, sizeof s->frames, BPF_F_USER_STACK);
	if (bytes > 0 && bytes <= (long)sizeof s->frames) /* a thread that is exiting has none */
		send(&events, s, sizeof s->event + bytes);
	return 0;
}
