/* A library that computes for 150 ms. `-DNAME=…` names the function in which it does. */
#define _GNU_SOURCE
#include <time.h>

__attribute__((noipa)) static void NAME(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC * 15 / 100; clock() < end;) {
        for (volatile int turn = 0; turn < 20000; turn++) {
        }
    }
}

void spin(void) {
    NAME();
    __asm__ volatile("");
}
