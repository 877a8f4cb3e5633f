/* A plugin with a probe and thread-local storage of its own. Each call counts once. */
#include <profmon.h>

static _Thread_local volatile char buffer[4096];

void work(void) {
    profmon_start();
    PROFMON_SCOPE("work");
    buffer[0] = 1;
    PROFMON_COUNTER_ADD("calls", 1);
    PROFMON_GAUGE_SET("ratio", 0.75);
}
