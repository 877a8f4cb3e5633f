/* Runs the loop of a library on a second thread. Each line on stdin is a command and a library's path,
 * and is answered once the loop of that library has taken the place of the one before.
 *   load   only loads the library
 *   move   also copies its code to anonymous memory, as programs do that want huge pages
 *   leave  loads the library after the main thread has ended */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static char command[16], path[4096];
static atomic_int is_stopped;
static void *library;
static pthread_t main_thread;

static int move_code(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int index = 0; index < module->dlpi_phnum; index++) {
        const ElfW(Phdr) *part = &module->dlpi_phdr[index];
        if (strcmp(module->dlpi_name, path) || part->p_type != PT_LOAD || !(part->p_flags & PF_X))
            continue;
        void *code = (void *)(module->dlpi_addr + part->p_vaddr);
        void *copy = mmap(NULL, part->p_memsz, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(copy, code, part->p_memsz);
        mprotect(copy, part->p_memsz, PROT_READ | PROT_EXEC);
        mremap(copy, part->p_memsz, part->p_memsz, MREMAP_MAYMOVE | MREMAP_FIXED, code);
    }
    return 0;
}

static void *run_loop(void *unused) {
    void (*serve)(atomic_int *);
    if (!strcmp(command, "leave")) pthread_join(main_thread, NULL);
    library = dlopen(path, RTLD_NOW);
    *(void **)&serve = dlsym(library, "serve");
    if (!strcmp(command, "move")) dl_iterate_phdr(move_code, NULL);
    printf("%p\n", *(void **)&serve);
    fflush(stdout);
    serve(&is_stopped);
    return unused;
}

int main(void) {
    pthread_t loop;
    main_thread = pthread_self();
    for (int count = 0; scanf("%15s %4095s", command, path) == 2; count++) {
        if (count > 0) {
            is_stopped = 1;
            pthread_join(loop, NULL);
            dlclose(library);
            is_stopped = 0;
        }
        pthread_create(&loop, NULL, run_loop, NULL);
        if (!strcmp(command, "leave")) pthread_exit(NULL);
    }
    return 0;
}
