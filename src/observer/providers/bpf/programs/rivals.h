/* Tells who has a CPU for which an observed thread has lately had to wait. */
#pragma once

#include "state.h"

#define LONG_WAIT_FOR_CPU MILLISECOND
#define SHORTEST_RUN (100 * MICROSECOND)
#define CONTENDED_FOR (2 * SECOND)

struct cpu {
    u64 switched_at, contended_until;
};
MAP(cpus, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct cpu, 1);

/* `leaving` gives up this CPU. `waited` is for how long an observed thread that gets it has been
 * ready. */
static __always_inline void end_run(struct task_struct *leaving, u64 waited) {
    u32 only = 0;
    struct cpu *cpu = bpf_map_lookup_elem(&cpus, &only);
    if (!cpu) {
        return;
    }
    u64 now = bpf_ktime_get_boot_ns();
    u64 began = cpu->switched_at;
    cpu->switched_at = now;
    if (waited >= LONG_WAIT_FOR_CPU) {
        cpu->contended_until = now + CONTENDED_FOR;
    }
    if (now > cpu->contended_until || now - began < SHORTEST_RUN || !began) {
        return;
    }
    struct run_record record = {
        {RECORD_RUN, 0, ids_of(leaving), now}, began, bpf_get_smp_processor_id()};
    if (record.header.task.tid) {
        BPF_CORE_READ_INTO(&record.thread_name, leaving, comm);
        BPF_CORE_READ_INTO(&record.process_name, leaving, group_leader, comm);
        tell(&record, sizeof record);
    }
}
