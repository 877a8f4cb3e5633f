//! How a reader sees an open frame whole while its thread keeps using it again.
//!
//! The frame's start serves as its sequence number: it is 0 while the frame is closed, and differs
//! from one use to the next. A reader never tries again, so a dead writer cannot hold it up.

use super::Word;

/// `at` is not 0.
#[inline(always)]
pub fn open(start: &Word, series: &Word, at: u64, address: u64) {
    // Published, so that a reader who sees it also sees that the frame's last use has ended.
    series.publish(address);
    start.publish(at);
}

#[inline(always)]
pub fn close(start: &Word) {
    start.set(0);
}

/// What `open` was given, unless the frame is closed or is changing.
pub fn read(start: &Word, series: &Word) -> Option<(u64, u64)> {
    let (at, address) = (start.acquire(), series.acquire());
    (at != 0 && start.get() == at).then_some((at, address))
}
