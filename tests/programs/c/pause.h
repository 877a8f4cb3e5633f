#include <stdio.h>

/* Prints a word, and waits for a line from the test. Returns 0 at stdin's end. */
static inline int pause_at(const char *word) {
    char line[64];
    puts(word);
    fflush(stdout);
    return fgets(line, sizeof line, stdin) != NULL;
}
