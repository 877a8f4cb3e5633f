/* Tells where a fault happened, and who sent a signal. The monitor decides which one was fatal. */
#pragma once

#include "stacks.h"

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define SIGKILL 9
/* SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. */
#define FAULTS (0x1f * SIGNAL_BIT(4) | SIGNAL_BIT(11) | SIGNAL_BIT(31))
/* SIGCHLD to SIGURG, and SIGWINCH. None of them ends a process. */
#define HARMLESS (0x7f * SIGNAL_BIT(17) | SIGNAL_BIT(28))
/* The kernel has raised the signal, and gives no address. */
#define SI_KERNEL 0x80
/* In place of a pointer to a `siginfo`, this says that the kernel is the sender. */
#define SEND_SIG_PRIV 1

/* The start of `siginfo_t`. A positive code means that the kernel has raised the signal. */
struct signal_origin {
    int number, error, code;
    u64 address;
};

static __always_inline struct signal_origin origin_of(u64 pointer) {
    struct signal_origin origin;
    bpf_probe_read_kernel(&origin, sizeof origin, (void *)pointer);
    return origin;
}

static __always_inline bool is_among(u64 set, u32 signal) {
    return signal - 1 < 64 && set >> (signal - 1) & 1;
}

/* A crash handler raises the signal again, or aborts. A handler that has mended its fault, as the
 * JVM's does all the time, has returned by the next signal. */
static __always_inline bool is_handling_fault(const struct subject *subject, u32 signal,
                                              bool is_raised) {
    struct task_struct *task = subject->task;
    u32 first = subject->thread->fault_signal;
    return is_among(task->blocked.sig[0], first) || (is_raised && signal == first) ||
           registers_of(task)->sp - task->sas_ss_sp < task->sas_ss_size;
}

SEC("tp_btf/signal_deliver")
int signal_deliver__faults(u64 *arguments) {
    u32 signal = arguments[0];
    struct subject subject = {};
    if (!is_among(FAULTS, signal) || !is_observed(bpf_get_current_task_btf(), &subject)) {
        return 0;
    }
    struct signal_origin origin = origin_of(arguments[1]);
    u64 handles_fault_at = subject.thread->fault_at;
    if (!is_handling_fault(&subject, signal, origin.code <= 0)) {
        handles_fault_at = 0;
        subject.thread->fault_at = subject.now;
        subject.thread->fault_signal = signal;
    }
    bool is_fatal = !((struct k_sigaction *)arguments[2])->sa.sa_handler;
    u32 index = BUFFER_OF_FAULT;
    struct stack_record *record = bpf_map_lookup_elem(&buffers, &index);
    if (!record || !(is_fatal || can_afford(&subject.process->signals_due, subject.now,
                                            20 * MILLISECOND, SECOND))) {
        return 0;
    }
    record->header = header_of(RECORD_STACK, &subject);
    record->fault = (struct fault_details){origin.address, handles_fault_at, signal,
                                           origin.code > 0 && origin.code != SI_KERNEL};
    copy_stack(record, STACK_OF_FAULT);
    send_stack(record, SECOND);
    return 0;
}

SEC("tp_btf/signal_generate")
int signal_generate__senders(u64 *arguments) {
    u32 signal = arguments[0];
    struct task_struct *sender = bpf_get_current_task_btf();
    struct subject subject = {};
    if (is_among(HARMLESS, signal) || !is_observed((struct task_struct *)arguments[2], &subject) ||
        sender->tgid == subject.task->tgid) {
        return 0;
    }
    /* A timer's signal comes from an interrupt, and the running task has nothing to do with it. */
    bool is_sent = address_of((void *)arguments[1]) != SEND_SIG_PRIV &&
                   origin_of(arguments[1]).code <= 0 && !(sender->flags & PF_KTHREAD) &&
                   CALL_NUMBER(registers_of(sender)) >= 0 && is_on_task_stack(sender, arguments);
    if (is_sent && (signal == SIGKILL || can_afford(&subject.process->signals_due, subject.now,
                                                    MILLISECOND, 2 * SECOND))) {
        struct deed_record record = {header_of(RECORD_SIGNAL_SENT, &subject), .number = signal};
        record.header.task = ids_of(sender);
        BPF_CORE_READ_INTO(&record.process_name, sender, group_leader, comm);
        tell(&record, sizeof record);
    }
    return 0;
}
