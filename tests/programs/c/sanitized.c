/* With an argument, it has a fault for each sanitizer to find: a leak, a race and an overflow. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef OWN_OPTIONS
const char *__asan_default_options(void) { return "exitcode=33"; }
#endif

static int *volatile block;
static volatile int shared = 2147483647;

static void *race(void *unused) { return shared = shared + 1, unused; }

__attribute__((noinline)) void lose_blocks(void) {
    for (int round = 0; round < 10; round++) {
        block = malloc(100);
    }
}

int main(int count, char **arguments) {
    free(block = malloc(100));
    puts("ran");
    fflush(stdout);
    if (count > 1) {
        lose_blocks();
        pthread_t thread;
        pthread_create(&thread, NULL, race, arguments);
        race(NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
