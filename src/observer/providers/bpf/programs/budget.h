/* Measures what the programs take from observed threads. Past 1% of a CPU they leave out detail.
 *
 * What a stall needs has budgets of its own, and is never left out for this one. */
#pragma once

#include "state.h"

#define TIMED_RUNS 16
/* While a process sheds, the budgets of its detail are this many times smaller. */
#define THRIFT 16

/* By CPU. */
MAP(time_dues, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 1);

/* A program calls this when it is done with its subject. The clock's low bits choose the runs that
 * are timed. The sum guards no other memory, so any atomic addition will do. */
static __always_inline void count_cost(const struct subject *subject) {
    if ((subject->now * 0x9e3779b97f4a7c15) >> 32 >= (1ULL << 32) / TIMED_RUNS) {
        return;
    }
    u32 only = 0;
    u64 *due = bpf_map_lookup_elem(&time_dues, &only);
    u64 took = bpf_ktime_get_boot_ns() - subject->now + subject->settings->entry_ns;
    /* A longer run was interrupted. */
    u64 spent = TIMED_RUNS * (took < 20 * MICROSECOND ? took : 20 * MICROSECOND);
    __sync_fetch_and_add(&subject->process->spent, spent);
    if (due && !can_afford(due, subject->now, 100 * spent, SECOND)) {
        subject->process->sheds_until = subject->now + SECOND;
    }
}

/* What a detail takes from its budget. */
static __always_inline u64 price(const struct subject *subject, u64 usual) {
    return subject->now < subject->process->sheds_until ? THRIFT * usual : usual;
}
