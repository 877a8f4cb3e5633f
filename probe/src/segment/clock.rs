//! The clocks that a segment's figures are in.

/// What the segment's cycles are, as `Clock::kind` holds it.
pub const TIME_STAMP_COUNTER: u64 = 1;
/// The generic timer of aarch64, which does not run at the CPU's rate.
pub const GENERIC_TIMER: u64 = 2;
/// The kernel does not trust the counter, so a cycle is a nanosecond of `CLOCK_BOOTTIME`.
pub const MONOTONIC: u64 = 3;

/// The CPU's counter. It does not wait for earlier instructions.
#[inline]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    #[cfg(target_arch = "aarch64")]
    {
        let cycles: u64;
        // SAFETY: Linux lets user code read this register, and the read touches no memory.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) cycles, options(nostack)) };
        cycles
    }
}

/// The timeline of a segment. It goes on through a suspend, which so shows as a gap.
pub fn boot_ns() -> u64 {
    read_ns(libc::CLOCK_BOOTTIME)
}

/// What to add to `boot_ns` for nanoseconds since 1970, wrapping.
pub fn wall_offset_ns() -> u64 {
    read_ns(libc::CLOCK_REALTIME).wrapping_sub(boot_ns())
}

pub fn read_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write. If the call fails it stays zero.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}
