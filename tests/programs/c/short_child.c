/* For each line on stdin, a forked child counts once and ends in _exit, as forked children should. */
#define _GNU_SOURCE
#include "pause.h"
#include <profmon.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    profmon_start();
    while (pause_at("ready")) {
        if (fork() == 0) {
            PROFMON_COUNTER_ADD("jobs", 1);
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
