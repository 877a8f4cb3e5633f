/* Runs as many event loops as its argument says, each in a thread of its own, and each waking every
 * 200 ms. A line such as `nap 7` or `crunch 7` makes one pass of that loop sleep or compute for
 * 120 ms. With `fidget` it sleeps as long, in brief parts. The answer is how many nanoseconds
 * that took. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
enum { MOST_LOOPS = 1000, STALL_NS = 120000000 };

static int orders[MOST_LOOPS];

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

NAMED static void nap(void) {
    usleep(STALL_NS / 1000);
    __asm__ volatile("");
}

NAMED static void fidget(void) {
    for (int part = 0; part < 400; part++) {
        usleep(STALL_NS / 1000 / 400);
    }
}

NAMED static void crunch(void) {
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + STALL_NS; now(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (volatile int turn = 0; turn < 50000; turn++) {
        }
    }
}

NAMED static void *serve(void *own) {
    char name[16];
    int order = *(int *)own, queue = epoll_create1(0);
    snprintf(name, sizeof name, "loop%d", (int)((int *)own - orders));
    prctl(PR_SET_NAME, name);
    epoll_ctl(queue, EPOLL_CTL_ADD, order, &(struct epoll_event){.events = EPOLLIN});
    for (eventfd_t kind;;) {
        if (epoll_wait(queue, &(struct epoll_event){0}, 1, 200) == 1 && !eventfd_read(order, &kind)) {
            long start = now(CLOCK_MONOTONIC);
            kind == 'n' ? nap() : kind == 'f' ? fidget() : crunch();
            printf("%ld\n", now(CLOCK_MONOTONIC) - start), fflush(stdout);
        }
    }
    return NULL;
}

int main(int count, char **arguments) {
    char kind[16];
    int loop;
    for (int index = 0; count > 1 && index < atoi(arguments[1]) && index < MOST_LOOPS; index++) {
        orders[index] = eventfd(0, 0);
        pthread_create(&(pthread_t){0}, NULL, serve, &orders[index]);
    }
    puts("ready"), fflush(stdout);
    while (scanf("%15s %d", kind, &loop) == 2) {
        eventfd_write(orders[loop], kind[0]);
    }
    return 0;
}
