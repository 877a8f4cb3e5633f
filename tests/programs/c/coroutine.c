/* Allocates on a stack of 4 KiB with a guard page: in the main thread, as a new thread's first
 * allocation, and as a forked child's. Each keeps 100 blocks of 100,000 bytes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noinline)) void on_small_stack(void) {
    for (int round = 0; round < 100; round++) {
        free(kept = realloc(kept = calloc(1, 1000), 2000));
        kept = malloc(100000);
        usleep(200);
    }
}

static void *run_coroutine(void *unused) {
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, page, PROT_NONE);
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = pages + page, .ss_size = 4096};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, on_small_stack, 0);
    swapcontext(&caller, &coroutine);
    return unused;
}

int main(void) {
    run_coroutine(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, run_coroutine, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        run_coroutine(NULL);
        _exit(0);
    }
    int status;
    wait(&status);
    return status != 0;
}
