/* Plays a JIT compiler on x86-64. main calls outer, which has a frame and calls leaf for ever, and
 * leaf has no frame. With OWN_FRAME it has one, but leaves the frame pointer alone. It prints their
 * lines for the perf map. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* push rbp; mov rbp, rsp; again: call leaf; jmp again */
#define OUTER "\x55\x48\x89\xe5\xe8\x02\x00\x00\x00\xeb\xf9"
#ifdef OWN_FRAME
/* push 0; mov ecx, 1 << 24; again: dec ecx; jnz again; pop rax; ret */
#define LEAF "\x6a\x00\xb9\x00\x00\x00\x01\xff\xc9\x75\xfc\x58\xc3"
#else
/* mov ecx, 1 << 24; again: dec ecx; jnz again; ret */
#define LEAF "\xb9\x00\x00\x00\x01\xff\xc9\x75\xfc\xc3"
#endif

int main(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void (*outer)(void);
    memcpy(code, OUTER LEAF, sizeof OUTER LEAF);
    memcpy(&outer, &code, sizeof code);
    printf("%p %zx outer\n", (void *)code, sizeof OUTER - 1);
    printf("%p %zx leaf\n", (void *)(code + sizeof OUTER - 1), sizeof LEAF - 1);
    fflush(stdout);
    outer();
    return 1;
}
