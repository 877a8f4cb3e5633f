// Threads pass a token round a ring of eventfds. The argument is their number. Each line of input
// holds a number of hops, and is answered when they are over.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { MOST_THREADS = 64 };
static int doors[MOST_THREADS], done;
static long threads;

static void *pass_on(void *argument) {
    long own = (long)argument;
    for (eventfd_t left; eventfd_read(doors[own], &left) == 0;) {
        eventfd_write(left == 1 ? done : doors[(own + 1) % threads], left == 1 ? 1 : left - 1);
    }
    return NULL;
}

int main(int count, char **arguments) {
    threads = count == 2 ? atol(arguments[1]) : 0;
    if (threads < 2 || threads > MOST_THREADS) {
        return 2;
    }
    done = eventfd(0, 0);
    for (long index = 0; index < threads; index++) {
        doors[index] = eventfd(0, 0);
    }
    for (long index = 0; index < threads; index++) {
        pthread_t thread;
        pthread_create(&thread, NULL, pass_on, (void *)index);
    }
    for (eventfd_t hops; scanf("%lu", &hops) == 1; puts("done"), fflush(stdout)) {
        eventfd_write(doors[0], hops);
        eventfd_read(done, &hops);
    }
}
