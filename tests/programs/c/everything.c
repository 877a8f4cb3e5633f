/* Uses all of profmon.h from C. */
#include "pause.h"
#include <profmon.h>
#include <stdlib.h>

PROFMON_COUNT_HEAP;

static void *volatile kept;

__attribute__((noinline)) static void keep_a_map(void) { kept = malloc(40 << 20); }

static int plan(int round) {
    PROFMON_SCOPE("plan");
    if (round % 2 == 0) {
        return 0;
    }
    PROFMON_SCOPE("search");
    return 1;
}

int main(void) {
    if (profmon_start() != 0) {
        puts(profmon_start_error());
        return 1;
    }
    for (int round = 0; round < 100; round++) {
        PROFMON_TICK_BEGIN("control", 10000000);
        PROFMON_COUNTER_ADD("searches", plan(round));
        PROFMON_TICK_END();
        PROFMON_TICK("vision", 0);
    }
    PROFMON_GAUGE_SET("lowest", INT64_MIN);
    PROFMON_GAUGE_SET("ratio", 0.25);
    PROFMON_GAUGE_ADD("ratio", 0.5);
    PROFMON_MARK("loaded map %d", 7);

    char text[16];
    snprintf(text, sizeof text, "camera-%d", 2);
    profmon_counter_add(profmon_name_new(text), PROFMON_UNIT_BYTES, 4096);
    profmon_interval_end(profmon_interval_begin(PROFMON_NAME("parse")), 1000);
    {
        PROFMON_REGION("load");
        keep_a_map();
    }
    pause_at("ready");
    return 0;
}
