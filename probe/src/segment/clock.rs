//! The clocks that a segment's figures are in.

use super::units::{BootTime, CycleTime, Nanos};

/// What the segment's cycles are, as `Clock::kind` holds it.
pub const TIME_STAMP_COUNTER: u64 = 1;
/// The generic timer of aarch64, which does not run at the CPU's rate.
pub const GENERIC_TIMER: u64 = 2;
/// The kernel does not trust the counter, so a cycle is a nanosecond of `CLOCK_BOOTTIME`.
pub const MONOTONIC: u64 = 3;

/// The CPU's counter. It does not wait for earlier instructions.
#[inline]
pub fn counter() -> CycleTime {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe {
        CycleTime(std::arch::x86_64::_rdtsc())
    }
    #[cfg(target_arch = "aarch64")]
    {
        let cycles: u64;
        // SAFETY: Linux lets user code read this register, and the read touches no memory.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) cycles, options(nostack)) };
        CycleTime(cycles)
    }
}

/// The timeline of a segment. It goes on during a suspend, so a suspend shows as a gap.
pub fn boot_ns() -> BootTime {
    BootTime(read_ns(libc::CLOCK_BOOTTIME).0)
}

/// What to add to `boot_ns` for nanoseconds since 1970, wrapping.
pub fn wall_offset_ns() -> u64 {
    // Being preempted between the two readings only ever lowers the result.
    let attempt = || read_ns(libc::CLOCK_REALTIME).0.wrapping_sub(boot_ns().0) as i64;
    attempt().max(attempt()) as u64
}

/// The time since the clock's own zero.
pub fn read_ns(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write. If the call fails it stays zero.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    Nanos(1_000_000_000) * time.tv_sec as u64 + Nanos(time.tv_nsec as u64)
}
