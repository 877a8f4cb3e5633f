/* The work `scope-flat-1` from C, on one thread. It answers as `serve` in ../src/lib.rs does. */
#define _POSIX_C_SOURCE 200809L
#include <profmon.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

#define EMPTY_SCOPE { PROFMON_SCOPE("a"); }

static void run_tick(void) {
    PROFMON_TICK("tick", 10000000);
    for (int turn = 0; turn < 25; turn++) {
        EMPTY_SCOPE EMPTY_SCOPE EMPTY_SCOPE EMPTY_SCOPE
        EMPTY_SCOPE EMPTY_SCOPE EMPTY_SCOPE EMPTY_SCOPE
    }
}

int main(void) {
    if (profmon_start() != 0) {
        return 1;
    }
    char request[100];
    while (fgets(request, sizeof request, stdin)) {
        const long ticks = strtol(strrchr(request, ' '), NULL, 10) / 200 + 1;
        const double cpu = now_ns(CLOCK_PROCESS_CPUTIME_ID), start = now_ns(CLOCK_MONOTONIC);
        for (long tick = 0; tick < ticks; tick++) {
            run_tick();
        }
        const double scopes = (double)ticks * 200, ns = now_ns(CLOCK_MONOTONIC) - start;
        printf("%f %f\n", ns / scopes, (now_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu) / scopes);
        fflush(stdout);
    }
    return 0;
}
