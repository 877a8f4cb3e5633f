/* Keeps the stack of each wait, and sends it if the wait turns out to be long, or one of many.
 *
 * A program can read only the memory of the running thread. So the stack is copied when the thread
 * blocks, into a slot of its own, and waits there until the thread is woken. */
#pragma once

#include "stacks.h"

#define SLOTS 512
/* A state that lasts this long is told, however many context switches there are. */
#define LONG_STATE MILLISECOND
#define LONG_WAIT (2 * MILLISECOND)
/* `around` begins this far before the futex. `futex.rs` has the same figure. */
#define BYTES_BEFORE_FUTEX 12

struct slot {
    /* It is set while a CPU uses the slot. */
    u64 is_taken;
    struct stack_record record;
};
MAP(slots, BPF_MAP_TYPE_ARRAY, u32, struct slot, SLOTS);

/* Slots are handed out in turn, so a thread keeps its own until as many others have asked. If two
 * CPUs race for the same one, the loser only asks again at its next wait. */
static u32 next_slot;

/* Both exchanges are full barriers, so whoever takes the slot next sees the whole record. */
static __always_inline struct slot *take_slot(u32 index) {
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    return slot && !__sync_lock_test_and_set(&slot->is_taken, 1) ? slot : NULL;
}

static __always_inline struct slot *take_own_slot(const struct subject *subject) {
    u32 index = subject->thread->slot;
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    if (!slot || slot->record.header.task.tid != subject->ids.tid) {
        subject->thread->slot = next_slot++ % SLOTS;
    }
    return take_slot(subject->thread->slot);
}

static __always_inline void release_slot(struct slot *slot) {
    __sync_lock_test_and_set(&slot->is_taken, 0);
}

/* A descriptor may be closed and a lock passed on before the monitor reads the record. */
static __always_inline void describe_wait(struct task_struct *task, struct wait_details *wait) {
    struct pt_regs *registers = registers_of(task);
    int call = CALL_NUMBER(registers);
    u64 first = FIRST_ARGUMENT(registers);
    *wait = (struct wait_details){.is_uninterruptible = task->__state & TASK_UNINTERRUPTIBLE};
    if (call == CALL_FUTEX) {
        bpf_probe_read_user(wait->around, sizeof wait->around,
                            (void *)(first - BYTES_BEFORE_FUTEX));
        return;
    }
    u32 descriptor = first;
    if (call == CALL_POLL || call == CALL_PPOLL) {
        bpf_probe_read_user(&descriptor, sizeof descriptor, (void *)first);
        wait->around[0] = descriptor;
    }
    struct file *file = file_of(task, descriptor);
    wait->inode = BPF_CORE_READ(file, f_inode, i_ino);
    wait->mode = BPF_CORE_READ(file, f_inode, i_mode);
}

/* A write to a socket is reported only when it is over, so `sockets.h` has to know when it blocked.
 */
static __always_inline void note_blocked_write(struct thread *thread, struct pt_regs *registers,
                                               u64 now) {
    int call = CALL_NUMBER(registers);
    if (call != CALL_WRITE && call != CALL_WRITEV && call != CALL_SENDTO && call != CALL_SENDMSG &&
        call != CALL_SENDFILE) {
        thread->write_blocked_at = 0;
    } else if (!thread->write_blocked_at || thread->write_descriptor != FIRST_ARGUMENT(registers)) {
        thread->write_blocked_at = now;
        thread->write_descriptor = FIRST_ARGUMENT(registers);
    }
}

/* Brief waits are a burst if they are all at one place, or all for the disk. */
static __always_inline void follow_burst(struct thread *thread, bool is_uninterruptible) {
    bool is_alike = thread->is_repeating || (is_uninterruptible && thread->is_uninterruptible);
    thread->is_uninterruptible = is_uninterruptible;
    if (is_alike && thread->waited_before < LONG_WAIT) {
        thread->burst += thread->waited_before;
    } else {
        thread->burst = 0;
        thread->burst_due = LONG_WAIT;
    }
}

/* The subject is running, and is about to block. */
static __always_inline void begin_wait(const struct subject *subject) {
    struct thread *thread = subject->thread;
    struct pt_regs *registers = registers_of(subject->task);
    u64 futex = CALL_NUMBER(registers) == CALL_FUTEX ? FIRST_ARGUMENT(registers) : 0;
    thread->is_repeating = registers->sp == thread->wait_depth && futex == thread->wait_futex;
    thread->waited_before = thread->wait_ended - thread->wait_began;
    thread->wait_began = thread->wait_ended = subject->now;
    thread->wait_depth = registers->sp;
    thread->wait_futex = futex;
    thread->has_unsent_stack = false;
    follow_burst(thread, subject->task->__state & TASK_UNINTERRUPTIBLE);
    note_blocked_write(thread, registers, subject->now);

    /* A copy takes about 1 µs. A thread that repeats one wait gets 250 copies a second, and so has
     * its larger budget left when it blocks somewhere else. */
    u64 repeated = price(subject, 4 * MILLISECOND);
    u64 cost = thread->is_repeating ? repeated : MILLISECOND / 2;
    u64 burst = thread->is_repeating ? 16 * MILLISECOND : 60 * MILLISECOND + repeated;
    if (thread->is_idle || !can_afford(&thread->copies_due, subject->now, cost, burst)) {
        return;
    }
    struct slot *slot = take_own_slot(subject);
    if (slot) {
        slot->record.header = header_of(RECORD_STACK, subject);
        copy_stack(&slot->record, STACK_OF_WAIT);
        describe_wait(subject->task, &slot->record.wait);
        release_slot(slot);
        thread->has_unsent_stack = true;
    }
}

/* Sends the stack of the thread's latest wait, which has ended, unless another thread has the slot
 * by now. */
static __noinline void send_wait(struct thread *thread, u32 tid) {
    struct slot *slot = thread->has_unsent_stack ? take_slot(thread->slot) : NULL;
    if (!slot) {
        return;
    }
    thread->has_unsent_stack = false;
    if (slot->record.header.task.tid == tid && slot->record.header.at == thread->wait_began) {
        slot->record.wait.until = thread->wait_ended;
        send_stack(&slot->record, thread->wait_ended - thread->wait_began);
    }
    release_slot(slot);
}

/* Whether the wait that has just ended is worth its stacks. Most waits are a thread's habit. */
static __always_inline bool is_notable_wait(const struct subject *subject) {
    struct thread *thread = subject->thread;
    u64 waited = thread->wait_ended - thread->wait_began;
    if (thread->is_idle) {
        return false;
    }
    /* The stacks of a burst get ever rarer, so one that never ends costs nearly nothing. */
    if (waited < LONG_WAIT) {
        if (!thread->has_unsent_stack || thread->burst + waited < thread->burst_due) {
            return false;
        }
        thread->burst_due = (thread->burst + waited) * 3 / 2;
        return can_afford_stack(subject, waited);
    }
    if (thread->is_repeating && waited < 2 * thread->waited_before) {
        return can_afford(&subject->process->stacks_due, subject->now, 50 * MILLISECOND, 0);
    }
    return can_afford_stack(subject, waited);
}
