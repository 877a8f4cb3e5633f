/* Tells when each thread of an observed process runs, blocks, is preempted and ends.
 *
 * Where switches are too many, the brief states are only added up. A long state is then told when
 * it ends.
 *
 * A kernel may skip a tracepoint, as some sandboxes do while one of their own tasks is running. The
 * thread's next event then makes up for the missed one. */
#pragma once

#include "passes.h"
#include "rivals.h"
#include "waker.h"

#define LENGTH_OF_SUMS (2 * MILLISECOND)

static __always_inline bool tell_state(const struct subject *subject, enum state state, u64 since) {
    struct thread *thread = subject->thread;
    struct switch_record record = {header_of(RECORD_SWITCH, subject), state, thread->cpu};
    record.header.at = since;
    if (state == STATE_RUNNING && thread->state != STATE_RUNNING) {
        record.woken_at = thread->state == STATE_PREEMPTED ? 0 : thread->woken_at;
        record.waker = thread->waker;
    }
    return tell(&record, sizeof record);
}

/* A thread gets 10,000 switches a second, and a process 50,000. Once a thread has run out, it has
 * to save up before it starts again, so that the stretches that are told are long enough to use.
 * The longer a state has lasted, the further it may overdraw the budget. */
static __always_inline bool is_worth_telling(const struct subject *subject) {
    struct thread *thread = subject->thread;
    u64 *due = &subject->process->switches_due;
    u64 lasted = subject->now - thread->since;
    if (lasted >= LONG_STATE) {
        u64 overdraft = lasted < SECOND / 8 ? 8 * lasted : SECOND;
        return can_afford(due, subject->now, 20 * MICROSECOND, 200 * MILLISECOND + overdraft);
    }
    u64 burst = thread->is_told ? 200 * MILLISECOND : 100 * MILLISECOND;
    return can_afford(&thread->switches_due, subject->now, 100 * MICROSECOND, burst) &&
           can_afford(due, subject->now, price(subject, 20 * MICROSECOND), burst);
}

static __noinline void tell_sums(const struct subject *subject, u64 until) {
    struct sums_record record = {header_of(RECORD_SUMS, subject), subject->thread->untold};
    record.header.at = until;
    if (record.sums.running || record.sums.runnable || record.sums.blocked) {
        tell(&record, sizeof record);
        subject->thread->untold = (struct sums){};
    }
}

/* Adds the state that ends now to the sums. A process may tell 5,000 of those a second. */
static __always_inline void add_to_sums(const struct subject *subject) {
    struct thread *thread = subject->thread;
    struct sums *sums = &thread->untold;
    if (thread->state == STATE_RUNNING) {
        sums->running += subject->now - thread->since;
    } else {
        u64 woken_at = thread->woken_at > thread->since ? thread->woken_at : subject->now;
        u64 ready_at = thread->state == STATE_PREEMPTED ? thread->since : woken_at;
        sums->blocked += ready_at - thread->since;
        sums->runnable += subject->now - ready_at;
    }
    if (sums->running + sums->runnable + sums->blocked >= LENGTH_OF_SUMS &&
        can_afford(&subject->process->sums_due, subject->now, 200 * MICROSECOND, SECOND / 4)) {
        tell_sums(subject, subject->now);
    }
}

static __always_inline void change_state(const struct subject *subject, enum state state) {
    struct thread *thread = subject->thread;
    bool is_told = is_worth_telling(subject);
    if (!thread->is_told && thread->since && is_told) {
        tell_sums(subject, thread->since);
        tell_state(subject, thread->state, thread->since);
    } else if (!thread->is_told && thread->since) {
        add_to_sums(subject);
    }
    thread->cpu = bpf_get_smp_processor_id();
    if (is_told || thread->is_told) {
        thread->is_told =
            tell_state(subject, is_told ? state : STATE_UNTOLD, subject->now) && is_told;
    }
    thread->state = state;
    thread->since = subject->now;
}

