/* Loads each library in its arguments, and calls it on the main thread and on a new one. */
#include "pause.h"
#include <dlfcn.h>
#include <pthread.h>

static void (*work)(void);

static void *work_on_thread(void *nothing) {
    work();
    return nothing;
}

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        pthread_t thread;
        void *plugin = dlopen(arguments[index], RTLD_NOW);
        if (!plugin) {
            pause_at(dlerror());
            return 1;
        }
        *(void **)&work = dlsym(plugin, "work");
        work();
        pthread_create(&thread, NULL, work_on_thread, NULL);
        pthread_join(thread, NULL);
    }
    pause_at("ready");
    return 0;
}
