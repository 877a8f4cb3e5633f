//! The atomics under the ring, which the model checker replaces.

pub use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
pub use std::sync::atomic::{AtomicU64, fence};

/// Stores as many of `values` as fit, relaxed: the ring's fence before and its commit after give
/// the order.
#[inline(always)]
pub fn fill(words: &[AtomicU64], values: &[u64]) {
    // Atomic stores go one word at a time, which for a tree adds a nanosecond to each scope.
    #[cfg(target_arch = "x86_64")]
    if let count @ 32.. = words.len().min(values.len()) {
        // SAFETY: both slices hold `count` words. Other threads see relaxed stores of them, which
        // do not pass the stores before or after.
        return unsafe {
            std::arch::asm!("rep movsq", inout("rcx") count => _, inout("rsi") values.as_ptr() => _,
                inout("rdi") words.as_ptr() => _, options(nostack, preserves_flags));
        };
    }
    for (word, &value) in words.iter().zip(values) {
        word.store(value, Relaxed);
    }
}
