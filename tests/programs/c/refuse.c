/* Runs a program under a seccomp filter, as a container would: `refuse bpf,perf,memory PROGRAM…` makes
 * `bpf`, `perf_event_open` and `process_vm_readv` fail. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 3) {
        return 2;
    }
    unsigned none = ~0U;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strstr(arguments[1], "bpf") ? SYS_bpf : none, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strstr(arguments[1], "perf") ? SYS_perf_event_open : none, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strstr(arguments[1], "memory") ? SYS_process_vm_readv : none, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) {
        return 2;
    }
    execv(arguments[2], &arguments[2]);
    return 127;
}
