/* A stage of a pipeline. It holds as many MiB as its argument says, and passes its input on. */
#include <stdio.h>
#include <stdlib.h>

void *volatile held;

int main(int count, char **arguments) {
    held = malloc(count > 1 ? (size_t)atoi(arguments[1]) << 20 : 1);
    for (int byte; (byte = getchar()) != EOF; fflush(stdout)) putchar(byte);
    return 0;
}
