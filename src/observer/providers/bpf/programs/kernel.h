/* The few fields of the kernel's structures that the programs read. The loader finds their offsets
 * in the running kernel by name, so one object serves all kernels. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_INET 2
#define AF_INET6 10
#define NAME_BYTES 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef TARGET_x86_64
struct pt_regs {
    unsigned long di, si, dx, orig_ax, sp;
};
struct thread_struct {
    unsigned long fsbase;
};
#else
struct pt_regs {
    u64 regs[31], sp, orig_x0;
    int syscallno;
};
struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
#endif

struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct mm_struct {
    unsigned long start_stack, exec_vm;
    struct file *exe_file;
};
struct signal_struct {
    struct {
        int counter;
    } live;
    int group_exit_code;
};
struct sock_common {
    u32 skc_daddr, skc_rcv_saddr;
    u16 skc_dport, skc_num;
    unsigned short skc_family;
    u8 skc_state;
    struct in6_addr {
    } skc_v6_daddr;
};
struct sock {
    struct sock_common __sk_common;
    struct socket *sk_socket;
    struct sk_buff_head {
        u32 qlen;
    } sk_receive_queue;
    struct {
        struct {
            int counter;
        } refs;
    } sk_wmem_alloc;
    int sk_sndbuf;
    u32 sk_max_ack_backlog;
    u16 sk_type, sk_protocol;
    u8 sk_shutdown;
};
struct socket {
    struct sock *sk;
    struct file *file;
};
struct tcp_sock {
    struct inet_connection_sock {
        struct {
            u32 lrcvtime;
        } icsk_ack;
    } inet_conn;
    u32 copied_seq, write_seq, snd_una, chrono_start, chrono_stat[3];
};
struct unix_address {
    int len;
    struct sockaddr_un {
    } name[1];
};
struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};
struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
};
struct file {
    struct inode *f_inode;
    void *private_data;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};
struct task_io_accounting {
    u64 syscr;
};
struct task_struct {
    unsigned int __state, flags;
    void *stack;
    int pid, tgid, exit_code;
    char comm[NAME_BYTES];
    struct task_struct *group_leader, *real_parent;
    struct sched_entity {
        u64 sum_exec_runtime;
    } se;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct files_struct *files;
    struct signal_struct *signal;
    struct {
        unsigned long sig[1];
    } blocked;
    unsigned long sas_ss_sp, sas_ss_size, min_flt, maj_flt;
    struct task_io_accounting ioac;
    struct thread_struct thread;
};
struct sigaction {
    void *sa_handler;
};
struct k_sigaction {
    struct sigaction sa;
};
struct gendisk {
    int major, first_minor;
};
struct block_device {
    struct gendisk *bd_disk;
};
struct bvec_iter {
    unsigned int bi_size;
};
struct bio {
    struct block_device *bi_bdev;
    struct bvec_iter bi_iter;
};

#pragma clang attribute pop

/* The file that a task has open under this descriptor. */
static __always_inline struct file *file_of(struct task_struct *task, u32 descriptor) {
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;
    if (descriptor < BPF_CORE_READ(table, max_fds)) {
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + descriptor);
    }
    return file;
}
