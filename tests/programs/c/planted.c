/* Plants one stall for each line that it reads, as `mutex 3`: the kind, and which of five functions it
 * is in. It answers with the number of that tick. Its arguments are the microseconds of a usual tick
 * and of a stall, and a folder on a disk.
 *
 * On a busy machine, a wait for a CPU can outweigh the stall. The scheduler's totals tell of that, and
 * the stall is then planted again. If that happens every time, the answer is `disturbed`. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <profmon.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define MUST(call) ((call) < 0 ? (perror(#call), exit(1)) : (void)0)
#define IS(name) (strcmp(kind, name) == 0)
enum { PAGE = 4096, FILE_BYTES = 16 << 20, MOST_ATTEMPTS = 32 };

static long stall_micros;
static char kind[32], *file_pages;
static int data, uncached, lock_file, sockets[2], bytes[2];
/* The helper thread and the other process each read orders from one pipe, and answer on another. */
static int to_helper[2], to_other[2], answers[2];
static pthread_mutex_t tiles = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t loaded = PTHREAD_COND_INITIALIZER;
static atomic_int is_done;
static pthread_t helper_thread;

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long waited_for_a_cpu(void) {
    long run, delay;
    FILE *totals = fopen("/proc/thread-self/schedstat", "r");
    MUST(totals && fscanf(totals, "%ld %ld", &run, &delay) == 2 ? 0 : -1);
    fclose(totals);
    return delay / 1000;
}

/* A clock that stands still while the thread waits for a CPU. */
static long own_micros(void) { return micros(CLOCK_MONOTONIC) - waited_for_a_cpu(); }

static void say(int descriptor) { MUST(write(descriptor, "", 1)); }

static int hear(int descriptor) { return read(descriptor, &(char){0}, 1) == 1; }

NAMED static void compute(long length) {
    for (long end = micros(CLOCK_THREAD_CPUTIME_ID) + length; micros(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (volatile int turn = 0; turn < 5000; turn++) {
        }
    }
}

/* What the helper and the other process do while they keep the main thread waiting. */
NAMED static void hold_up(void) {
    say(answers[1]);
    usleep(stall_micros);
    __asm__ volatile("");
}

static void *help(void *unused) {
    prctl(PR_SET_NAME, "helper");
    while (hear(to_helper[0])) {
        if (IS("mutex")) {
            pthread_mutex_lock(&tiles), hold_up(), pthread_mutex_unlock(&tiles);
        } else if (IS("rwlock")) {
            pthread_rwlock_wrlock(&index_lock), hold_up(), pthread_rwlock_unlock(&index_lock);
        } else if (IS("condition")) {
            hold_up();
            pthread_mutex_lock(&inner);
            is_done = 1;
            pthread_mutex_unlock(&inner);
            pthread_cond_signal(&loaded);
        } else if (IS("competition")) {
            say(answers[1]), compute(stall_micros);
            is_done = 1;
        } else {
            hold_up(), say(IS("pipe") ? bytes[1] : sockets[1]);
        }
    }
    return unused;
}

/* The other process. The byte that it reads says what to do. */
static void be_the_other_process(const char *folder) {
    char order;
    prctl(PR_SET_NAME, "other");
    close(to_other[1]);
    int own = openat(open(folder, O_PATH), "lock", O_RDWR);
    while (read(to_other[0], &order, 1) == 1) {
        if (order == 'f') {
            flock(own, LOCK_EX), hold_up(), flock(own, LOCK_UN);
        } else {
            kill(getppid(), SIGSTOP), usleep(stall_micros), kill(getppid(), SIGCONT), say(answers[1]);
        }
    }
    _exit(0);
}

static void evict(void) {
    madvise(file_pages, FILE_BYTES, MADV_DONTNEED);
    posix_fadvise(data, 0, FILE_BYTES, POSIX_FADV_DONTNEED);
}

/* Outside the tick, so that the stall is all there is in it. */
static void prepare(void) {
    is_done = 0;
    if (IS("flock")) {
        MUST(write(to_other[1], "f", 1)), hear(answers[0]);
    } else if (IS("mutex") || IS("rwlock") || IS("condition") || IS("pipe") || IS("socket")) {
        say(to_helper[1]), hear(answers[0]);
    } else if (IS("major_fault")) {
        evict();
    }
}

NAMED static void stall(void) {
    long end = own_micros() + stall_micros;
    if (IS("work")) {
        compute(stall_micros);
    } else if (IS("sleep")) {
        usleep(stall_micros);
    } else if (IS("mutex")) {
        pthread_mutex_lock(&tiles), pthread_mutex_unlock(&tiles);
    } else if (IS("rwlock")) {
        pthread_rwlock_rdlock(&index_lock), pthread_rwlock_unlock(&index_lock);
    } else if (IS("condition")) {
        for (pthread_mutex_lock(&inner); !is_done;) {
            pthread_cond_wait(&loaded, &inner);
        }
        pthread_mutex_unlock(&inner);
    } else if (IS("pipe") || IS("socket")) {
        hear(IS("pipe") ? bytes[0] : sockets[0]);
    } else if (IS("flock")) {
        flock(lock_file, LOCK_EX), flock(lock_file, LOCK_UN);
    } else if (IS("child")) {
        pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_NAME, "child"), usleep(stall_micros), _exit(0);
        }
        waitpid(child, NULL, 0);
    } else if (IS("disk")) {
        static _Alignas(PAGE) char block[4 << 20];
        while (own_micros() < end) {
            MUST(pwrite(uncached, block, sizeof block, 0)), fdatasync(uncached);
        }
    } else if (IS("major_fault")) {
        for (long at = 0; at % (64 * PAGE) || own_micros() < end; at = (at + PAGE) % FILE_BYTES) {
            (void)*(volatile char *)&file_pages[at];
            if (at == FILE_BYTES - PAGE) evict();
        }
    } else if (IS("minor_faults")) {
        while (own_micros() < end) {
            char *pages = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int at = 0; at < 1 << 20; at += PAGE) {
                *(volatile char *)&pages[at] = 1;
            }
            munmap(pages, 1 << 20);
        }
    } else if (IS("competition")) {
        for (say(to_helper[1]); !is_done;) {
            sched_yield();
        }
        hear(answers[0]);
    } else if (IS("stop")) {
        MUST(write(to_other[1], "s", 1)), hear(answers[0]);
    }
    __asm__ volatile("");
}

