/* Programs without a probe, each with a habit that could fool a monitor. The first argument names the
 * habit, and the second is a number for it. Each prints a line once it is under way.
 *
 * The usual loop waits 10 ms in `epoll_wait`. It calls its handler for each line on stdin. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* The last statement of such a function keeps the compiler from turning a call into a jump. */
#define NAMED __attribute__((noipa))
#define RETURN __asm__ volatile("")
#define THREAD(name) NAMED static void *name(__attribute__((unused)) void *unused)

static long amount;
static pthread_mutex_t tiles = PTHREAD_MUTEX_INITIALIZER, routes = PTHREAD_MUTEX_INITIALIZER;
static sem_t jobs, reached;
static pthread_t first_thread;

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* These are macros, so that their time belongs to the function that has them. */
#define COUNT_TO(millions) for (volatile int turn = 0; turn < 1000000 * millions;) turn++
#define COMPUTE(length) \
    for (long end = micros(CLOCK_THREAD_CPUTIME_ID) + length; micros(CLOCK_THREAD_CPUTIME_ID) < end;) COUNT_TO(1)

static void read_line(void) {
    for (char byte = 0; byte != '\n';) {
        if (read(0, &byte, 1) != 1) exit(0);
    }
}

static void start(void *(*work)(void *), long count) {
    for (pthread_t thread; count-- > 0; pthread_detach(thread)) {
        pthread_create(&thread, NULL, work, NULL);
    }
}

static int queue_of_stdin(void) {
    int queue = epoll_create1(0);
    epoll_ctl(queue, EPOLL_CTL_ADD, 0, &(struct epoll_event){.events = EPOLLIN});
    return queue;
}

/* Without a handler, the first line ends the loop. */
NAMED static void serve(void (*handle)(void)) {
    struct epoll_event event;
    for (int queue = queue_of_stdin();;) {
        if (epoll_wait(queue, &event, 1, 10) > 0) {
            read_line();
            if (!handle) return;
            long start = micros(CLOCK_MONOTONIC);
            handle();
            printf("%ld\n", 1000 * (micros(CLOCK_MONOTONIC) - start));
        }
    }
}

NAMED static void crunch(void) { COMPUTE(180000); }

NAMED static void ask_again_and_again(void) {
    struct epoll_event event;
    for (int queue = epoll_create1(0), turn = 0; turn < 250; turn++) epoll_wait(queue, &event, 1, 10);
}

NAMED static void serve_by_poll(int timeout) {
    for (;;) poll(&(struct pollfd){.fd = 0}, 1, timeout);
}

THREAD(spin) {
    prctl(PR_SET_NAME, "own name");
    for (;;) COUNT_TO(1);
    return NULL;
}

THREAD(report_metrics) {
    prctl(PR_SET_NAME, "metrics");
    struct epoll_event event;
    for (int queue = epoll_create1(0);;) epoll_wait(queue, &event, 1, 50);
    return NULL;
}

THREAD(load_tiles) {
    prctl(PR_SET_NAME, "loader");
    pthread_mutex_lock(&tiles), sem_post(&reached), read_line(), pthread_mutex_unlock(&tiles);
    return NULL;
}

NAMED static void draw(void) {
    pthread_mutex_lock(&tiles), pthread_mutex_unlock(&tiles);
    RETURN;
}

THREAD(idle) {
    for (;;) sem_wait(&jobs);
    return NULL;
}

THREAD(plan_route) {
    pthread_mutex_lock(&routes), sem_post(&reached), draw();
    return NULL;
}

/* A worker of a pool polls its client while it works, which makes it look like a loop. */
THREAD(work_in_pool) {
    for (;;) sem_wait(&jobs), poll(&(struct pollfd){.fd = 0}, 1, 1);
    return NULL;
}

static void burst(void) {
    for (int job = 0; job < 2000; job++) sem_post(&jobs);
}

/* One thread waits for work while it holds the lock, and the others wait for their turn. */
THREAD(take_turns) {
    for (;;) pthread_mutex_lock(&tiles), sem_wait(&jobs), pthread_mutex_unlock(&tiles);
    return NULL;
}

NAMED static void ask_backend(void) {
    int ends[2];
    if (pipe(ends) == 0 && read(ends[0], ends, 1)) RETURN;
}

THREAD(ask_in_pool) {
    for (;;) sem_wait(&jobs), ask_backend();
    return NULL;
}

