/* A thread with a scope ends. Then the thread that the argument names, `main` or `other`, works
 * without any scope. Both stay until stdin ends. */
#define _GNU_SOURCE
#include "pause.h"
#include <profmon.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

static void *timed(void *nothing) {
    PROFMON_SCOPE("timed");
    return nothing;
}

static void *untimed(void *nothing) {
    while (clock() < CLOCKS_PER_SEC / 10) {}
    pause_at("ready");
    return nothing;
}

static void on_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

int main(int count, char **arguments) {
    profmon_start();
    on_thread(timed);
    if (!strcmp(arguments[count - 1], "main")) return untimed(NULL) != NULL;
    timed(NULL);
    on_thread(untimed);
    return 0;
}
