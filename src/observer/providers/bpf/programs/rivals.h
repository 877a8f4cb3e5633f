/* Tells who has a CPU for which an observed thread has lately had to wait. */
#pragma once

#include "state.h"

#define LONG_WAIT_FOR_CPU MILLISECOND
#define SHORTEST_RUN (100 * MICROSECOND)
#define CONTENDED_FOR (2 * SECOND)

struct cpu {
    /* The running task, and its running time in all when it got the CPU. */
    u64 tid, ran_before;
    u64 contended_until;
};
MAP(cpus, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct cpu, 1);

/* `leaving` gives up this CPU. If `next` is observed, `waited` is for how long it has been ready.
 * The scheduler's own totals save most context switches a reading of the clock. */
static __always_inline void end_run(struct task_struct *leaving, struct task_struct *next,
                                    u64 waited) {
    u32 only = 0;
    struct cpu *cpu = bpf_map_lookup_elem(&cpus, &only);
    if (!cpu) {
        return;
    }
    u64 ran = cpu->tid == (u32)leaving->pid ? leaving->se.sum_exec_runtime - cpu->ran_before : 0;
    cpu->tid = (u32)next->pid;
    cpu->ran_before = next->se.sum_exec_runtime;
    if (waited < LONG_WAIT_FOR_CPU && (ran < SHORTEST_RUN || !cpu->contended_until)) {
        return;
    }
    u64 now = bpf_ktime_get_boot_ns();
    if (waited >= LONG_WAIT_FOR_CPU) {
        cpu->contended_until = now + CONTENDED_FOR;
    } else if (now > cpu->contended_until) {
        cpu->contended_until = 0;
    }
    if (!cpu->contended_until || ran < SHORTEST_RUN) {
        return;
    }
    struct run_record record = {
        {RECORD_RUN, 0, ids_of(leaving), now}, now - ran, bpf_get_smp_processor_id()};
    if (record.header.task.tid) {
        BPF_CORE_READ_INTO(&record.thread_name, leaving, comm);
        BPF_CORE_READ_INTO(&record.process_name, leaving, group_leader, comm);
        tell(&record, sizeof record);
    }
}
