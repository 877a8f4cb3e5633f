/* Sleeps with the 32-bit system call whose number is that of `sync` in a 64-bit process. */
void _start(void) {
    for (long length[2] = {100, 0}, call;;) {
        __asm__ volatile("int $0x80" : "=a"(call) : "a"(162), "b"(length), "c"(0) : "memory");
    }
}
