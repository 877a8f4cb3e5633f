//! A `collections.deque` is a chain of blocks. The unused slots at its two ends are never cleared.

use crate::runtimes::heap::PartlyUsed;

/// A block has a link to the left, its slots, and a link to the right.
const SLOTS: u64 = 64;
/// The left and the right block, and the first and the last used slot in them.
const ENDS: [u64; 4] = [24, 32, 40, 48];
/// From 3.11 on, the count of its spare blocks is here, and they follow.
const SPARE_COUNT: u64 = 72;
const MOST_SPARE: u64 = 16;

/// The blocks at its ends, and its spare ones. `field` reads a word of the deque.
pub fn blocks(mut field: impl FnMut(u64) -> u64, basic_bytes: u64) -> Vec<PartlyUsed> {
    let [left, right, first, last] = ENDS.map(&mut field);
    let [first, end] = [first, last.wrapping_add(1)].map(|slot| 1 + slot.min(SLOTS));
    let part = |start: u64, from: u64, to: u64| PartlyUsed {
        start,
        used: start.saturating_add(8 * from)..start.saturating_add(8 * to),
    };
    let mut all = if left == right {
        vec![part(left, first, end)]
    } else {
        vec![part(left, first, SLOTS + 2), part(right, 0, end)]
    };
    if basic_bytes > SPARE_COUNT + 8 * MOST_SPARE {
        let spare = 1..=field(SPARE_COUNT).min(MOST_SPARE);
        all.extend(spare.map(|index| part(field(SPARE_COUNT + 8 * index), 0, 0)));
    }
    all
}
