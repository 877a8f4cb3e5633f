/* Plays a JIT compiler: it copies a function into anonymous memory, and prints the line for the perf
 * map. Each line on stdin makes one tick sleep below that copy, and the tick's number is printed. */
#define _GNU_SOURCE
#include <poll.h>
#include <profmon.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int callback(void);
extern char __start_pattern[], __stop_pattern[];

__attribute__((section("pattern"), used)) static int original(callback *call) { return call() + 1; }

static int nap(void) { return usleep(300000) + 1; }

int main(void) {
    size_t size = (size_t)(__stop_pattern - __start_pattern);
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int (*compiled)(callback *);
    /* As in real engines, a header comes before the code. */
    code += 64;
    memcpy(code, __start_pattern, size);
    __builtin___clear_cache(code, code + size);
    memcpy(&compiled, &code, sizeof code);
    profmon_start();
    for (int number = 1;; number++) {
        struct pollfd input = {.fd = 0, .events = POLLIN};
        char line[16];
        int is_slow = poll(&input, 1, 5) > 0;
        if (is_slow && read(0, line, sizeof line) <= 0) return 0;
        PROFMON_TICK_BEGIN("control", 5000000);
        if (is_slow) compiled(nap);
        PROFMON_TICK_END();
        if (number == 20) printf("%lx %zx JS:*render /srv/page.js:41:9\n", (unsigned long)code, size);
        if (is_slow) printf("%d\n", number);
        fflush(stdout);
    }
}
