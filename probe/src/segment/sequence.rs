//! How a reader sees an open frame whole, although its thread keeps using the frame again.
//!
//! The frame's start serves as its sequence number: it is 0 while the frame is closed, and differs
//! from one use to the next. A reader never tries again, so a dead writer cannot hold it up.

use super::word::{Value, Word};

/// Opens a frame. `at` must not be 0.
#[inline(always)]
pub fn open<T: Value>(start: &Word<T>, scope: &Word, at: T, name: u64) {
    // A reader that sees the new name also sees that the frame's last use has ended.
    scope.publish(name);
    // A reader that sees the new start also sees the new name.
    start.publish(at);
}

#[inline(always)]
pub fn close<T: Value>(start: &Word<T>) {
    start.set(T::from_bits(0));
}

/// Returns what `open` was given, unless the frame is closed or is changing.
pub fn read<T: Value>(start: &Word<T>, scope: &Word) -> Option<(T, u64)> {
    let (at, name) = (start.acquire(), scope.acquire());
    (at.to_bits() != 0 && start.get().to_bits() == at.to_bits()).then_some((at, name))
}
