/* profmon's probe for C11 and C++17, with GCC or Clang.
 *
 *     PROFMON_COUNT_HEAP;
 *
 *     int main(void) {
 *         profmon_start();
 *         for (;;) {
 *             PROFMON_TICK_BEGIN("control", 10000000);
 *             { PROFMON_SCOPE("plan"); plan(); }
 *             PROFMON_COUNTER_ADD("frames", 1);
 *             PROFMON_TICK_END();
 *         }
 *     }
 *
 * Macros take a string literal as the name. Functions take a profmon_name, which may be made at run
 * time. Before profmon_start(), or if it failed, every call is a cheap no-op. With PROFMON_DISABLE
 * defined, and off Linux, everything compiles to nothing and needs no library; macros then do not
 * evaluate their arguments. Names that end in _ are private. */
#ifndef PROFMON_H
#define PROFMON_H

/* It rises whenever this header gains something. The first release did not define it. */
#define PROFMON_API_VERSION 2

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#if !defined(__linux__) && !defined(PROFMON_DISABLE)
#define PROFMON_DISABLE
#endif

#ifdef __cplusplus
#define PROFMON_NULL_ nullptr
#define PROFMON_EXTERN_ extern "C"
#else
#define PROFMON_NULL_ NULL
#define PROFMON_EXTERN_ extern
#endif

#ifdef PROFMON_DISABLE
#define PROFMON_API_ static inline
#define PROFMON_OFF_(...) { __VA_ARGS__; }
#else
#if __has_attribute(noplt)
#define PROFMON_API_ PROFMON_EXTERN_ __attribute__((nothrow, noplt))
#else
#define PROFMON_API_ PROFMON_EXTERN_ __attribute__((nothrow))
#endif
#define PROFMON_OFF_(...) ;
#endif

typedef const struct profmon_name_entry *profmon_name;

/* What a begin returns and its end takes. All but intervals and requests stay on their thread. */
typedef struct { uint64_t token; } profmon_tick;
typedef struct { uint64_t token; } profmon_scope;
typedef struct { uint64_t token; } profmon_region;
typedef struct { profmon_name name; uint64_t start; } profmon_interval;
typedef struct { profmon_name name; uint64_t start, place; } profmon_request;

/* What a counter or gauge counts. A name keeps the first unit it is given. */
typedef enum {
    PROFMON_UNIT_COUNT = 0,
    PROFMON_UNIT_BYTES = 1,
    PROFMON_UNIT_BUSY_NANOS = 2 /* The rate shows as load in percent. */
} profmon_unit;

#ifdef PROFMON_DISABLE
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

/* Creates this process's segment and starts recording. Returns 0, or -1 if it cannot. Later calls
 * change nothing and give the same result. */
PROFMON_API_ int profmon_start(void) PROFMON_OFF_(return 0)
/* Why profmon_start() failed, or NULL. */
PROFMON_API_ const char *profmon_start_error(void) PROFMON_OFF_(return PROFMON_NULL_)
/* After this the probe takes no page fault on the calling thread, and makes no system call there
 * unless PROFMON_CAUSES=on is set. False if it is not recording or /dev/shm has too little room. */
PROFMON_API_ bool profmon_prepare_thread(void) PROFMON_OFF_(return false)

/* The handle for a name. The text is copied, and looked up, so keep the handle. */
PROFMON_API_ profmon_name profmon_name_new(const char *text) PROFMON_OFF_(return PROFMON_NULL_)

/* One pass of a loop. A budget or period of 0 is none. */
PROFMON_API_ profmon_tick profmon_tick_begin(profmon_name name, uint64_t budget_ns,
                                             uint64_t period_ns)
    PROFMON_OFF_(profmon_tick none = {0}; return none)
PROFMON_API_ void profmon_tick_end(profmon_tick tick) PROFMON_OFF_()

/* Scopes nest, in ticks and in each other. None may stay open across a switch of fibers or a
 * co_await; use a request there. */
PROFMON_API_ profmon_scope profmon_scope_begin(profmon_name name)
    PROFMON_OFF_(profmon_scope none = {0}; return none)
PROFMON_API_ void profmon_scope_end(profmon_scope scope) PROFMON_OFF_()

/* An interval may end on any thread. With elements, it also counts in cycles per 1000 of them. */
PROFMON_API_ profmon_interval profmon_interval_begin(profmon_name name)
    PROFMON_OFF_(profmon_interval none = {PROFMON_NULL_, 0}; return none)
PROFMON_API_ void profmon_interval_end(profmon_interval interval, uint64_t elements) PROFMON_OFF_()