THREAD(serve_briefly) {
    struct epoll_event event;
    int queue = epoll_create1(0);
    for (int turn = 0; turn < 40; turn++) epoll_wait(queue, &event, 1, 10);
    close(queue);
    return NULL;
}

/* Copies of one loop run at different speeds, by where they lie. So known shares need a single one. */
NAMED static void count_to(int millions) { COUNT_TO(millions); }

NAMED static void work_for(long length) { COMPUTE(length); }

THREAD(answer) {
    work_for(30000);
    return NULL;
}

NAMED static void accept_one(void) { work_for(10000); RETURN; }

NAMED static void parse(void) { count_to(3); RETURN; }

NAMED static void render(void) { count_to(1); RETURN; }

THREAD(be_busy) {
    for (sem_wait(&jobs);;) parse(), render();
    return NULL;
}

/* The C library has a function of this name too. */
NAMED void step(int is_slow) {
    if (is_slow) usleep(50000);
    RETURN;
}

NAMED static void call_often(void) {
    for (long next = micros(CLOCK_MONOTONIC);; next += 1000000 / amount) {
        while (micros(CLOCK_MONOTONIC) < next) {
        }
        step(0);
    }
}

NAMED static void remember(void) {
    char *block = malloc(200000);
    memset(block, 1, 200000);
    __asm__ volatile("" : : "r"(block) : "memory");
}

static void stay_on_one_cpu(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

/* Another process keeps this one's CPU busy, with threads that have names of their own. */
static void start_rivals(void) {
    stay_on_one_cpu();
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, 9), prctl(PR_SET_NAME, "rival");
        start(spin, amount), pause();
    }
}

static void give_way(void) {
    for (long end = micros(CLOCK_MONOTONIC) + 300000; micros(CLOCK_MONOTONIC) < end;) sched_yield();
}

static void ready(void) { puts("ready"); }

#define HABIT(name) if (strcmp(arguments[1], name) == 0)

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    amount = count > 2 ? atol(arguments[2]) : 0;
    HABIT("usual") ready(), serve(crunch);
    HABIT("crowded") start_rivals(), ready(), serve(crunch);
    HABIT("outrun") start_rivals(), ready(), serve(give_way);
    HABIT("second_queue") ready(), serve(ask_again_and_again);
    HABIT("moves") ready(), serve(NULL), serve_by_poll(10);
    HABIT("ends") ready(), serve(NULL), spin(NULL);
    HABIT("long_poll") ready(), serve_by_poll(2000);
    HABIT("spins") queue_of_stdin(), ready(), spin(NULL);
    HABIT("pool") start(work_in_pool, 4), ready(), serve(burst);
    HABIT("turns") start(take_turns, 4), ready(), serve(burst);
    HABIT("laggard") start(ask_in_pool, 5), sem_post(&jobs), ready(), serve(crunch);
    HABIT("calls") ready(), call_often();
    HABIT("stuck") {
        start(report_metrics, 1), start(load_tiles, 1), sem_wait(&reached);
        ready(), draw(), serve(crunch);
    }
    HABIT("deadlock") {
        start(idle, 300), pthread_mutex_lock(&tiles), start(plan_route, 1), sem_wait(&reached);
        ready(), pthread_mutex_lock(&routes);
    }
    HABIT("join") {
        pthread_mutex_lock(&tiles), pthread_create(&first_thread, NULL, plan_route, NULL);
        ready(), pthread_join(first_thread, NULL);
    }
    HABIT("locks") {
        int file = open(arguments[2], O_RDWR | O_CREAT, 0666);
        ready(), flock(file, LOCK_EX), puts("locked"), pause();
    }
    HABIT("churn") for (ready();; usleep(20000)) start(serve_briefly, 1);
    HABIT("jobs") {
        for (ready();; pthread_join(first_thread, NULL)) {
            accept_one(), pthread_create(&first_thread, NULL, answer, NULL);
        }
    }
    HABIT("busy") {
        /* So many threads would starve the tests beside this one. A session is scheduled as one group. */
        setsid(), setpriority(PRIO_PROCESS, 0, amount < 100 ? 10 : 19);
        for (start(be_busy, amount); amount-- > 0;) sem_post(&jobs);
        ready(), pause();
    }
    HABIT("grows") {
        for (int block = 0; block < 160; block++) remember();
        ready();
        for (int block = 0; block < 200; block++) poll(&(struct pollfd){.fd = 0}, 1, 25), remember();
        serve(crunch);
    }
    return 2;
}
