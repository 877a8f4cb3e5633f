/* Dies in the way that the first line names. Its thread "parser" does the deed.
 * `mended` first takes a fault that its handler mends, as the JVM does. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define IS(name) (strcmp(kind, name) == 0)

static char kind[32], *page;

NAMED static void store(char *address) { *(volatile char *)address = 1; }

NAMED static void give_up(void) { abort(); }

NAMED static int recurse(int depth) {
    volatile char room[256] = {(char)depth};
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

static void mend(int number) {
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
    signal(number, SIG_DFL);
}

static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }

static void then_abort(int number) { (void)number, abort(); }

NAMED static void *parse(void *unused) {
    prctl(PR_SET_NAME, "parser");
    signal(SIGSEGV, IS("raised_again") ? raise_again : IS("handler_aborts") ? then_abort : SIG_DFL);
    if (strncmp(kind, "mended", 6) == 0) {
        page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        signal(SIGSEGV, mend), store(page);
    }
    if (IS("abort") || IS("mended_then_abort")) {
        give_up();
    } else if (IS("overflow")) {
        recurse(0);
    } else if (IS("mended")) {
        puts("mended"), fflush(stdout), pause();
    }
    store((char *)0x10);
    __asm__ volatile("");
    return unused;
}

int main(void) {
    pthread_t thread;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    puts("ready"), fflush(stdout);
    if (scanf("%31s", kind) == 1) {
        pthread_create(&thread, NULL, parse, NULL), pthread_join(thread, NULL);
    }
    return 0;
}
