/* Keeps blocks with sizes around those at which glibc gives a block its own mapping.
 * It prints the sum of their usable sizes, and fails if one is less than it asked for. */
#include <malloc.h>
#include <stdio.h>

int main(void) {
    size_t sum = 0;
    for (size_t power = 64; power <= 1 << 20; power *= 2) {
        for (size_t size = power - 40; size <= power + 8; size += 4) {
            size_t usable = malloc_usable_size(malloc(size));
            if (usable < size) {
                return 1;
            }
            sum += usable;
        }
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("%zu\n", sum);
    return 0;
}
