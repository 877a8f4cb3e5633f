/* Two threads each hold one lock and wait for the other's, until stdin ends. It has no probe. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;

static void *take_both(void *first) {
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(first == &locks[0] ? &locks[1] : &locks[0]);
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&both, NULL, 2);
    for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, take_both, &locks[index]);
    while (getchar() != EOF) {
    }
}
