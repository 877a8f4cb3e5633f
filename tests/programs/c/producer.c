/* Computes for 30 ms in `make_item`, writes a line, and starts again. */
#include <stdio.h>
#include <time.h>

__attribute__((noipa)) static void make_item(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 100; clock() < end;) {
        for (volatile int turn = 0; turn < 100000; turn++) {
        }
    }
}

int main(void) {
    while (make_item(), puts("item") >= 0 && fflush(stdout) == 0) {
    }
    return 0;
}
