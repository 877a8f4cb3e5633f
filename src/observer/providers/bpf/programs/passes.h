/* Times the passes of event loops.
 *
 * A pass ends when the thread blocks in the loop's wait, and the next begins when it runs again.
 * That misses a wait that returns at once. A busy server gives those away, by reading a request
 * that arrived after its pass began. The tracepoints of system calls see all waits, but they slow
 * down every system call of the machine. So the monitor attaches them only while a loop is busy
 * with something other than requests. */
#pragma once

#include "budget.h"
#include "registers.h"

#define LONG_PASS MILLISECOND
/* The return address into the loop lies at most this far above the stack pointer. */
#define WRAPPER_BYTES 248
/* With this many reads, a stretch without a sleep may be many passes. */
#define MANY_READS 8
/* Few loops take more events than this from one wait. */
#define MANY_REQUESTS 512

/* By the thread's id. */
MAP(loops, BPF_MAP_TYPE_HASH, u32, struct loop, 8192);

static __always_inline struct loop *loop_of(const struct settings *settings, u32 tid) {
    return lookup_id(&loops, settings->loop_tids, tid);
}

/* The registers are those of the running thread. */
static __always_inline bool is_own_wait(const struct loop *loop, struct pt_regs *registers) {
    int call = CALL_NUMBER(registers);
    if (call != loop->call && call != CALL_RESTART) {
        return false;
    }
    if (loop->queue >= 0) {
        return call == loop->call && (int)FIRST_ARGUMENT(registers) == loop->queue;
    }
    if (!loop->return_address) {
        return registers->sp == loop->depth;
    }
    u64 word = 0;
    return loop->depth - registers->sp <= WRAPPER_BYTES &&
           !bpf_probe_read_user(&word, sizeof word, (void *)loop->depth) &&
           word == loop->return_address;
}

static __always_inline u64 reads_of(struct task_struct *task) {
    return bpf_core_field_exists(task->ioac.syscr) ? task->ioac.syscr : 0;
}

static __always_inline void begin_pass(const struct subject *subject, struct loop *loop) {
    loop->began = subject->now;
    loop->blocked = loop->off_cpu = loop->requests = 0;
    loop->reads = -reads_of(subject->task);
    subject->thread->busy = subject->thread->sampled = 0;
    if (subject->thread->state == STATE_RUNNING) {
        /* `busy` has its whole time slice added later. */
        subject->thread->busy = subject->thread->since - subject->now;
    }
}

/* Every long pass is sent, and 2,500 short ones a second. */
static __noinline void end_pass(const struct subject *subject, struct loop *loop) {
    u64 began = loop->began;
    u64 duration = subject->now - began;
    if (!began) {
        return;
    }
    if (duration < LONG_PASS &&
        !can_afford(&loop->records_due, subject->now, 400 * MICROSECOND, 50 * MILLISECOND)) {
        loop->skipped++;
        loop->began = 0;
        return;
    }
    bool has_many =
        loop->reads + reads_of(subject->task) >= MANY_READS || loop->requests >= MANY_REQUESTS;
    struct pass_record record = {
        .header = header_of(RECORD_PASS, subject),
        .began = began,
        .awake_for = began > loop->woke_at ? began - loop->woke_at : 0,
        .skipped = loop->skipped,
        .is_doubtful = has_many && loop->blocked < duration / 2,
    };
    tell(&record, sizeof record);
    loop->skipped = 0;
    loop->began = 0;
}

/* The subject leaves its CPU. Returns whether it is in the wait of its loop. */
static __always_inline bool pause_loop(const struct subject *subject, bool blocks) {
    struct loop *loop = loop_of(subject->settings, subject->ids.tid);
    if (!loop) {
        return false;
    }
    struct pt_regs *registers = registers_of(subject->task);
    bool is_own = is_own_wait(loop, registers);
    if (is_own || (blocks && loop->takes_turns && CALL_NUMBER(registers) == CALL_FUTEX)) {
        end_pass(subject, loop);
    }
    return is_own;
}

/* The subject gets a CPU. Its stack cannot be read yet. */
static __always_inline void resume_loop(const struct subject *subject) {
    struct loop *loop = loop_of(subject->settings, subject->ids.tid);
    struct thread *thread = subject->thread;
    if (!loop) {
        return;
    }
    bool was_found_waiting =
        loop->began == BEGAN_UNSEEN && CALL_NUMBER(registers_of(subject->task)) == loop->call;
    u64 off_cpu = thread->since ? subject->now - thread->since : 0;
    loop->off_cpu += off_cpu;
    loop->woke_at += off_cpu;
    if (thread->is_idle || was_found_waiting) {
        if (thread->state != STATE_PREEMPTED) {
            loop->woke_at = subject->now;
        }
        begin_pass(subject, loop);
    } else if (thread->state == STATE_BLOCKED) {
        loop->blocked += off_cpu;
    }
}

/* The subject is reading the start of a request that arrived at `arrived`. */
static __always_inline void take_request(struct subject *subject, struct loop *loop, u64 arrived,
                                         int call) {
    /* Of a pass that began unseen, it is only known that it began before the loop was timed. */
    u64 began = loop->began == BEGAN_UNSEEN ? loop->woke_at : loop->began;
    if (loop->began && arrived > began && find_thread(subject)) {
        end_pass(subject, loop);
        begin_pass(subject, loop);
        loop->reads++;
    }
    loop->woke_at =
        arrived > loop->woke_at && loop->began > BEGAN_UNSEEN ? loop->began : loop->woke_at;
    loop->requests++;
    /* The kernel adds to its own count when the call returns. */
    loop->reads -= call == CALL_READ || call == CALL_READV ? 2 : 1;
}

/* The loop of the running thread, if this system call is its wait. */
static __always_inline struct loop *loop_waiting_in(struct pt_regs *registers) {
    const struct settings *settings = the_settings();
    if (!settings || !(settings->loop_calls >> ((u32)CALL_NUMBER(registers) % 64) & 1)) {
        return NULL;
    }
    struct loop *loop = loop_of(settings, ids_of(bpf_get_current_task_btf()).tid);
    return loop && is_own_wait(loop, registers) ? loop : NULL;
}

SEC("tp_btf/sys_enter")
int sys_enter__passes(u64 *arguments) {
    struct loop *loop = loop_waiting_in((struct pt_regs *)arguments[0]);
    struct subject subject = {};
    if (loop && is_observed(bpf_get_current_task_btf(), &subject)) {
        end_pass(&subject, loop);
    }
    return 0;
}

SEC("tp_btf/sys_exit")
int sys_exit__passes(u64 *arguments) {
    struct loop *loop = loop_waiting_in((struct pt_regs *)arguments[0]);
    struct subject subject = {};
    if (loop && is_observed(bpf_get_current_task_btf(), &subject)) {
        begin_pass(&subject, loop);
    }
    return 0;
}
