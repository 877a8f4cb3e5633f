/* Two threads on one CPU wake each other as fast as they can. After a line from the test, the main
 * thread becomes an event loop, which sleeps for 150 ms in `nap` for each further line. */
#define _GNU_SOURCE
#include "pause.h"

#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int doors[2];
static cpu_set_t one_cpu;

static void *pass_on(void *argument) {
    long own = (long)argument;
    sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    for (eventfd_t token; eventfd_read(doors[own], &token) == 0;) {
        eventfd_write(doors[!own], token);
    }
    return NULL;
}

__attribute__((noinline)) static void nap(void) {
    usleep(150000);
    puts("150000000");
    fflush(stdout);
}

int main(void) {
    pthread_t thread;
    CPU_SET(sched_getcpu(), &one_cpu);
    doors[0] = eventfd(1, 0);
    doors[1] = eventfd(0, 0);
    pthread_create(&thread, NULL, pass_on, (void *)0);
    pthread_create(&thread, NULL, pass_on, (void *)1);
    pause_at("ready");

    char line[64];
    int queue = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(queue, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    while (epoll_wait(queue, &event, 1, -1) < 0 || fgets(line, sizeof line, stdin)) {
        nap();
    }
}
