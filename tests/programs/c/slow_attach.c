/* Preloaded into the monitor, it has the observer's thread wait before each attach of a program, as it
 * does while other tracers hold the kernel's lock. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...) {
    long (*real)(long, ...), words[6];
    char thread[16] = "";
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) words[index] = va_arg(list, long);
    va_end(list);
    if (number == SYS_bpf && (words[0] == BPF_RAW_TRACEPOINT_OPEN || words[0] == BPF_LINK_CREATE)) {
        prctl(PR_GET_NAME, thread);
    }
    if (strcmp(thread, "observer") == 0) usleep(120000);
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
