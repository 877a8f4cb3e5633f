/* Holds 90, 70 and 60 MiB from three functions at one moment, in blocks of the size that its
 * argument gives. Before and after that, two others each hold 150 MiB alone. No page is touched,
 * so with large blocks the peak lasts only microseconds. It also maps 48 MiB and returns 16. */
#define _GNU_SOURCE
#include "pause.h"
#include <stdlib.h>
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)

static void *volatile blocks[1 << 18];
static size_t held, size;

#define SITE(name, mib) \
    __attribute__((noipa)) static void name(void) { \
        for (size_t bytes = 0; bytes < mib * MIB; bytes += size) { \
            blocks[held++] = malloc(size); \
        } \
    }

SITE(warm_up, 150)
SITE(read_input, 90)
SITE(build_index, 70)
SITE(sort_rows, 60)
SITE(write_output, 150)

static void free_all(void) {
    while (held > 0) {
        free(blocks[--held]);
    }
}

__attribute__((noipa)) static void make_arena(void) {
    char *arena = mmap(NULL, 48 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(arena + 16 * MIB, 16 * MIB);
    blocks[0] = arena;
}

int main(int count, char **arguments) {
    size = count > 1 ? (size_t)atol(arguments[1]) : 4096;
    make_arena();
    warm_up();
    free_all();
    read_input();
    build_index();
    sort_rows();
    if (count > 2) {
        pause_at("full");
    }
    free_all();
    write_output();
    free_all();
    return 0;
}
