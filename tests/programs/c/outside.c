/* Without a probe: holds memory in the way that its first argument names. */
#define _DEFAULT_SOURCE
#include "pause.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *volatile kept;

int main(int count, char **arguments) {
    if (strcmp(arguments[1], "pool") == 0) {
        kept = mmap(NULL, 500 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(kept, 1, 500 << 20);
    } else if (strcmp(arguments[1], "untouched") == 0) {
        kept = malloc(1 << 30);
    } else {
        int file = open(arguments[count - 1], O_RDONLY);
        size_t size = (size_t)lseek(file, 0, SEEK_END);
        const volatile char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
        for (size_t at = 0; at < size; at += 4096) {
            (void)pages[at];
        }
    }
    printf("%d\n", (int)getpid());
    pause_at("ready");
    return 0;
}
