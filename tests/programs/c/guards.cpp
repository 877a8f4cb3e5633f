// Uses the guards of profmon.h from C++.
#include "pause.h"
#include <profmon.h>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

PROFMON_COUNT_HEAP;

namespace rover {
struct Map {
    std::vector<char> cells;
    __attribute__((noinline)) void load(std::size_t bytes) { cells.resize(bytes); }
};
} // namespace rover

static void plan(int round) {
    PROFMON_SCOPE("plan");
    if (round % 10 == 0) {
        throw std::runtime_error("no way");
    }
}

static void nest(int depth) {
    PROFMON_TICK("nest", 0);
    if (depth > 1) {
        nest(depth - 1);
    }
    PROFMON_SCOPE("after");
}

int main() {
    profmon_start();
    for (int round = 0; round < 100; round++) {
        try {
            PROFMON_TICK("control", 10000000);
            plan(round);
        } catch (const std::runtime_error &) {
            PROFMON_COUNTER_ADD("failures", 1);
        }
    }
    nest(3);
    PROFMON_GAUGE_SET("ratio", 0.75F);
    profmon::Interval parse(PROFMON_NAME("parse"));
    std::thread([moved = std::move(parse)]() mutable { moved.end(1000); }).join();

    rover::Map map;
    {
        const profmon::MemoryRegion region(PROFMON_NAME("load"));
        map.load(40 << 20);
    }
    pause_at("ready");
}