/* The subject gets a CPU. If no wakeup was seen, an interrupt has ended its wait. */
static __always_inline void catch_up_on_wakeup(const struct subject *subject) {
    struct thread *thread = subject->thread;
    /* A wakeup can come just before the switch that it undoes. */
    if (thread->state != STATE_BLOCKED || thread->woken_at + LONG_STATE > thread->since) {
        return;
    }
    thread->woken_at = 0;
    thread->waker = (struct ids){};
    thread->wait_ended = subject->now;
    if (is_notable_wait(subject)) {
        send_wait(thread, subject->ids.tid);
    }
}

/* Returns for how long the subject has been ready to run. */
static __noinline u64 get_cpu(const struct subject *subject) {
    struct thread *thread = subject->thread;
    catch_up_on_wakeup(subject);
    u64 ready_since = thread->state == STATE_PREEMPTED ? thread->since : thread->woken_at;
    if (thread->state == STATE_BLOCKED && thread->wait_ended - thread->wait_began >= LONG_WAIT) {
        thread->busy = thread->sampled = 0;
    }
    resume_loop(subject);
    change_state(subject, STATE_RUNNING);
    thread->woken_at = 0;
    thread->waker = (struct ids){};
    return ready_since ? subject->now - ready_since : 0;
}

/* The subject is running. If it was not seen to get its CPU, its running time says when it did. */
static __always_inline void catch_up_on_switch(const struct subject *subject) {
    struct thread *thread = subject->thread;
    if (!thread->since || thread->state == STATE_RUNNING) {
        return;
    }
    u64 ready = thread->woken_at > thread->since ? thread->woken_at : thread->since;
    u64 began = subject->now - (subject->task->se.sum_exec_runtime - thread->ran_at_switch);
    struct subject earlier = *subject;
    earlier.now = began > ready ? began : ready;
    get_cpu(&earlier);
}

static __always_inline void leave_cpu(const struct subject *subject, bool is_preempted) {
    struct thread *thread = subject->thread;
    u32 sleep = is_preempted ? 0 : subject->task->__state;
    enum state state = sleep ? STATE_BLOCKED : STATE_PREEMPTED;
    state = sleep & TASK_STOPPED_OR_TRACED ? STATE_STOPPED : state;
    catch_up_on_switch(subject);
    thread->ran_at_switch = subject->task->se.sum_exec_runtime;
    if (thread->state == STATE_RUNNING) {
        thread->busy += subject->now - thread->since;
    }
    thread->is_idle = pause_loop(subject, sleep);
    if (state == STATE_BLOCKED) {
        begin_wait(subject);
    }
    change_state(subject, state);
    note_code(subject);
}

SEC("tp_btf/sched_switch")
int sched_switch__switches(u64 *arguments) {
    struct task_struct *leaving = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    struct subject subject = {};
    bool is_leaving_observed = is_observed(leaving, &subject) && follows_switches(&subject);
    if (is_leaving_observed) {
        leave_cpu(&subject, (u8)arguments[0]);
    }
    struct subject first = subject;
    bool is_next_observed = is_observed(next, &subject) && follows_switches(&subject);
    end_run(leaving, next, is_next_observed ? get_cpu(&subject) : 0);
    if (is_next_observed) {
        count_cost(&subject);
    } else if (is_leaving_observed) {
        count_cost(&first);
    }
    return 0;
}

/* The ids of a thread and of its process may soon be another's. */
SEC("tp_btf/sched_process_exit")
int sched_process_exit__switches(u64 *arguments) {
    struct task_struct *task = (struct task_struct *)arguments[0];
    struct subject subject = {.ids = ids_of(task)};
    struct thread *thread = bpf_map_lookup_elem(&threads, &subject.ids.tid);
    subject.master = thread ? thread->master : 0;
    bpf_map_delete_elem(&threads, &subject.ids.tid);
    if (!subject.master && !bpf_map_lookup_elem(&processes, &subject.ids.pid)) {
        return 0;
    }
    subject.now = bpf_ktime_get_boot_ns();
    int status = task->signal->group_exit_code;
    struct exit_record record = {header_of(RECORD_EXIT, &subject), !task->signal->live.counter,
                                 status ? status : task->exit_code, task->se.sum_exec_runtime};
    tell(&record, sizeof record);
    bpf_map_delete_elem(&loops, &subject.ids.tid);
    if (record.is_last_thread) {
        bpf_map_delete_elem(&processes, &subject.ids.pid);
    }
    return 0;
}
