//! How a histogram's latest value waits outside its bucket, and how a reader allows for that.
//!
//! Finding the bucket of a duration that was just measured would delay the next read of the cycle
//! counter. So each value stays pending, and the next event adds it to its bucket.

use super::word::{Value, Word};

/// Counts `value` and leaves it pending. The value before must be in its bucket already.
#[inline(always)]
pub fn leave<T: Value>(count: &Word, pending: &Word<T>, value: T) {
    // A reader that sees the new pending value also sees the old one in its bucket.
    pending.publish(value);
    // A reader that sees the new count also sees the new pending value.
    count.publish(count.get().wrapping_add(1));
}

/// Returns the count, and the counted value that the buckets lack, if there is one.
/// `read_buckets` returns the sum of the buckets.
pub fn read<T: Value>(
    count: &Word,
    pending: &Word<T>,
    read_buckets: impl FnOnce() -> u64,
) -> (u64, Option<T>) {
    // This is the reverse of the writer's order, so only the pending value can be missing.
    let (count, pending) = (count.acquire(), pending.acquire());
    (count, (read_buckets() < count).then_some(pending))
}
