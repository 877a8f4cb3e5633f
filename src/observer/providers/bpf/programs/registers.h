/* What differs between the architectures: the registers that a thread had in user space. */
#pragma once

#include "kernel.h"

#ifdef TARGET_x86_64
enum { CALL_POLL = 7, CALL_FUTEX = 202, CALL_RESTART = 219, CALL_PPOLL = 271 };
enum { CALL_READ = 0, CALL_WRITE = 1, CALL_READV = 19, CALL_WRITEV = 20 };
enum { CALL_SENDTO = 44, CALL_RECVFROM = 45, CALL_SENDMSG = 46, CALL_RECVMSG = 47 };
enum { CALL_SENDFILE = 40 };
/* The size of the start of `pt_regs` that records hold. */
#define REGISTER_WORDS 21
#define CALL_NUMBER(registers) ((int)(registers)->orig_ax)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define SECOND_ARGUMENT(registers) ((registers)->si)
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#else
enum { CALL_PPOLL = 73, CALL_POLL = CALL_PPOLL, CALL_FUTEX = 98, CALL_RESTART = 128 };
enum { CALL_READ = 63, CALL_WRITE = 64, CALL_READV = 65, CALL_WRITEV = 66 };
enum { CALL_SENDTO = 206, CALL_RECVFROM = 207, CALL_SENDMSG = 211, CALL_RECVMSG = 212 };
enum { CALL_SENDFILE = 71 };
#define REGISTER_WORDS 36
#define CALL_NUMBER(registers) ((registers)->syscallno)
#define FIRST_ARGUMENT(registers) ((registers)->orig_x0)
#define SECOND_ARGUMENT(registers) ((registers)->regs[1])
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#endif

/* `CALL_NUMBER` of them is negative outside a system call. */
static __always_inline struct pt_regs *registers_of(struct task_struct *task) {
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* A pointer as a plain number, with which the verifier lets a program compute. */
static __always_inline u64 address_of(const void *pointer) {
    u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof address, &pointer);
    return address;
}

/* A tracepoint's arguments lie on the stack of the code that has hit it. An interrupt has a stack
 * of its own, except on x86-64 when it comes while the task is in user space. */
static __always_inline bool is_on_task_stack(struct task_struct *task, const void *arguments) {
    u64 here = address_of(arguments);
    return here >= (u64)BPF_CORE_READ(task, stack) && here < address_of(registers_of(task));
}
