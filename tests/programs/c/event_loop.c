/* An event loop without a probe. Its argument is the timeout of its poll, so with 0 it never sleeps.
 * For each line on stdin, a handler blocks in a poll of its own, and prints for how long. */
#define _POSIX_C_SOURCE 200809L
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((noipa)) void look_up(void) {
    struct pollfd silent = {.fd = -1};
    long long start = now_ns();
    poll(&silent, 1, 400);
    printf("%lld\n", now_ns() - start);
}

__attribute__((noipa)) int handle(int has_input) {
    char line[64];
    if (!has_input) return 1;
    if (!fgets(line, sizeof line, stdin)) return 0;
    look_up();
    return 1;
}

__attribute__((noipa)) void serve(int timeout) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    while (handle(poll(&input, 1, timeout) > 0)) {
    }
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    serve(count > 1 ? atoi(arguments[1]) : 0);
    return 0;
}
