/* For each line on stdin, it makes 200 ticks. `search` runs only in one scope, `draw` in another. */
#define _GNU_SOURCE
#include <profmon.h>
#include <stdio.h>

#define WORK(name) \
    __attribute__((noipa)) static void name(void) { \
        for (volatile int turn = 0; turn < 5000000; turn++) { \
        } \
    }
WORK(search) WORK(draw)

int main(void) {
    profmon_start();
    for (int ticks = 1; ticks == 1 || getchar() != EOF; ticks = 200) {
        for (int tick = 0; tick < ticks; tick++) {
            PROFMON_TICK("frame", 0);
            {
                PROFMON_SCOPE("plan");
                search();
            }
            PROFMON_SCOPE("render");
            draw();
        }
        puts("done"), fflush(stdout);
    }
    return 0;
}