/* A request is an interval that can have a label and children, and a slow one is kept with them.
 * It belongs to no thread's stack, so it stays right across fibers and coroutines. Each is ended
 * once, and a child that ends after its request is not kept with it. */
PROFMON_API_ profmon_request profmon_request_begin(profmon_name name)
    PROFMON_OFF_(profmon_request none = {PROFMON_NULL_, 0, 0}; return none)
PROFMON_API_ profmon_request profmon_request_child(profmon_request parent, profmon_name name)
    PROFMON_OFF_(profmon_request none = {PROFMON_NULL_, 0, 0}; return none)
/* The text is cut at 64 bytes. A child's label is ignored. */
PROFMON_API_ void profmon_request_label(profmon_request request, const char *text) PROFMON_OFF_()
/* Call these around each switch away from the request's fiber, with the request or any of its
 * children. The request's time is then split into running and waiting. */
PROFMON_API_ void profmon_request_suspend(profmon_request request) PROFMON_OFF_()
PROFMON_API_ void profmon_request_resume(profmon_request request) PROFMON_OFF_()
PROFMON_API_ void profmon_request_end(profmon_request request) PROFMON_OFF_()

/* A counter only grows, and shows with its rate. A gauge is a level. */
PROFMON_API_ void profmon_counter_add(profmon_name name, profmon_unit unit, uint64_t amount)
    PROFMON_OFF_()
PROFMON_API_ void profmon_gauge_set(profmon_name name, profmon_unit unit, int64_t value)
    PROFMON_OFF_()
PROFMON_API_ void profmon_gauge_add(profmon_name name, profmon_unit unit, int64_t amount)
    PROFMON_OFF_()
PROFMON_API_ void profmon_gauge_set_double(profmon_name name, profmon_unit unit, double value)
    PROFMON_OFF_()
PROFMON_API_ void profmon_gauge_add_double(profmon_name name, profmon_unit unit, double amount)
    PROFMON_OFF_()

/* A note on the timeline and in the open tick, cut at 120 bytes. */
PROFMON_API_ void profmon_mark(const char *text) PROFMON_OFF_()

/* Memory use against the region's start or last reset. It needs the heap to be counted. */
PROFMON_API_ profmon_region profmon_region_start(profmon_name name)
    PROFMON_OFF_(profmon_region none = {0}; return none)
PROFMON_API_ void profmon_region_reset(profmon_region region) PROFMON_OFF_()
PROFMON_API_ void profmon_region_finish(profmon_region region) PROFMON_OFF_()

/* For an allocator of your own: call the first after it has made a block, and the second, with the
 * same size, before it takes the block back. Call both outside the allocator's own lock, since
 * they may call malloc. A null block is not counted. */
PROFMON_API_ void profmon_count_allocation(const void *block, size_t size) PROFMON_OFF_()
PROFMON_API_ void profmon_count_free(const void *block, size_t size) PROFMON_OFF_()

#define PROFMON_JOIN_(first, second) first##second
#define PROFMON_NUMBERED_(number) PROFMON_JOIN_(profmon_guard_, number)
#define PROFMON_GUARD_ PROFMON_NUMBERED_(__COUNTER__)

#ifdef PROFMON_DISABLE
#pragma GCC diagnostic pop

#define PROFMON_IGNORE_(value) ((void)sizeof(value))
#define PROFMON_NAME(name) profmon_name_new("" name)
#define PROFMON_TICK_BEGIN(name, budget_ns) PROFMON_IGNORE_(budget_ns)
#define PROFMON_TICK_END() ((void)0)
#define PROFMON_TICK(name, budget_ns) PROFMON_IGNORE_(budget_ns)
#define PROFMON_SCOPE(name) ((void)0)
#define PROFMON_REGION(name) ((void)0)
#define PROFMON_COUNTER_ADD(name, amount) PROFMON_IGNORE_(+(amount))
#define PROFMON_GAUGE_SET(name, value) PROFMON_IGNORE_(+(value))
#define PROFMON_GAUGE_ADD(name, amount) PROFMON_IGNORE_(+(amount))
#define PROFMON_MARK(...) PROFMON_IGNORE_(printf(__VA_ARGS__))
#define PROFMON_COUNT_HEAP struct profmon_name_entry

#else

PROFMON_API_ profmon_name profmon_name_at_(const char *text, const char *file, uint32_t line);
PROFMON_API_ bool profmon_recording_(void);
PROFMON_API_ void profmon_tick_push_(profmon_name name, uint64_t budget_ns);
PROFMON_API_ void profmon_tick_pop_(void);

