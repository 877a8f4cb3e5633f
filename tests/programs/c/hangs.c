/* Ticks on a second thread, and says when it has begun to. After a line on stdin, a tick hangs for
 * ever. With an argument, the first thread ends at once. */
#define _GNU_SOURCE
#include <poll.h>
#include <profmon.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noipa)) static void hang(void) {
    while (pause()) {
    }
}

static void *loop(void *unused) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    for (int number = 0;; number++) {
        int hangs = poll(&input, 1, 5) > 0;
        PROFMON_TICK("control", 10000000);
        if (number == 20 || hangs) puts("ticking"), fflush(stdout);
        if (hangs) hang();
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    (void)arguments;
    profmon_start();
    pthread_create(&thread, NULL, loop, NULL);
    if (count > 1) pthread_exit(NULL);
    return pthread_join(thread, NULL);
}
