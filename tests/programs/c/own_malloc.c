/* A library with an allocator of its own, which marks its blocks. */
#include <stddef.h>
#include <string.h>

static _Alignas(16) char pool[1 << 26];
static _Atomic size_t taken;

void *malloc(size_t size) {
    size_t bytes = 16 + (size + 15) / 16 * 16;
    size_t *header = (size_t *)(pool + ((taken += bytes) - bytes));
    header[1] = size;
    return header + 2;
}

size_t malloc_usable_size(void *block) { return ((size_t *)block)[-1]; }

void *calloc(size_t count, size_t size) {
    void *(*volatile not_calloc_again)(size_t) = malloc;
    return not_calloc_again(count * size);
}

void *realloc(void *block, size_t size) {
    size_t before = block ? malloc_usable_size(block) : 0;
    void *moved = malloc(size);
    return block ? memcpy(moved, block, before < size ? before : size) : moved;
}

void free(void *block) { (void)block; }
