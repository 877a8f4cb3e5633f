/* Without a probe: prints each signal that it receives, with the value if it was queued.
 * With arguments it does one thing instead; see `main`. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's functions refuse signals 32 and 33. */
static void set_mask(uint64_t mask) { syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, 8); }

static void set_ignored(uint64_t ignored) {
    for (int signal = 1; signal <= 64; signal++) {
        uint64_t action[4] = {ignored >> (signal - 1) & 1};
        syscall(SYS_rt_sigaction, signal, action, NULL, 8);
    }
}

static void print_signals(void) {
    uint64_t all = UINT64_MAX;
    set_mask(all);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    printf("%d\n", getpid());
    for (siginfo_t about; fflush(stdout) == 0;) {
        if (syscall(SYS_rt_sigtimedwait, &all, &about, NULL, 8) > 0) {
            int value = about.si_code == SI_QUEUE ? about.si_value.sival_int : 0;
            printf(value ? "%d %d\n" : "%d\n", about.si_signo, value);
        }
    }
}

int main(int count, char **arguments) {
    if (count == 1) {
        print_signals();
    } else if (strcmp(arguments[1], "exec") == 0) { /* IGNORED BLOCKED PROGRAM... */
        set_ignored(strtoull(arguments[2], NULL, 16));
        set_mask(strtoull(arguments[3], NULL, 16));
        execvp(arguments[4], arguments + 4);
    } else if (strcmp(arguments[1], "die") == 0) { /* SIGNAL */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        set_ignored(0);
        kill(getpid(), atoi(arguments[2]));
    } else if (strcmp(arguments[1], "send") == 0) { /* PID SIGNAL */
        return kill(atoi(arguments[2]), atoi(arguments[3]));
    } else if (strcmp(arguments[1], "queue") == 0) { /* PID SIGNAL COUNT */
        for (int value = 1; value <= atoi(arguments[4]); value++) {
            sigqueue(atoi(arguments[2]), atoi(arguments[3]), (union sigval){.sival_int = value});
        }
    }
    return 0;
}
