/* Leaks 8 MiB from 100 calls deep, and 4 MiB from `main`. Counts under two names of 300 bytes that
 * differ only in the last. */
#include <profmon.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PROFMON_COUNT_HEAP;

static void *volatile kept;

__attribute__((noipa)) static void descend(int depth) {
    if (depth) descend(depth - 1); else kept = malloc(8 << 20);
    __asm__ volatile("");
}

int main(void) {
    profmon_start();
    descend(100);
    kept = malloc(4 << 20);
    char name[301] = {0};
    memset(name, 'n', 300);
    for (int last = 1; last <= 2; last++) {
        name[299] = (char)('0' + last);
        profmon_counter_add(profmon_name_new(name), PROFMON_UNIT_COUNT, (uint64_t)last);
    }
    puts("ready"), fflush(stdout);
    return getchar() == EOF ? 0 : 1;
}
