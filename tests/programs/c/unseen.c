/* Leaks 10 MB. Then it frees 1,000 blocks that it did not get from `malloc`.
 * Its arguments are the way to get those blocks and their size. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *__libc_malloc(size_t);
static void *volatile block;

__attribute__((noinline)) void leak(void) {
    for (int round = 0; round < 1000; round++) {
        block = malloc(10000);
    }
}

int main(int count, char **arguments) {
    void *(*take)(size_t) = __libc_malloc;
    if (strcmp(arguments[1], "dlsym") == 0) {
        *(void **)&take = dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc");
    }
    leak();
    for (int round = 0; round < 1000; round++) {
        free(take((size_t)atoi(arguments[count - 1])));
    }
    return 0;
}
