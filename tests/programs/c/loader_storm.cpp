// Without a probe: allocates wherever the loader or the unwinder holds a lock, and forks meanwhile.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <link.h>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static void allocate() {
    void *volatile block = malloc(100);
    free(block);
}

static void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    delete[] reinterpret_cast<char *(*)()>(dlsym(library, "load_tiles"))();
    dlclose(library);
}

static void throw_and_catch() {
    try {
        throw std::runtime_error("a text that is too long for a short string");
    } catch (const std::exception &) {
    }
}

static void allocate_under_the_lock() {
    dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return allocate(), 0; }, nullptr);
}

int main(int count, char **arguments) {
    std::atomic<bool> goes_on{true};
    const auto loop = [&](auto work) {
        return std::thread([&goes_on, work] {
            do {
                work();
            } while (goes_on);
        });
    };
    std::thread threads[] = {loop([=] { load(arguments[count - 1]); }), loop(throw_and_catch),
                             loop(allocate_under_the_lock)};
    int finished = 0;
    for (int round = 0; round < 30; round++) {
        if (fork() == 0) {
            for (int block = 0; block < 100; block++) {
                allocate();
            }
            _exit(0);
        }
        int status = 1;
        wait(&status);
        finished += status == 0;
    }
    goes_on = false;
    for (std::thread &thread : threads) {
        thread.join();
    }
    printf("%d children finished\n", finished);
}
