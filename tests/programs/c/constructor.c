/* A library that starts the probe before `main`. It also holds `main`, which pauses and returns 3. */
#include <profmon.h>
#include <stdio.h>

__attribute__((constructor)) static void start(void) { profmon_start(); }

int main(void) {
    puts("ready"), fflush(stdout);
    getchar();
    return 3;
}