/* The last statement keeps the compiler from turning the call into a jump. */
#define PLACE(number) \
    NAMED static void place_##number(long length, int stalls) { \
        compute(length); \
        if (stalls) stall(); \
        __asm__ volatile(""); \
    }
PLACE(0) PLACE(1) PLACE(2) PLACE(3) PLACE(4)

NAMED static void control(long length, int place) {
    void (*const places[])(long, int) = {place_0, place_1, place_2, place_3, place_4};
    PROFMON_TICK("control", 15000000);
    for (int index = 0; index < 5; index++) {
        places[index](length / 5, index == place);
    }
}

/* Makes the helper and the main thread share one CPU, or lets them use all again. */
static void crowd(int onto_one_cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    if (!onto_one_cpu) {
        sched_getaffinity(getppid(), sizeof cpus, &cpus);
    }
    sched_setaffinity(0, sizeof cpus, &cpus), pthread_setaffinity_np(helper_thread, sizeof cpus, &cpus);
}

static void set_up(const char *folder) {
    /* Where Yama is on, this grants what an ordinary user has without it. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    MUST(lock_file = openat(open(folder, O_PATH), "lock", O_RDWR | O_CREAT, 0600));
    MUST(data = openat(open(folder, O_PATH), "data", O_RDWR | O_CREAT, 0600));
    MUST(write(data, calloc(1, FILE_BYTES), FILE_BYTES)), fsync(data);
    /* A write through the page cache to a fast disk is more copying than waiting. */
    uncached = openat(open(folder, O_PATH), "data", O_RDWR | O_DIRECT);
    uncached = uncached < 0 ? data : uncached;
    file_pages = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, data, 0);
    madvise(file_pages, FILE_BYTES, MADV_RANDOM);
    MUST(pipe(to_other)), MUST(pipe(answers)), MUST(pipe(bytes));
    if (fork() == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY), be_the_other_process(folder);
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (void *)&address, sizeof address)), MUST(listen(listener, 1));
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    MUST(connect(sockets[0] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address));
    MUST(sockets[1] = accept(listener, NULL, NULL)), MUST(pipe(to_helper));
    pthread_create(&helper_thread, NULL, help, NULL);
}

int main(int count, char **arguments) {
    long length = count > 3 ? atol(arguments[1]) : 0, number = 0;
    int place = -1, is_clean = 1;
    stall_micros = atol(arguments[2]);
    set_up(arguments[3]);
    MUST(profmon_start());
    do {
        for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
            for (int usual = 0; usual < (place < 0 ? 32 : 4 + 1000 / length); usual++, number++) {
                control(length, -1), usleep(500);
            }
            crowd(IS("competition")), prepare();
            long before = waited_for_a_cpu(), start = micros(CLOCK_MONOTONIC);
            control(length, place), number++;
            long waited = waited_for_a_cpu() - before, took = micros(CLOCK_MONOTONIC) - start;
            crowd(0);
            /* More work is the cause, however long it then waits for a CPU. */
            int may_wait = IS("competition") || IS("work") || IS("minor_faults") || IS("disk") || IS("major_fault");
            is_clean = (may_wait || waited < stall_micros / 3) && took > length + stall_micros * 4 / 5;
            if (place < 0 || is_clean) {
                break;
            }
        }
        place < 0 || is_clean ? printf("%ld\n", number) : puts("disturbed"), fflush(stdout);
    } while (scanf("%31s %d", kind, &place) == 2);
    return 0;
}
