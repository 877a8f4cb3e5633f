/* A library whose functions have names that are also the C++ codes for float and wchar_t. */
#include <stdlib.h>

__attribute__((noinline, noclone)) static char *f(void) {
    char *block = malloc(64 << 20);
    block[0] = 1;
    return block;
}

__attribute__((noinline, noclone)) static char *w(void) {
    char *block = f();
    block[1] = 1;
    return block;
}

char *load_tiles(void) {
    char *block = w();
    block[2] = 1;
    return block;
}
