/* Plays one of the processes that `profmon watch` is tested on: `night ROLE LOCK_FILE`.
 *
 * loop    ticks about 200 times a second with a budget of 400 ms, and takes the file's lock in each
 * holder  has no probe; for each line on stdin, it holds the lock for a second
 * leaker  after a line on stdin, it keeps as many MiB as the line says, from `fill_cache`
 * lone    for each line on stdin, it runs `flush` inside `batch`, and then a million empty scopes
 * forks   for each line on stdin, a child counts and prints its pid, and then aborts if the line is 1
 * crash   has no probe, and crashes at once
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <profmon.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

static int lock;
static void *volatile cache;

static long next_order(void) {
    char line[32];
    puts("ready"), fflush(stdout);
    if (!fgets(line, sizeof line, stdin)) exit(0);
    return atol(line);
}

__attribute__((noipa)) static void append_to_journal(void) {
    PROFMON_SCOPE("$(reboot)");
    flock(lock, LOCK_EX);
    flock(lock, LOCK_UN);
}

__attribute__((noipa)) static void fill_cache(void) {
    char *block = malloc(1 << 20);
    cache = memset(block, 1, 1 << 20);
    profmon_count_allocation(block, 1 << 20);
    usleep(1000);
}

static void loop(void) {
    puts("ready"), fflush(stdout);
    for (;; usleep(5000)) {
        PROFMON_TICK("control", 400000000);
        append_to_journal();
    }
}

static void lone(void) {
    {
        PROFMON_SCOPE("batch");
        PROFMON_SCOPE("flush");
        usleep(30000);
    }
    for (int turn = 0; turn < 1000000; turn++) {
        PROFMON_SCOPE("step");
    }
}

static void fork_child(long aborts) {
    if (fork() == 0) {
        PROFMON_COUNTER_ADD("children", 1);
        printf("%d\n", getpid()), fflush(stdout);
        if (aborts) abort();
        _exit(0);
    }
    wait(NULL);
}

int main(int count, char **words) {
    if (count < 3) return 2;
    const char *role = words[1];
    if (!strcmp(role, "crash")) raise(SIGSEGV);
    lock = open(words[2], O_CREAT | O_RDONLY, 0644);
    if (strcmp(role, "holder")) profmon_start();
    if (!strcmp(role, "loop")) loop();
    for (;;) {
        long order = next_order();
        if (!strcmp(role, "lone")) lone();
        if (!strcmp(role, "forks")) fork_child(order);
        while (!strcmp(role, "leaker") && order-- > 0) fill_cache();
        if (!strcmp(role, "holder")) {
            flock(lock, LOCK_EX);
            sleep(1);
            flock(lock, LOCK_UN);
        }
    }
}
