/* Runs a shell without the probe, through the function that the argument names. There are more
 * arguments than registers. The first call fails, and has to return. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORDS "sh", "-c", "echo $WORD $*", "sh", "1", "2", "3", "4", "5", "6", (char *)NULL

static int replace(const char *function, const char *path) {
    char *words[] = {WORDS}, *variables[] = {"WORD=given", NULL};
    if (!strcmp(function, "execl")) return execl(path, WORDS);
    if (!strcmp(function, "execlp")) return execlp(strrchr(path, '/') + 1, WORDS);
    if (!strcmp(function, "execle")) return execle(path, WORDS, variables);
    return execveat(AT_FDCWD, path, words, variables, 0);
}

int main(int count, char **arguments) {
    unsetenv("LD_PRELOAD");
    setenv("WORD", "inherited", 1);
    if (replace(arguments[count - 1], "/missing") != -1 || errno != ENOENT) return 1;
    return replace(arguments[count - 1], "/bin/sh");
}
