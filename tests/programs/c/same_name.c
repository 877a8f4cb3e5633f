/* A signal handler opens the scope that it interrupts. Prints how often that scope was opened. */
#define _GNU_SOURCE
#include "pause.h"
#include <profmon.h>
#include <signal.h>
#include <sys/time.h>

#define SIGNALS 5000

static volatile sig_atomic_t handled;

static void work(void) { PROFMON_SCOPE("work"); }

static void interrupt_soon(void) {
    struct itimerval timer = {.it_value = {.tv_usec = 100}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void handler(int number) {
    (void)number;
    work();
    if (++handled < SIGNALS) interrupt_soon();
}

int main(void) {
    char total[32];
    long rounds = 1;
    profmon_start();
    work();
    signal(SIGALRM, handler);
    for (interrupt_soon(); handled < SIGNALS; rounds++) work();
    snprintf(total, sizeof total, "%ld", rounds + SIGNALS);
    pause_at(total);
    return 0;
}
