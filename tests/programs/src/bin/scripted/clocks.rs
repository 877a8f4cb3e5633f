//! Puts the program's clocks under its own control. They stand still unless it moves them.
//!
//! `clock_gettime` is replaced at link time. On x86-64 the kernel is asked to fault at each read
//! of the cycle counter, and the handler answers it, so the probe runs its usual fast path.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const SECOND: u64 = 1_000_000_000;

static CYCLES: AtomicU64 = AtomicU64::new(1 << 40);
static BOOT_NS: AtomicU64 = AtomicU64::new(0);
/// The wall clock starts in 2096. Probes remove the oldest dead segments, and this segment has to
/// last until its test ends.
static WALL_NS: AtomicU64 = AtomicU64::new(4_000_000_000 * SECOND);
/// The time that passes at each read of a system clock.
static READING_NS: AtomicU64 = AtomicU64::new(0);

/// Starts the probe, with a counter of two cycles a nanosecond.
pub fn start_probe() {
    take_counter();
    BOOT_NS.store(1000 * SECOND, Relaxed);
    READING_NS.store(1_000_000, Relaxed);
    profmon_probe::start().unwrap();
    READING_NS.store(0, Relaxed);
}

pub fn pass(ns: u64) {
    move_counter(ns.wrapping_mul(2));
    BOOT_NS.fetch_add(ns, Relaxed);
    step_wall_clock(ns);
}

/// The addition wraps, so a large number moves the counter back.
pub fn move_counter(cycles: u64) {
    CYCLES.fetch_add(cycles, Relaxed);
}

pub fn set_counter(cycles: u64) {
    CYCLES.store(cycles, Relaxed);
}

pub fn step_wall_clock(ns: u64) {
    WALL_NS.fetch_add(ns, Relaxed);
}

pub fn wall_ns() -> u64 {
    WALL_NS.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: libc::clockid_t, time: &mut libc::timespec) -> libc::c_int {
    // Half before and half after, so that the reading lies midway between two of the counter.
    let half = READING_NS.load(Relaxed) / 2;
    pass(half);
    let ns = if clock == libc::CLOCK_REALTIME { wall_ns() } else { BOOT_NS.load(Relaxed) };
    pass(half);
    *time = libc::timespec { tv_sec: (ns / SECOND) as i64, tv_nsec: (ns % SECOND) as i64 };
    0
}

#[cfg(target_arch = "x86_64")]
fn take_counter() {
    extern "C" fn answer(_: libc::c_int, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
        const RDTSC: [u8; 2] = [0x0f, 0x31];
        let (registers, cycles) = (&mut context.uc_mcontext.gregs, CYCLES.load(Relaxed));
        // SAFETY: the register points to the instruction that faulted.
        if unsafe { *(registers[libc::REG_RIP as usize] as *const [u8; 2]) } != RDTSC {
            std::process::abort();
        }
        registers[libc::REG_RAX as usize] = (cycles & 0xffff_ffff) as i64;
        registers[libc::REG_RDX as usize] = (cycles >> 32) as i64;
        registers[libc::REG_RIP as usize] += 2;
    }
    // SAFETY: all zeros are a valid `sigaction`, and the handler has the type for `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = answer as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        assert_eq!(libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut()), 0);
        assert_eq!(libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV), 0);
    }
}

/// Other CPUs cannot trap reads of their counter, so the probe is told to use the system's clock.
#[cfg(not(target_arch = "x86_64"))]
fn take_counter() {
    // SAFETY: there is one thread.
    unsafe { std::env::set_var("PROFMON_CLOCK", "monotonic") };
}