static inline profmon_name profmon_cached_name_(profmon_name *cache, const char *text,
                                                const char *file, uint32_t line) {
    profmon_name name = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (__builtin_expect(name == PROFMON_NULL_, 0)) {
        name = profmon_name_at_(text, file, line);
        __atomic_store_n(cache, name, __ATOMIC_RELEASE);
    }
    return name;
}

/* The profmon_name of a string literal. Only its first use looks it up. */
#define PROFMON_NAME(name) \
    __extension__({ \
        static profmon_name profmon_cache_; \
        profmon_cached_name_(&profmon_cache_, "" name, __FILE__, __LINE__); \
    })

/* The end is that of the thread's latest open PROFMON_TICK_BEGIN. One that comes directly inside
 * another of its name ends that one first, so a loop may skip its end. */
#define PROFMON_TICK_BEGIN(name, budget_ns) profmon_tick_push_(PROFMON_NAME(name), budget_ns)
#define PROFMON_TICK_END() profmon_tick_pop_()

#define PROFMON_COUNTER_ADD(name, amount) \
    profmon_counter_add(PROFMON_NAME(name), PROFMON_UNIT_COUNT, amount)

/* A gauge takes an integer, which stays exact, or a floating-point number. */
#define PROFMON_GAUGE_SET(name, value) PROFMON_GAUGE_(profmon_gauge_set, name, value)
#define PROFMON_GAUGE_ADD(name, amount) PROFMON_GAUGE_(profmon_gauge_add, name, amount)

/* Formats as printf does. */
#define PROFMON_MARK(...) \
    do { \
        if (profmon_recording_()) { \
            char profmon_text_[256]; \
            if (snprintf(profmon_text_, sizeof profmon_text_, __VA_ARGS__) >= 0) { \
                profmon_mark(profmon_text_); \
            } \
        } \
    } while (0)

/* PROFMON_TICK, PROFMON_SCOPE and PROFMON_REGION last to the end of the block. */
#ifdef __cplusplus
#define PROFMON_TICK(name, budget_ns) \
    const ::profmon::Tick PROFMON_GUARD_(PROFMON_NAME(name), budget_ns)
#define PROFMON_SCOPE(name) const ::profmon::Scope PROFMON_GUARD_(PROFMON_NAME(name))
#define PROFMON_REGION(name) const ::profmon::MemoryRegion PROFMON_GUARD_(PROFMON_NAME(name))
#define PROFMON_GAUGE_(call, name, number) \
    ::profmon::gauge_(call, call##_double, PROFMON_NAME(name), number)
#else
static inline void profmon_leave_tick_(const profmon_tick *tick) { profmon_tick_end(*tick); }
static inline void profmon_leave_scope_(const profmon_scope *scope) { profmon_scope_end(*scope); }
static inline void profmon_leave_region_(const profmon_region *region) {
    profmon_region_finish(*region);
}
#define PROFMON_UNTIL_(leave, type) __attribute__((cleanup(leave), unused)) const type PROFMON_GUARD_
#define PROFMON_TICK(name, budget_ns) \
    PROFMON_UNTIL_(profmon_leave_tick_, profmon_tick) = \
        profmon_tick_begin(PROFMON_NAME(name), budget_ns, 0)
#define PROFMON_SCOPE(name) \
    PROFMON_UNTIL_(profmon_leave_scope_, profmon_scope) = profmon_scope_begin(PROFMON_NAME(name))
#define PROFMON_REGION(name) \
    PROFMON_UNTIL_(profmon_leave_region_, profmon_region) = profmon_region_start(PROFMON_NAME(name))
#define PROFMON_GAUGE_(call, name, number) \
    _Generic((number), float: call##_double, double: call##_double, long double: call##_double, \
             default: call)(PROFMON_NAME(name), PROFMON_UNIT_COUNT, number)
#endif

/* The labels give functions the C library's names without clashing with its declarations. */
#define PROFMON_LIST_(...) __VA_ARGS__
#define PROFMON_REPLACE_(result, give, name, parameters, arguments) \
    PROFMON_API_ result profmon_counted_##name##_(PROFMON_LIST_ parameters, \
                                                  void *(*)(const char *)); \
    PROFMON_EXTERN_ __attribute__((visibility("default"), used)) \
    result profmon_replaced_##name parameters __asm__(#name); \
    result profmon_replaced_##name parameters { \
        give profmon_counted_##name##_(PROFMON_LIST_ arguments, profmon_find_next_); \
    }

/* Counts the heap of the whole process, in usable sizes, and samples its call sites. Write it once,
 * outside any function, in a dynamically linked executable. It defines malloc and its family, which
 * pass each call on to the allocator that the program would have had. */
