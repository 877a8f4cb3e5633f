/* Loads the library in its argument after a pause, and keeps what that allocates. */
#include "pause.h"
#include <dlfcn.h>
#include <profmon.h>

PROFMON_COUNT_HEAP;

int main(int count, char **arguments) {
    char *(*load_tiles)(void);
    profmon_start();
    pause_at("ready");
    *(void **)&load_tiles = dlsym(dlopen(arguments[count - 1], RTLD_NOW), "load_tiles");
    load_tiles();
    pause_at("loaded");
    return 0;
}
