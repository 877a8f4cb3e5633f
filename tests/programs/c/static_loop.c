/* The usual loop, as a program of its own. */
#include "usual_loop.c"

int main(void) {
    atomic_int is_stopped = 0;
    serve(&is_stopped);
    return 0;
}
