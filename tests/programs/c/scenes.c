/* Plays one scene for each line that it reads, and answers with the number of its latest tick.
 * Most scenes are one slow tick. Its arguments are two libraries that each have `spin`. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <profmon.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
/* It keeps the compiler from turning the call before it into a jump. */
#define STAY __asm__ volatile("")
#define IS(name) (strcmp(scene, name) == 0)
enum { STALL = 150000 };

static char scene[32], **libraries;
static long number;
static atomic_int is_ready;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

NAMED static void compute_until(long end) {
    while (micros(CLOCK_THREAD_CPUTIME_ID) < end) {
        for (volatile int turn = 0; turn < 5000; turn++) {
        }
    }
}

NAMED static void compute(long length) { compute_until(micros(CLOCK_THREAD_CPUTIME_ID) + length); STAY; }
NAMED static void nap(void) { usleep(STALL); STAY; }
NAMED static void handler(int signal) { (void)signal, nap(); STAY; }
NAMED static void raiser(void) { signal(SIGUSR1, handler), raise(SIGUSR1); STAY; }
NAMED static void coroutine(void) { nap(); STAY; }
NAMED static void quarter(long end) { compute_until(end); STAY; }
NAMED static void rest(long end) { compute_until(end); STAY; }

NAMED static void descend(int depth) {
    volatile char room[4096];
    room[0] = 0;
    depth > 0 ? descend(depth - 1) : nap();
    (void)room[0];
}

NAMED static void with_alloca(int bytes) {
    volatile char *room = alloca(bytes);
    memset((char *)room, 0, bytes), usleep(STALL);
    (void)room[0];
}

NAMED static void read_the_clock(void) {
    for (long end = micros(CLOCK_MONOTONIC) + STALL; micros(CLOCK_MONOTONIC) < end;) {
    }
}

NAMED static void spawn(void) {
    if (vfork() == 0) {
        usleep(STALL), _exit(0);
    }
    wait(NULL);
}

NAMED static void switch_stacks(void) {
    static char stack[1 << 16];
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0), swapcontext(&outer, &inner);
}

/* Code made at run time, which calls its argument from a frame with a frame pointer. */
NAMED static void run_generated_code(void) {
#ifdef __x86_64__
    const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code), __builtin___clear_cache(page, page + sizeof code);
    (__extension__(void (*)(void (*)(void))) page)(nap);
    STAY;
}

NAMED static void use_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    (__extension__(void (*)(void)) dlsym(library, "spin"))();
    dlclose(library);
}

NAMED static void *hold_second(void *unused) {
    prctl(PR_SET_NAME, "far"), pthread_mutex_lock(&second);
    is_ready++;
    nap(), pthread_mutex_unlock(&second);
    return unused;
}

NAMED static void *hold_first_then_second(void *unused) {
    prctl(PR_SET_NAME, "near"), pthread_mutex_lock(&first);
    is_ready++;
    pthread_mutex_lock(&second), pthread_mutex_unlock(&second), pthread_mutex_unlock(&first);
    return unused;
}

NAMED static void take_first(void) { pthread_mutex_lock(&first), pthread_mutex_unlock(&first); STAY; }

static pthread_t start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
    is_ready = 0;
    if (pthread_create(&thread, &small, body, NULL) != 0) {
        exit(1);
    }
    while (!is_ready) {
        usleep(20);
    }
    return thread;
}

static void *tick_briefly(void *unused) {
    is_ready++;
    PROFMON_TICK("brief", 0);
    usleep(2000);
    return unused;
}

static void *tick_and_idle(void *unused) {
    { PROFMON_TICK("idle", 0); }
    is_ready++;
    pause();
    return unused;
}

/* Waits in every way that a stop or a signal would cut short, and exits if one is. */
static void *count_interruptions(void *unused) {
    static struct epoll_event event;
    static char block[1 << 20];
    int poller = epoll_create1(0), zero = fileno(fopen("/dev/zero", "r"));
    is_ready++;
    for (long turn = 0;; turn++) {
        PROFMON_TICK("waits", 1000);
        int is_cut = epoll_wait(poller, &event, 1, turn % 8 ? 1 : 20) != 0 || usleep(500) != 0;
        if (is_cut || read(zero, block, sizeof block) != sizeof block) {
            exit(3);
        }
    }
    return unused;
}

NAMED static void play(void) {
    if (IS("deep")) descend(100);
    if (IS("signal")) raiser();
    if (IS("alloca")) with_alloca(3000);
    if (IS("vdso")) read_the_clock();
    if (IS("vfork")) spawn();
    if (IS("coroutine")) switch_stacks();
    if (IS("generated")) run_generated_code();
    if (IS("nap")) nap();
    if (IS("work")) compute(STALL);
    if (IS("library_a")) use_library(libraries[0]);
    if (IS("library_b")) use_library(libraries[1]);
    if (IS("chain") || IS("deadlock")) take_first();
    if (IS("in_step")) {
        /* Each turn takes 1 ms of CPU time, which is the period of sampling. */
        for (long turn = 0, now = micros(CLOCK_THREAD_CPUTIME_ID); turn < 480; turn++, now += 1000) {
            quarter(now + 250), rest(now + 1000);
        }
    }
    STAY;
}

static void answer(void) { printf("%ld\n", number), fflush(stdout); }

int main(int count, char **arguments) {
    libraries = &arguments[count > 1];
    /* Where Yama is on, this grants what an ordinary user has without it. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    profmon_start();
    do {
        for (int usual = 0; usual < 20; usual++, number++, usleep(500)) {
            PROFMON_TICK("control", 10000000);
        }
        if (IS("chain")) start(hold_second), start(hold_first_then_second);
        if (IS("deadlock")) pthread_mutex_lock(&second), start(hold_first_then_second), answer();
        if (IS("interruptions")) start(count_interruptions);
        if (IS("exec")) execv("/proc/self/exe", arguments);
        for (int turn = 0; IS("crowd") && turn < 2000; turn++) start(tick_and_idle);
        for (int turn = 0; IS("churn") && turn < 1000; turn++) pthread_detach(start(tick_briefly));
        if (IS("overslept")) {
            for (int turn = 0; turn < 20; turn++, turn == 19 ? nap() : (void)usleep(900)) {
                profmon_tick_end(profmon_tick_begin(PROFMON_NAME("periodic"), 0, 1000000));
            }
        }
        {
            PROFMON_TICK("control", 10000000);
            play(), number++;
        }
        answer();
    } while (scanf("%31s", scene) == 1);
    return 0;
}
