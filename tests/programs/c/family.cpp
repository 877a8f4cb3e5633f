// Without a probe: takes and frees a block in every way, as often as its argument says.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>

struct alignas(256) Aligned {
    char bytes[256];
};

template <typename Block> static Block *used(Block *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

// It makes 16 allocations.
static void each_way() {
    void *block = nullptr;
    free(used(malloc(100)));
    free(used(calloc(10, 10)));
    free(used(realloc(used(malloc(100)), 100000)));
    free(used(reallocarray(nullptr, 10, 10)));
    free(used(aligned_alloc(64, 128)));
    free(used(memalign(64, 100)));
    free(used(posix_memalign(&block, 64, 100) == 0 ? block : nullptr));
    free(used(valloc(100)));
    free(used(pvalloc(100)));
    free(used(strdup(used("text"))));
    delete used(new int);
    delete[] used(new char[1 << 20]);
    delete used(new (std::nothrow) int);
    delete used(new Aligned);
    delete[] used(new (std::nothrow) Aligned[3]);
}

int main(int count, char **arguments) {
    for (int round = atoi(arguments[count - 1]); round > 0; round--) {
        each_way();
    }
}
