/* The parts of the kernel that the eBPF programs read. The loader finds their real offsets. */
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lends its tracing helpers only to code that may be used under the GPL. */
char licence[] SEC("license") = "Dual MIT/GPL";

enum { NAME_BYTES = 16 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct task_struct {
	unsigned __state, flags;
	int prio;
	void *stack;
	struct sched_entity se;
	unsigned long nvcsw, nivcsw;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	char comm[NAME_BYTES];
};

struct pt_regs {
	unsigned long r9, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
};
#pragma clang attribute pop

/* A task's id in the pid namespace that many levels below the first. */
static __always_inline __u32 id_at(struct task_struct *task, unsigned level)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	return BPF_CORE_READ(pid, numbers[level].nr);
}

static __always_inline unsigned level_of(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread_pid, level);
}

/* What gettid returns to the task. */
static __always_inline __u32 own_id(struct task_struct *task)
{
	return id_at(task, level_of(task));
}

/* Events that found no room in the ring. */
__u64 lost;

/* gotrace polls: waking it would cost the traced thread more than the event does. */
static __always_inline void send(void *ring, void *event, __u64 bytes)
{
	if (bpf_ringbuf_output(ring, event, bytes, BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&lost, 1);
}
