/* Finds out who ends a wait. A wakeup from an interrupt lands on whichever task was running, and
 * that task is a bystander. */
#pragma once

#include "waits.h"

/* The socket that has most recently been given data on this CPU, and the kernel's tick at that
 * time. */
struct delivery {
    u64 at;
    u64 socket;
};
MAP(deliveries, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct delivery, 1);

/* Whether the task is in a system call on the other end of this TCP connection. */
static __noinline bool is_sending_to(struct task_struct *task, struct sock *receiver) {
    struct pt_regs *registers = registers_of(task);
    u32 family = BPF_CORE_READ(receiver, __sk_common.skc_family);
    if ((family != AF_INET && family != AF_INET6) || CALL_NUMBER(registers) < 0) {
        return false;
    }
    struct file *file = file_of(task, FIRST_ARGUMENT(registers));
    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK) {
        return false;
    }
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *own = BPF_CORE_READ(socket, sk);
    /* The two ports are enough to know the connection by, since one of them is random. */
    u16 own_port = BPF_CORE_READ(own, __sk_common.skc_num);
    u16 other_port = BPF_CORE_READ(receiver, __sk_common.skc_num);
    return own_port == __builtin_bswap16(BPF_CORE_READ(receiver, __sk_common.skc_dport)) &&
           other_port == __builtin_bswap16(BPF_CORE_READ(own, __sk_common.skc_dport));
}

/* Data over loopback arrives in a software interrupt, which the sender itself runs. This only
 * notes the socket, because it runs for every packet of the machine. */
static __always_inline void note_delivery(const struct sock *socket) {
    u32 only = 0;
    struct delivery *delivery = bpf_map_lookup_elem(&deliveries, &only);
    if (delivery) {
        delivery->at = bpf_jiffies64();
        delivery->socket = (u64)socket;
    }
}

/* Whether the running task is the one that wakes the subject. */
static __always_inline bool is_waker(struct task_struct *task, const struct subject *woken,
                                     const void *arguments) {
    if (task->flags & (PF_KTHREAD | PF_IO_WORKER) || CALL_NUMBER(registers_of(task)) < 0) {
        return false;
    }
    if (is_on_task_stack(task, arguments)) {
        return true;
    }
    u32 only = 0;
    struct delivery *delivery = bpf_map_lookup_elem(&deliveries, &only);
    if (!delivery || !delivery->socket || woken->thread->wait_futex) {
        return false;
    }
    /* One delivery accounts for one wakeup. */
    struct sock *receiver = (struct sock *)delivery->socket;
    delivery->socket = 0;
    return bpf_jiffies64() - delivery->at <= 1 && is_sending_to(task, receiver);
}

/* Sends what the waker has been doing: its own latest wait, and where it is now. */
static __always_inline void send_waker(const struct subject *woken) {
    u32 index = BUFFER_OF_WAKER;
    struct ids ids = woken->thread->waker;
    struct thread *thread = bpf_map_lookup_elem(&threads, &ids.tid);
    if (thread && thread->wait_ended > woken->thread->wait_began) {
        send_wait(thread, ids.tid);
    }
    struct stack_record *record = bpf_map_lookup_elem(&buffers, &index);
    if (record) {
        record->header = header_of(RECORD_STACK, woken);
        record->header.task = ids;
        record->waker = (struct waker_details){woken->ids, woken->thread->wait_began};
        copy_stack(record, STACK_OF_WAKER);
        send_stack(record, woken->now - woken->thread->wait_began);
    }
}

static __always_inline void end_wait(const struct subject *woken, const void *arguments) {
    struct thread *thread = woken->thread;
    thread->woken_at = woken->now;
    thread->waker = (struct ids){};
    /* The thread may have been asleep since before it was observed. */
    if (thread->state != STATE_BLOCKED && thread->since) {
        return;
    }
    thread->wait_ended = woken->now;
    /* A brief wait that is only added up needs no waker. */
    if (!thread->is_told && woken->now - thread->since < LONG_STATE) {
        return;
    }
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_waker(task, woken, arguments)) {
        thread->waker = ids_of(task);
    }
    if (is_notable_wait(woken)) {
        send_wait(thread, woken->ids.tid);
        if (thread->waker.tid) {
            send_waker(woken);
        }
    }
}

SEC("tp_btf/sched_waking")
int sched_waking__waker(u64 *arguments) {
    struct subject woken = {};
    if (is_observed((struct task_struct *)arguments[0], &woken) && follows_switches(&woken)) {
        end_wait(&woken, arguments);
        count_cost(&woken);
    }
    return 0;
}
