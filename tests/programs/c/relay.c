/* The program of the fixtures' recording of several processes. It has nested ticks, marks and heap
 * sites, and runs for as many rounds as its argument says. */
#define _POSIX_C_SOURCE 200809L
#include <profmon.h>
#include <stdlib.h>
#include <time.h>

static void *volatile kept;

static void sleep_ms(long ms) { nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL); }

__attribute__((noinline)) static void keep_a_tile(void) { kept = malloc(1 << 20); }

__attribute__((noinline)) static void use_a_buffer(void) {
    kept = malloc(3 << 20);
    free(kept);
    kept = NULL;
}

static void physics(int step) {
    PROFMON_TICK("physics", 0);
    PROFMON_SCOPE("collide");
    profmon_interval solve = profmon_interval_begin(PROFMON_NAME("solve"));
    sleep_ms(1);
    profmon_interval_end(solve, 100 * (step + 1));
}

static void frame(int round) {
    PROFMON_TICK("frame", 50000000);
    physics(0);
    physics(1);
    PROFMON_SCOPE("draw");
    use_a_buffer();
    if (round % 10 == 7) {
        PROFMON_SCOPE("load");
        PROFMON_MARK("tile %d, \"north\"", round);
        keep_a_tile();
        sleep_ms(80);
    }
}

int main(int count, char **arguments) {
    if (count != 2 || profmon_start() != 0) return 1;
    for (int round = 0; round < atoi(arguments[1]); round++) {
        frame(round);
        PROFMON_COUNTER_ADD("frames", 1);
        PROFMON_GAUGE_SET("round", round);
        sleep_ms(60);
    }
    return 0;
}
