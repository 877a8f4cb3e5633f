//! Counts allocations and frees in a thread's own block.

use super::{history, region, sites};
use crate::live::state::heap::Allocated;
use crate::live::state::local::Local;
use crate::segment::{HEAP_DRIFT, HeapCounts, SizeClass, clock};

#[inline]
pub fn class_index(size: u64) -> usize {
    (size | 1).ilog2() as usize
}

#[inline]
pub fn class(counts: &HeapCounts, size: u64) -> &SizeClass {
    &counts.classes[class_index(size)]
}

#[inline]
pub fn count_own_allocation(local: &Local, address: usize, size: u64) {
    let class = class(&local.thread().heap, size);
    class.allocations.bump(1);
    class.allocated.bump(size);
    let Allocated { blocks, bytes } = local.allocated.get();
    let bytes = bytes.wrapping_add(size);
    local.allocated.set(Allocated { blocks: blocks.wrapping_add(1), bytes });
    let room = local.balance.room.get().wrapping_sub(size as i64);
    local.balance.room.set(room);
    if room < 0 || local.sampler.is_due(bytes) {
        publish_or_sample(local, address, size);
    }
}

/// One call for both, so that `malloc` has few registers to save.
#[cold]
#[inline(never)]
fn publish_or_sample(local: &Local, address: usize, size: u64) {
    // The sample comes first, so that a block which makes a new peak is a part of that peak.
    if local.sampler.is_due(local.allocated.get().bytes) {
        sites::sample(local, address, size);
    }
    if local.balance.room.get() < 0 {
        publish_balance(local);
    }
}

#[inline]
pub fn count_own_free(local: &Local, size: u64) {
    add_own_free(local, size);
    if sinks_too_low(local, 0) {
        publish_balance(local);
    }
}

#[inline]
pub fn add_own_free(local: &Local, size: u64) {
    local.balance.room.set(local.balance.room.get().wrapping_add(size as i64));
    let class = class(&local.thread().heap, size);
    class.frees.bump(1);
    class.freed.bump(size);
}

/// Whether the balance is due to be published once `size` more bytes are freed.
#[inline]
pub fn sinks_too_low(local: &Local, size: u64) -> bool {
    local.balance.room.get().wrapping_add(size as i64) > local.balance.most_room.get()
}

pub fn begin_thread(local: &Local) {
    reset_balance(local);
    let seed = clock::boot_ns().0 ^ local.thread().tid.get() << 40;
    local.sampler.begin(
        seed,
        local.session().settings.sample_interval,
        local.allocated.get().bytes,
    );
}

/// Adds the thread's balance to the shared total, which has the peak and the history.
#[inline(never)]
pub fn publish_balance(local: &Local) {
    let change = (local.balance.most_room.get() / 2).wrapping_sub(local.balance.room.get());
    reset_balance(local);
    if change != 0 {
        history::change(local.session(), change);
    }
    if local.regions.any_open() {
        region::observe(local);
    }
}

fn reset_balance(local: &Local) {
    // A region looks at every allocation and free.
    let drift = if local.regions.any_open() { -1 } else { HEAP_DRIFT as i64 };
    local.balance.room.set(drift);
    local.balance.most_room.set(2 * drift);
}