#define PROFMON_COUNT_HEAP \
    PROFMON_EXTERN_ void *profmon_dlsym_(intptr_t, const char *) __asm__("dlsym"); \
    static void *profmon_find_next_(const char *name) { \
        /* -1 is RTLD_NEXT, which goes by the return address, so this must be no tail call. */ \
        void *volatile found = profmon_dlsym_(-1, name); \
        return found; \
    } \
    PROFMON_REPLACE_(void *, return, malloc, (size_t size), (size)) \
    PROFMON_REPLACE_(void *, return, calloc, (size_t count, size_t size), (count, size)) \
    PROFMON_REPLACE_(void *, return, realloc, (void *block, size_t size), (block, size)) \
    PROFMON_REPLACE_(void, , free, (void *block), (block)) \
    PROFMON_REPLACE_(void *, return, aligned_alloc, (size_t align, size_t size), (align, size)) \
    PROFMON_REPLACE_(void *, return, memalign, (size_t align, size_t size), (align, size)) \
    PROFMON_REPLACE_(int, return, posix_memalign, (void **block, size_t align, size_t size), \
                     (block, align, size)) \
    PROFMON_REPLACE_(void *, return, valloc, (size_t size), (size)) \
    PROFMON_REPLACE_(void *, return, pvalloc, (size_t size), (size)) \
    struct profmon_name_entry

#endif

#ifdef __cplusplus
#include <type_traits>

/* Guards that end what they began when they are destroyed, also by an exception. */
namespace profmon {

class Tick {
public:
    explicit Tick(profmon_name name, uint64_t budget_ns = 0, uint64_t period_ns = 0) noexcept
        : tick_(profmon_tick_begin(name, budget_ns, period_ns)) {}
    Tick(const Tick &) = delete;
    Tick &operator=(const Tick &) = delete;
    ~Tick() { profmon_tick_end(tick_); }

private:
    profmon_tick tick_;
};

class Scope {
public:
    explicit Scope(profmon_name name) noexcept : scope_(profmon_scope_begin(name)) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() { profmon_scope_end(scope_); }

private:
    profmon_scope scope_;
};

/* It may be moved, to another thread too. */
class Interval {
public:
    explicit Interval(profmon_name name) noexcept : interval_(profmon_interval_begin(name)) {}
    Interval(Interval &&other) noexcept : interval_(other.interval_) { other.interval_.start = 0; }
    Interval &operator=(Interval &&other) noexcept {
        if (this != &other) {
            end();
            interval_ = other.interval_;
            other.interval_.start = 0;
        }
        return *this;
    }
    ~Interval() { end(); }

    /* Only the first end counts. */
    void end(uint64_t elements = 0) noexcept {
        profmon_interval_end(interval_, elements);
        interval_.start = 0;
    }

private:
    profmon_interval interval_;
};

/* It may live in a coroutine's frame or on a fiber's stack, and may be moved. */
class Request {
  public:
    explicit Request(profmon_name name) noexcept : request_(profmon_request_begin(name)) {}
    Request(const Request &parent, profmon_name name) noexcept
        : request_(profmon_request_child(parent.request_, name)) {}
    Request(Request &&other) noexcept : request_(other.request_) { other.forget(); }
    ~Request() { end(); }

    void label(const char *text) const noexcept { profmon_request_label(request_, text); }
    void suspend() const noexcept { profmon_request_suspend(request_); }
    void resume() const noexcept { profmon_request_resume(request_); }

    /* Only the first end counts. */
    void end() noexcept {
        profmon_request_end(request_);
        forget();
    }

  private:
    void forget() noexcept { request_.start = request_.place = 0; }

    profmon_request request_;
};

class MemoryRegion {
public:
    explicit MemoryRegion(profmon_name name) noexcept : region_(profmon_region_start(name)) {}
    MemoryRegion(const MemoryRegion &) = delete;
    MemoryRegion &operator=(const MemoryRegion &) = delete;
    ~MemoryRegion() { profmon_region_finish(region_); }

    void reset() const noexcept { profmon_region_reset(region_); }

private:
    profmon_region region_;
};

template <typename Exact, typename Inexact, typename Number>
void gauge_(Exact exact, Inexact inexact, profmon_name name, Number number) noexcept {
    if (std::is_floating_point<Number>::value) {
        inexact(name, PROFMON_UNIT_COUNT, static_cast<double>(number));
    } else {
        exact(name, PROFMON_UNIT_COUNT, static_cast<int64_t>(number));
    }
}

} // namespace profmon
#endif

#endif
