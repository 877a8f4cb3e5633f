// Uses what version 2 of the API added. It must always compile.
// It prints "ready" after one request with a label and a child, and waits for its stdin to end.
#include <profmon.h>
#include <utility>

static_assert(PROFMON_API_VERSION >= 2 && sizeof(profmon_request) == 24);

int main() {
    profmon_start();
    profmon::Request first(PROFMON_NAME("job")), job(std::move(first));
    job.label("seven");
    job.suspend();
    job.resume();
    {
        const profmon::Request child(job, PROFMON_NAME("step"));
    }
    job.end();
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}
