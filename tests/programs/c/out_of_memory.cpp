// `new` fails. The new-handler frees a reserve of 8 MiB, and then an exception is thrown.
// Afterwards the program keeps 3 MiB.
#include <cstdio>
#include <new>

static char *volatile reserve, *volatile kept;
static volatile size_t too_much = size_t{1} << 62;

int main() {
    reserve = new char[8 << 20];
    std::set_new_handler([] {
        delete[] reserve;
        puts("handler");
        std::set_new_handler(nullptr);
    });
    try {
        kept = new char[too_much];
    } catch (const std::bad_alloc &) {
        puts("caught");
    }
    kept = new char[3 << 20];
}
