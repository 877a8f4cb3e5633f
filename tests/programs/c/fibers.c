/* Two fibers take turns on one thread. In its 7th job, fiber 1 works for 600 ms in `decode`.
 * With an argument they use scopes, which is wrong across a switch. */
#define _GNU_SOURCE
#include "pause.h"
#include <profmon.h>
#include <ucontext.h>
#include <unistd.h>

static ucontext_t scheduler, fibers[2];
static char stacks[2][1 << 17];

static void with_requests(int fiber) {
    for (int number = 1;; number++) {
        char label[32];
        profmon_request job = profmon_request_begin(PROFMON_NAME("job"));
        snprintf(label, sizeof label, "fiber %d job %d", fiber, number);
        profmon_request_label(job, label);

        profmon_request_suspend(job);
        swapcontext(&fibers[fiber], &scheduler);
        profmon_request_resume(job);

        profmon_request decode = profmon_request_child(job, PROFMON_NAME("decode"));
        usleep(fiber == 1 && number == 7 ? 600000 : 100);
        profmon_request_end(decode);
        profmon_request_end(job);
    }
}

static void with_scopes(int fiber) {
    for (;;) {
        PROFMON_SCOPE("job");
        swapcontext(&fibers[fiber], &scheduler);
    }
}

int main(int count, char **arguments) {
    (void)arguments;
    profmon_start();
    for (int fiber = 0; fiber < 2; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack = (stack_t){.ss_sp = stacks[fiber], .ss_size = sizeof stacks[0]};
        makecontext(&fibers[fiber], (void (*)(void))(count > 1 ? with_scopes : with_requests), 1, fiber);
    }
    for (volatile int turn = 0; turn < 102; turn++) {
        swapcontext(&scheduler, &fibers[turn % 2]);
    }
    pause_at("ready");
    return 0;
}
