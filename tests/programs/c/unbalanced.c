/* Ends things wrongly: one way for each line from the test. */
#include "pause.h"
#include <profmon.h>

int main(void) {
    profmon_start();
    pause_at("ready");

    PROFMON_TICK_END();
    pause_at("a tick that never began");

    profmon_scope outer = profmon_scope_begin(PROFMON_NAME("outer"));
    profmon_scope inner = profmon_scope_begin(PROFMON_NAME("inner"));
    profmon_scope_end(outer);
    profmon_scope_end(inner);
    pause_at("scopes out of order");

    profmon_scope_end(outer);
    pause_at("a scope twice");

    for (uint64_t token = 1; token != 0; token <<= 1) {
        profmon_scope made_up = {token};
        profmon_scope_end(made_up);
    }
    pause_at("scopes that never began");

    PROFMON_TICK_BEGIN("cut", 0);
    inner = profmon_scope_begin(PROFMON_NAME("inner"));
    PROFMON_TICK_END();
    profmon_scope_end(inner);
    pause_at("a tick before its scope");

    for (int round = 0; round < 5000; round++) {
        PROFMON_TICK_BEGIN("skipped", 0);
    }
    PROFMON_TICK_END();
    pause_at("ticks that skip their end");

    profmon_region region = profmon_region_start(NULL);
    profmon_region_finish(region);
    profmon_region_finish(region);
    pause_at("a region twice");

    for (int round = 0; round < 10; round++) {
        PROFMON_TICK("control", 0);
        PROFMON_SCOPE("plan");
    }
    pause_at("in order");
    return 0;
}
