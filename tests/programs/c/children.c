/* Without a probe: holds 3 MiB, with three short children of which each ends in another way. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

int main(int count, char **arguments) {
    if (count > 1) {
        kept = malloc(30 << 20);
        return 0;
    }
    for (int child = 0; child < 3; child++) {
        if (fork() == 0) {
            kept = malloc((size_t)(child + 1) * (5 << 20));
            if (child == 0) {
                _exit(7);
            } else if (child == 1) {
                raise(SIGKILL);
            }
            execl(arguments[0], "replacement", "again", (char *)NULL);
        }
        wait(NULL);
    }
    kept = malloc(3 << 20);
    return 0;
}
