/* What the programs know about the processes that they observe, and how they tell the monitor. */
#pragma once

#include "records.h"

#define MICROSECOND 1000ULL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

#define RING_BYTES (4 << 20)
#define FIRST_PID_NAMESPACE 0xeffffffcU
#define DEEPEST_PID_NAMESPACE 8

/* The inode of the monitor's pid namespace. The loader sets it. */
const volatile u32 pid_namespace = FIRST_PID_NAMESPACE;

/* The fields that end in `_due` are budgets, as `can_afford` keeps them. */
struct process {
    /* The monitor sets these when it starts to observe the process. A process that a chain has led
     * to is no target. */
    u64 observed_since;
    u64 is_target, takes_workers;
    u64 switches_due, sums_due, stacks_due, signals_due;
    /* How much code it has mapped. */
    u64 code_pages;
    u64 turns_due, slow_turns_due;
    /* How many quick requests were only counted, and how many records of requests were lost. */
    u64 skipped_served, skipped_sent, lost_turns;
    /* The time that the programs have taken from its threads, and until when they leave out detail.
     */
    u64 spent, sheds_until;
};

struct thread {
    /* What is known of it is stale unless this is its process's `observed_since` plus the `epoch`.
     */
    u64 generation;
    /* It has been in `state` since `since`. */
    u64 since;
    u32 state, cpu;
    u64 woken_at;
    struct ids waker;
    u64 switches_due, copies_due;
    /* Of the states that have been left out, and that end at `since`. */
    struct sums untold;
    /* Its latest wait: when that began and ended, its stack pointer, and its futex or 0. */
    u64 wait_began, wait_ended, wait_depth, wait_futex;
    /* How long the wait before that took. */
    u64 waited_before;
    /* The time in its present burst of brief waits, and the time at which that is worth a stack. */
    u64 burst, burst_due;
    /* Its running time since it was last idle, and that time at its latest sample. */
    u64 busy, sampled;
    /* The running time of its whole life, at its latest sample and when it last left a CPU. */
    u64 ran_at_sample, ran_at_switch;
    /* When it first blocked in its latest write that did, and that write's descriptor. */
    u64 write_blocked_at, write_descriptor;
    /* Its latest fault. */
    u64 fault_at;
    u32 fault_signal;
    /* The slot that it has last copied a stack into. */
    u32 slot;
    /* As in `struct subject`. A thread that exits may no longer have its executable. */
    u32 master;
    /* Whether the monitor has been told of `state`. */
    bool is_told;
    /* Whether its latest wait is for more work, so that nobody is to blame for it. */
    bool is_idle;
    /* Whether its latest wait is at the same place as the one before. */
    bool is_repeating;
    /* Whether its latest wait is one that no signal can end, as a wait for the disk is. */
    bool is_uninterruptible;
    /* Whether its slot holds the stack of its latest wait, and the monitor does not have that yet.
     */
    bool has_unsent_stack;
};

#define MAP(name, map_type, key_type, value_type, entries) \
    struct {                                               \
        __uint(type, map_type);                            \
        __uint(max_entries, entries);                      \
        __type(key, key_type);                             \
        __type(value, value_type);                         \
    } name SEC(".maps")

/* Hash maps have their memory from the start. Task storage would allocate inside the scheduler. */
MAP(processes, BPF_MAP_TYPE_HASH, u32, struct process, 4096);
MAP(threads, BPF_MAP_TYPE_HASH, u32, struct thread, 32768);
MAP(settings, BPF_MAP_TYPE_ARRAY, u32, struct settings, 1);
/* How many records did not fit into the ring buffer. */
struct losses {
    u64 stacks, others;
};
MAP(lost, BPF_MAP_TYPE_ARRAY, u32, struct losses, 1);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RING_BYTES);
} ring SEC(".maps");

/* The kernel turns this lookup into a few instructions. It never fails. */
static __always_inline const struct settings *the_settings(void) {
    u32 only = 0;
    return bpf_map_lookup_elem(&settings, &only);
}

/* A lookup in a hash map costs as much as all the rest of a program, so a bit is tested first. */
static __always_inline void *lookup_id(void *map, const u64 *filter, u32 id) {
    return filter[id / 64 % FILTER_WORDS] >> id % 64 & 1 ? bpf_map_lookup_elem(map, &id) : NULL;
}

/* Each use moves `due` on by `cost`, and is refused if `due` would run over `burst` ahead of the
 * clock. Two CPUs may overwrite each other's use, which makes the budget a little larger. */
