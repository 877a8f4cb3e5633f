/* Samples the stack of a thread that has been running for long without a rest, and now and then
 * that of any other.
 *
 * It uses the timer interrupts that the CPU has anyway, such as the scheduler's tick. */
#pragma once

#include "switches.h"

#define BUSY_BEFORE_FIRST_SAMPLE (3 * MILLISECOND)
#define SHORTEST_PERIOD (2 * MILLISECOND)
#define LONGEST_PERIOD (10 * MILLISECOND)

static __always_inline void sample(const struct subject *subject, const void *arguments) {
    struct thread *thread = subject->thread;
    /* The thread has had its CPU since before it was observed. */
    if (!thread->since) {
        thread->state = STATE_RUNNING;
        thread->since = subject->now;
    }
    catch_up_on_switch(subject);
    u64 busy = thread->busy + (subject->now - thread->since);
    u64 period = busy / 16 < LONGEST_PERIOD ? SHORTEST_PERIOD + busy / 16 : LONGEST_PERIOD;
    bool is_due = follows_switches(subject) && busy >= BUSY_BEFORE_FIRST_SAMPLE &&
                  busy - thread->sampled >= period;
    u64 ran = subject->task->se.sum_exec_runtime;
    thread->ran_at_sample = thread->ran_at_sample ? thread->ran_at_sample : ran;
    if (!is_due && ran - thread->ran_at_sample < LONGEST_PERIOD) {
        return;
    }
    u64 stands_for = is_due ? busy - thread->sampled : ran - thread->ran_at_sample;
    thread->sampled = busy;
    thread->ran_at_sample = ran;
    /* A thread that never rests is no stall, and must leave the budget to those that are. */
    u64 stalled_for = busy < 2 * SECOND ? busy : 0;
    u32 index = BUFFER_OF_SAMPLE;
    struct stack_record *record = bpf_map_lookup_elem(&buffers, &index);
    if (!record || !can_afford_stack(subject, stalled_for)) {
        return;
    }
    record->header = header_of(RECORD_STACK, subject);
    record->sample.stands_for = stands_for;
#ifdef TARGET_x86_64
    record->sample.is_in_kernel = !is_on_task_stack(subject->task, arguments);
#else
    record->sample.is_in_kernel = CALL_NUMBER(registers_of(subject->task)) >= 0;
#endif
    note_code(subject);
    copy_stack(record, STACK_OF_SAMPLE);
    send_stack(record, stalled_for);
}

SEC("tp_btf/hrtimer_expire_entry")
int hrtimer_expire_entry__samples(u64 *arguments) {
    struct subject subject = {};
    if (is_observed(bpf_get_current_task_btf(), &subject)) {
        sample(&subject, arguments);
        count_cost(&subject);
    }
    return 0;
}
