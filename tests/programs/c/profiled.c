// A program without a probe. For each line on its input it does one piece of work, and answers.
// A second thread, called "sleeper", waits in `doze` for ever.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
static volatile unsigned long sink;
static char *volatile block;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

NAMED void spin(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (int step = 0; step < 100000; step++) sink++;
}

NAMED void heavy(void) { spin(0.075); sink += 1; }
NAMED void light(void) { spin(0.025); sink += 2; }

// It keeps 128 MiB.
NAMED void hoard(void) {
    for (int index = 0; index < 2048; index++) {
        block = malloc(64 << 10);
        memset(block, 1, 64 << 10);
        if (index % 32 == 0) usleep(5000);
    }
}

// It touches 256 MiB, and gives each part back.
NAMED void churn(void) {
    for (int index = 0; index < 256; index++) {
        block = malloc(1 << 20);
        memset(block, 2, 1 << 20);
        free(block);
    }
}

NAMED void *doze(void *unused) {
    pthread_setname_np(pthread_self(), "sleeper");
    while (pause()) sink++;
    return unused;
}

int main(void) {
    pthread_t sleeper;
    pthread_create(&sleeper, NULL, doze, NULL);
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == 'w') spin(0.3);
        if (line[0] == 'h') hoard();
        if (line[0] == 'c') churn();
        for (int round = 0; line[0] == 's' && round < 20; round++) heavy(), light();
        // The monitor needs a moment to see the last of the work.
        usleep(500000);
        puts("done");
        fflush(stdout);
    }
}
