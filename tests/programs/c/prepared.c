/* Prepares its main thread deeper in the stack than it has ever been. Then it uses the probe 56 KiB
 * below that, and prints how many page faults that took. */
#define _GNU_SOURCE
#include "pause.h"
#include <profmon.h>
#include <sys/resource.h>

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

__attribute__((noinline)) static void descend(int levels, void (*at_bottom)(void)) {
    volatile char page[4000];
    page[0] = 1;
    if (levels > 0) {
        descend(levels - 1, at_bottom);
    } else {
        at_bottom();
    }
    page[1] = page[0];
}

static void use_probe(void) { PROFMON_COUNTER_ADD("calls", 1); }

static void prepare_and_go_on(void) {
    char line[32];
    if (!profmon_prepare_thread()) {
        pause_at("not prepared");
    }
    long before = faults();
    descend(13, use_probe);
    snprintf(line, sizeof line, "%ld faults", faults() - before);
    pause_at(line);
}

int main(void) {
    profmon_start();
    faults();
    descend(256, prepare_and_go_on);
    return 0;
}
