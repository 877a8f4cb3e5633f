// Uses the C++ guards and every unit as the first release offered them. It must always compile.
// It prints why the probe did not start, or else "started", and then waits for its stdin to end.
#include <profmon.h>
#include <initializer_list>
#include <utility>

PROFMON_COUNT_HEAP;

int main() {
    const bool failed = profmon_start() != 0;
    const profmon_name name = profmon_name_new("guard");
    {
        profmon::MemoryRegion region(name);
        const profmon::Tick tick(name, 1000, 1000), plain(PROFMON_NAME("plain"));
        const profmon::Scope scope(name);
        profmon::Interval first(name), second(std::move(first));
        first = std::move(second);
        first.end(1);
        second.end();
        region.reset();
    }
    static_assert(PROFMON_UNIT_COUNT == 0 && PROFMON_UNIT_BYTES == 1 && PROFMON_UNIT_BUSY_NANOS == 2);
    static_assert(sizeof(profmon_tick) == 8 && sizeof(profmon_scope) == 8);
    static_assert(sizeof(profmon_region) == 8 && sizeof(profmon_interval) == 16);
    for (profmon_unit unit : {PROFMON_UNIT_COUNT, PROFMON_UNIT_BYTES, PROFMON_UNIT_BUSY_NANOS}) {
        const char text[] = {static_cast<char>('a' + unit), 0};
        profmon_counter_add(profmon_name_new(text), unit, 1);
        profmon_gauge_set(profmon_name_new(text), unit, 1);
    }
    puts(failed ? profmon_start_error() : "started");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}
