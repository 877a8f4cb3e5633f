// Leaks as many items as its second argument says, in the way that its first names, and prints how
// many bytes it asked for. Then it goes on allocating and freeing. Each line on stdin makes it leak
// that many items more.
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace shop {
struct Order {
    virtual ~Order() = default;
    std::vector<char> lines = std::vector<char>(600, 'x');
    char address[200] = "hunter2-secret";
};
std::map<long, std::unique_ptr<Order>> orders;
}  // namespace shop

struct Link {
    Link *next;
    char text[1000];
};
Link *newest;
// It leads into the map, and owns next to nothing.
void *last_seen;
std::vector<char *> survivors, ballast, scratch;
std::vector<unsigned long *> cursors;
static std::mutex lock;
static std::mt19937_64 dice;

static char *filled(size_t bytes) {
    char *block = static_cast<char *>(memset(malloc(bytes), 'x', bytes));
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

static size_t add_orders(long count) {
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 8; thread++) {
        threads.emplace_back([count] {
            for (long order = 0; order < count / 8; order++) {
                auto made = std::make_unique<shop::Order>();
                std::lock_guard guard(lock);
                last_seen = &*shop::orders.emplace(dice(), std::move(made)).first;
            }
        });
    }
    for (auto &thread : threads) thread.join();
    return count * (48 + sizeof(shop::Order) + 600);
}

static void add_link() {
    Link *link = reinterpret_cast<Link *>(filled(sizeof(Link)));
    link->next = newest;
    newest = link;
}

// Each round leaves holes that are too small for the next round's blocks.
static void fragment(long count) {
    static size_t bytes = 32000;
    std::vector<char *> blocks;
    for (long block = 0; block < count; block++) {
        blocks.push_back(filled(bytes));
    }
    // Shrinking in place leaves a small block between each two holes.
    for (char *block : blocks) survivors.push_back(static_cast<char *>(realloc(block, 8)));
    bytes += 64;
}

// Points into the middle of a block, just after a word that looks like the size of a large one.
static void add_cursor() {
    auto *row = static_cast<unsigned long *>(calloc(8, 8));
    // One is a pointer into a program that is not position-independent, and one is a plain number.
    size_t flags = cursors.size() % 2;
    for (int link = 0; link < 3000; link++) add_link();
    row[1] = (reinterpret_cast<char *>(newest) - reinterpret_cast<char *>(row) - 16) | flags;
    cursors.push_back(row + 2);
}

static size_t leak(const std::string &way, long count) {
    if (way == "map") return add_orders(count);
    for (long item = 0; way == "cursors" && item < count; item += 3000) add_cursor();
    if (way == "fragments") fragment(count);
    for (long item = 0; item < count; item++) {
        if (way == "lost") filled(1000);
        if (way == "chain" || way == "list" || way == "damaged" || way == "restless") add_link();
    }
    return count * 1000;
}

// Overwrites the headers and the contents of blocks of its own, and never allocates again.
[[noreturn]] static void damage() {
    for (int block = 0; block < 4000; block++) scratch.push_back(filled(1000));
    for (char *block : scratch) {
        auto words = reinterpret_cast<volatile unsigned long *>(block - 8);
        for (int word = 0; word < 120 && dice() % 8 != 0; word++) {
            unsigned long kinds[] = {dice(), dice() % 4096, dice() % (1 << 24),
                                     reinterpret_cast<unsigned long>(scratch[dice() % 4000])};
            words[word] = kinds[dice() % 4];
        }
    }
    puts("0");
    fflush(stdout);
    for (;;) pause();
}

int main(int, char **arguments) {
    std::string way = arguments[1];
    size_t bytes = leak(way, atol(arguments[2]));
    printf("%zu\n", bytes);
    fflush(stdout);
    if (way == "damaged") damage();
    if (way == "sparse") {
        // Only its first page is ever touched.
        ballast.push_back(static_cast<char *>(calloc(64 << 20, 1)));
        for (long item = 0; item < atol(arguments[2]); item++) add_link();
        pid_t child = fork();
        if (child != 0) printf("%d\n", child), fflush(stdout);
        return getchar();
    }
    scratch.resize(way == "restless" ? 4000 : 40);
    for (pollfd input = {0, POLLIN, 0};;) {
        for (int turn = 0; turn < 100; turn++) {
            char *&slot = scratch[dice() % scratch.size()];
            free(slot);
            slot = filled(16 + dice() % 2000);
        }
        // This list gets a new head all the time.
        if (way == "list") add_link();
        if (long more; poll(&input, 1, way == "restless" ? 0 : 5) == 1) {
            if (scanf("%ld", &more) != 1) return 0;
            printf("%zu\n", bytes += leak(way, more));
            fflush(stdout);
        }
    }
}
