/* Has no probe. For each line on stdin it loads the library in its argument and calls it on two
 * threads, or else unloads it. Then it prints its own size in pages. */
#include "pause.h"
#include <dlfcn.h>
#include <pthread.h>

static void (*work)(void);

static void *work_on_thread(void *nothing) {
    work();
    return nothing;
}

int main(int count, char **arguments) {
    char pages[32] = "ready";
    void *plugin = NULL;
    while (pause_at(pages)) {
        if (plugin) {
            dlclose(plugin);
            plugin = NULL;
        } else {
            pthread_t thread;
            plugin = dlopen(arguments[count - 1], RTLD_NOW);
            *(void **)&work = dlsym(plugin, "work");
            work();
            pthread_create(&thread, NULL, work_on_thread, NULL);
            pthread_join(thread, NULL);
        }
        FILE *sizes = fopen("/proc/self/statm", "r");
        if (fscanf(sizes, "%31s", pages) != 1) return 1;
        fclose(sizes);
    }
    return 0;
}
