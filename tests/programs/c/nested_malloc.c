/* An allocator whose functions call each other through the loader, as musl's do.
 * With WITH_SIZES it has `malloc_usable_size`. With CALLOC_FIRST its `malloc` calls `calloc`. */
#include <stddef.h>
#include <string.h>

void *__libc_calloc(size_t, size_t);
void __libc_free(void *);
void *malloc(size_t), *calloc(size_t, size_t), free(void *);

static void *take(size_t size) {
    size_t *header = __libc_calloc(1, size + 16);
    header[1] = size;
    return header + 2;
}

static size_t size_of(void *block) { return block ? ((size_t *)block)[-1] : 0; }

#ifdef CALLOC_FIRST
void *malloc(size_t size) { return calloc(1, size); }
void *calloc(size_t count, size_t size) { return take(count * size); }
#else
void *malloc(size_t size) { return take(size); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
#endif

void *aligned_alloc(size_t alignment, size_t size) { return (void)alignment, malloc(size); }

void free(void *block) { __libc_free(block ? (size_t *)block - 2 : NULL); }

void *realloc(void *block, size_t size) {
    void *moved = malloc(size);
    memcpy(moved, block, size_of(block) < size ? size_of(block) : size);
    free(block);
    return moved;
}

#ifdef WITH_SIZES
size_t malloc_usable_size(void *block) { return size_of(block); }
#endif
