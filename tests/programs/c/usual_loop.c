/* A library with an event loop. It waits 10 ms in epoll_wait, and every eighth pass either sleeps in
 * NAP, which it exports, or computes in crunch, which it does not. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <sys/epoll.h>
#include <time.h>

#ifndef NAP
#define NAP nap
#endif
#ifndef FIRST_STALL
#define FIRST_STALL 0
#endif

static volatile long counter;

__attribute__((always_inline)) static inline void doze_inlined(void) {
    struct timespec duration = {.tv_nsec = 150000000};
    nanosleep(&duration, NULL);
}

__attribute__((noipa)) void NAP(void) {
    doze_inlined();
    counter++;
}

__attribute__((noipa)) static void crunch(void) {
    for (long step = 0; step < 20000000; step++) counter++;
}

void serve(atomic_int *is_stopped) {
    struct epoll_event event;
    int queue = epoll_create1(0);
    for (int pass = 1; !*is_stopped; pass++) {
        epoll_wait(queue, &event, 1, 10);
        if (pass < FIRST_STALL) continue;
        if (pass % 16 == 8) NAP();
        if (pass % 16 == 0) crunch();
    }
}
