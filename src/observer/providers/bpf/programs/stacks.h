/* Copies the stack of the running thread. The monitor unwinds it, and never stores its bytes. */
#pragma once

#include "budget.h"
#include "registers.h"

/* One program can interrupt another, so each has its own buffer. */
enum { BUFFER_OF_WAKER, BUFFER_OF_SAMPLE, BUFFER_OF_FAULT, BUFFERS };
MAP(buffers, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct stack_record, BUFFERS);

/* Fills in all but the header and the details. */
static __noinline void copy_stack(struct stack_record *record, enum stack_purpose purpose) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *registers = registers_of(task);
    record->purpose = purpose;
    record->minor_faults = task->min_flt;
    record->major_faults = task->maj_flt;
    bpf_probe_read_kernel(record->registers, REGISTER_WORDS * sizeof(u64), registers);
    BPF_CORE_READ_INTO(&record->thread_name, task, comm);
    BPF_CORE_READ_INTO(&record->process_name, task, group_leader, comm);

    /* The first thread's stack ends at `start_stack`, and another's below its thread pointer. */
    u64 start = registers->sp;
    u64 to_first = task->mm->start_stack - start;
    u64 to_other = THREAD_POINTER(task) - start;
    u64 wanted = to_first < to_other ? to_first : to_other;
    /* A read that fails zeroes all that it was to fill, so each page is read by itself. */
    u64 offset = PAGE_BYTES - start % PAGE_BYTES;
    /* The verifier of Linux 6.1 needs this comparison, which the compiler would otherwise drop. */
    asm volatile("" : "+r"(offset));
    offset = offset < PAGE_BYTES ? offset : PAGE_BYTES;
    record->length = bpf_probe_read_user(record->bytes, offset, (void *)start) ? 0 : offset;
    for (int page = 1; page < STACK_PAGES && offset < wanted; page++, offset += PAGE_BYTES) {
        if (!bpf_probe_read_user(record->bytes + offset, PAGE_BYTES, (void *)(start + offset))) {
            record->length = offset + PAGE_BYTES;
        }
    }
}

/* Stacks leave a part of the ring buffer free for the other records, and the stack of a long
 * stall finds room for longer. */
static __noinline void send_stack(struct stack_record *record, u64 stalled_for) {
    u64 room = stalled_for >= 20 * MILLISECOND ? RING_BYTES / 4 * 3 : RING_BYTES / 4;
    u64 length = record->length;
    if (length > sizeof record->bytes || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= room ||
        bpf_ringbuf_output(&ring, record, offsetof(struct stack_record, bytes) + length,
                           BPF_RB_NO_WAKEUP)) {
        count_loss(true);
    }
}

/* After a crash the monitor can no longer ask which libraries were loaded. */
static __always_inline void note_code(const struct subject *subject) {
    u64 code_pages = subject->task->mm->exec_vm;
    if (code_pages != subject->process->code_pages && !subject->master) {
        struct header record = header_of(RECORD_CODE_CHANGED, subject);
        subject->process->code_pages = code_pages;
        tell(&record, sizeof record);
    }
}

/* A process gets 500 stacks a second. The longer the stall, the further it may overdraw that. */
static __always_inline bool can_afford_stack(const struct subject *subject, u64 stalled_for) {
    u64 burst = stalled_for < SECOND / 4 ? 100 * MILLISECOND + 8 * stalled_for : 3 * SECOND;
    return can_afford(&subject->process->stacks_due, subject->now, 2 * MILLISECOND, burst);
}