static __always_inline bool can_afford(u64 *due, u64 now, u64 cost, u64 burst) {
    u64 from = *due > now ? *due : now;
    if (from - now > burst) {
        return false;
    }
    *due = from + cost;
    return true;
}

/* The counts guard no other memory, so any atomic addition will do. */
static __always_inline void count_loss(bool is_stack) {
    u32 only = 0;
    struct losses *losses = bpf_map_lookup_elem(&lost, &only);
    if (losses) {
        __sync_fetch_and_add(is_stack ? &losses->stacks : &losses->others, 1);
    }
}

static __always_inline bool tell(void *record, u64 size) {
    if (bpf_ringbuf_output(&ring, record, size, BPF_RB_NO_WAKEUP) == 0) {
        return true;
    }
    count_loss(false);
    return false;
}

static __noinline u32 id_in_monitors_namespace(struct pid *pid) {
    u32 deepest = BPF_CORE_READ(pid, level);
    void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);
    for (u32 level = 1; level <= deepest && level <= DEEPEST_PID_NAMESPACE; level++) {
        struct upid *id = numbers + (u64)level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(id, ns, ns.inum) == pid_namespace) {
            return BPF_CORE_READ(id, nr);
        }
    }
    return 0;
}

static __always_inline struct ids ids_of(struct task_struct *task) {
    if (pid_namespace == FIRST_PID_NAMESPACE) {
        return (struct ids){task->tgid, task->pid};
    }
    return (struct ids){id_in_monitors_namespace(BPF_CORE_READ(task, group_leader, thread_pid)),
                        id_in_monitors_namespace(BPF_CORE_READ(task, thread_pid))};
}

/* A thread of an observed process, at the moment of a tracepoint. It starts as zeros. */
struct subject {
    const struct settings *settings;
    struct task_struct *task;
    struct ids ids;
    /* That of `master`, unless this is 0. */
    struct process *process;
    u32 master;
    struct thread *thread;
    u64 now;
};

static __always_inline struct inode *executable_of(struct task_struct *task) {
    return BPF_CORE_READ(task, mm, exe_file, f_inode);
}

/* A worker is a child that runs its parent's executable. Until it is a target itself, it is
 * observed as a part of its master and shares that one's budgets. So no request is missed, however
 * short the worker's life is. */
static __always_inline bool find_process(struct task_struct *task, struct subject *subject) {
    const struct settings *settings = the_settings();
    struct ids ids = ids_of(task);
    if (!settings) {
        return false;
    }
    /* A context switch is often between two threads of one process. */
    if (subject->ids.pid != ids.pid || subject->master) {
        subject->process = lookup_id(&processes, settings->pids, ids.pid);
    }
    subject->settings = settings;
    subject->task = task;
    subject->ids = ids;
    subject->master = 0;
    if (subject->process && subject->process->is_target) {
        return true;
    }
    struct task_struct *parent = task->real_parent;
    u32 pid = ids_of(parent).pid;
    struct process *master = lookup_id(&processes, settings->pids, pid);
    if (master && master->takes_workers && executable_of(task) == executable_of(parent)) {
        subject->master = pid;
        subject->process = master;
    }
    return subject->process;
}

/* For a subject whose process has been found. */
static __always_inline bool find_thread(struct subject *subject) {
    static const struct thread unknown;
    u64 generation = subject->process->observed_since + subject->settings->epoch;
    subject->now = subject->now ? subject->now : bpf_ktime_get_boot_ns();
    struct thread *thread = bpf_map_lookup_elem(&threads, &subject->ids.tid);
    if (!thread || thread->generation != generation) {
        bpf_map_update_elem(&threads, &subject->ids.tid, &unknown, BPF_ANY);
        thread = bpf_map_lookup_elem(&threads, &subject->ids.tid);
        if (!thread) {
            return false;
        }
        thread->generation = generation;
    }
    thread->master = subject->master;
    subject->thread = thread;
    return true;
}

/* For a task of any other process it returns false, and all that the programs do ends here. */
static __always_inline bool is_observed(struct task_struct *task, struct subject *subject) {
    return find_process(task, subject) && !(task->flags & PF_EXITING) && find_thread(subject);
}

/* Whether the programs in the scheduler are at work, so that the states of threads are known. */
static __always_inline bool follows_switches(const struct subject *subject) {
    return subject->settings->epoch % 2 == 0;
}

static __always_inline struct header header_of(enum record_kind kind, const struct subject *about) {
    return (struct header){kind, about->ids.pid, about->ids, about->now, about->master};
}
