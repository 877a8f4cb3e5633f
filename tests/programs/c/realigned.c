/* Allocates below two functions that each have an over-aligned local and a variable-length array.
 * GCC describes their frames with DWARF expressions. */
#include "pause.h"
#include <profmon.h>
#include <stdlib.h>

PROFMON_COUNT_HEAP;

static void *volatile kept;

#define REALIGNED(name, call) \
    __attribute__((noinline, noclone)) static void name(int length) { \
        _Alignas(64) char aligned[64]; \
        char array[length]; \
        __asm__ volatile("" : : "r"(aligned), "r"(array) : "memory"); \
        call; \
        __asm__ volatile("" : : "r"(aligned), "r"(array) : "memory"); \
    }

REALIGNED(inner, kept = malloc(64 << 20))
REALIGNED(outer, inner(length + 100))

int main(int count, char **arguments) {
    (void)arguments;
    profmon_start();
    outer(count * 1000);
    pause_at("ready");
    return 0;
}
