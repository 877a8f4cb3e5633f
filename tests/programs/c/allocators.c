/* Keeps 1,000 blocks of 64 KiB, and takes and frees others in every way that its allocator offers.
 * It prints how many blocks it took, and the allocators whose own functions it can see.
 * It is C and C++, and also a plugin whose `main` another program calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef COUNT_HEAP
#include <profmon.h>
PROFMON_COUNT_HEAP;
#endif

#ifdef __cplusplus
#include <new>
#define OPTIONAL extern "C" __attribute__((weak))
#else
#define OPTIONAL __attribute__((weak))
#endif

OPTIONAL void *mallocx(size_t, int);
OPTIONAL void *rallocx(void *, size_t, int);
OPTIONAL size_t xallocx(void *, size_t, size_t, int);
OPTIONAL void dallocx(void *, int);
OPTIONAL void sdallocx(void *, size_t, int);
OPTIONAL void *tc_malloc(size_t);
OPTIONAL void *tc_realloc(void *, size_t);
OPTIONAL void tc_free_sized(void *, size_t);
OPTIONAL void *mi_zalloc(size_t);
OPTIONAL void *mi_malloc_aligned(size_t, size_t);
OPTIONAL void *mi_reallocn(void *, size_t, size_t);
OPTIONAL void mi_free_size(void *, size_t);

enum { SIZE = 65536 };
static long taken;

static void *took(void *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    taken++;
    return block;
}

static void take_and_free(void) {
    free(took(realloc(took(calloc(2, SIZE)), SIZE)));
    free(took(aligned_alloc(256, SIZE)));
    if (sdallocx) {
        sdallocx(took(malloc(SIZE)), SIZE, 0);
        free(took(rallocx(took(mallocx(SIZE, 0)), 2 * SIZE, 0)));
        void *block = took(malloc(2 * SIZE));
        taken += xallocx(block, SIZE, 0, 0) != 2 * SIZE;
        dallocx(block, 0);
    }
    if (tc_malloc) {
        tc_free_sized(took(malloc(SIZE)), SIZE);
        free(took(tc_realloc(took(tc_malloc(SIZE)), 2 * SIZE)));
    }
    if (mi_zalloc) {
        mi_free_size(took(malloc(SIZE)), SIZE);
        free(took(mi_reallocn(took(mi_zalloc(SIZE)), 2, SIZE)));
        free(took(mi_malloc_aligned(100, 4096)));
    }
#ifdef __cplusplus
    const std::align_val_t wide{256};
    operator delete(took(operator new(SIZE)));
    operator delete(took(operator new(SIZE)), SIZE);
    operator delete[](took(operator new[](SIZE, std::nothrow)), std::nothrow);
    operator delete(took(operator new(SIZE, wide)), SIZE, wide);
    operator delete[](took(operator new[](SIZE, wide, std::nothrow)), wide);
#endif
}

__attribute__((noinline)) static void keep(void) {
#ifdef __cplusplus
    took(new char[SIZE]);
#else
    took(malloc(SIZE));
#endif
}

int main(void) {
#ifdef COUNT_HEAP
    profmon_start();
#endif
    for (int round = 0; round < 1000; round++) {
        keep();
        take_and_free();
    }
    printf("%ld%s%s%s\n", taken, sdallocx ? " jemalloc" : "", tc_malloc ? " tcmalloc" : "",
           mi_zalloc ? " mimalloc" : "");
    fflush(stdout);
    getchar();
    return 0;
}
