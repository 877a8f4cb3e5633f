//! Counts allocations and frees in a thread's own block.

use super::{history, region, sites};
use crate::live::state::local::Local;
use crate::segment::{HEAP_DRIFT, HeapCounts, SizeClass, clock};

#[inline]
pub fn class(counts: &HeapCounts, size: u64) -> &SizeClass {
    &counts.classes[(size | 1).ilog2() as usize]
}

#[inline]
pub fn balance(counts: &HeapCounts) -> i64 {
    counts.allocated.get().wrapping_sub(counts.freed.get()) as i64
}

#[inline]
pub fn count_own_allocation(local: &Local, address: usize, size: u64) {
    let counts = &local.thread().heap;
    let class = class(counts, size);
    class.allocations.bump(1);
    class.allocated.bump(size);
    counts.allocations.bump(1);
    let allocated = counts.allocated.get().wrapping_add(size);
    counts.allocated.set(allocated);
    let balance = allocated.wrapping_sub(counts.freed.get()) as i64;
    if balance > local.balance.high.get() || local.sampler.is_due(allocated) {
        publish_or_sample(local, address, size);
    }
}

/// One call for both, so that `malloc` has few registers to save.
#[cold]
#[inline(never)]
fn publish_or_sample(local: &Local, address: usize, size: u64) {
    let counts = &local.thread().heap;
    // The sample comes first, so that a block which makes a new peak is a part of that peak.
    if local.sampler.is_due(counts.allocated.get()) {
        sites::sample(local, address, size);
    }
    if balance(counts) > local.balance.high.get() {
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
    let counts = &local.thread().heap;
    let class = class(counts, size);
    class.frees.bump(1);
    class.freed.bump(size);
    counts.freed.bump(size);
}

/// Whether the balance is due to be published once `size` more bytes are freed.
#[inline]
pub fn sinks_too_low(local: &Local, size: u64) -> bool {
    balance(&local.thread().heap).wrapping_sub(size as i64) < local.balance.low.get()
}

pub fn begin_thread(local: &Local) {
    local.balance.published.set(balance(&local.thread().heap));
    set_limits(local);
    let (thread, interval) = (local.thread(), local.session().settings.sample_interval);
    let seed = clock::boot_ns().0 ^ thread.tid.get() << 40;
    local.sampler.begin(seed, interval, thread.heap.allocated.get());
}

/// Adds the thread's balance to the shared total, which has the peak and the history.
#[inline(never)]
pub fn publish_balance(local: &Local) {
    let now = balance(&local.thread().heap);
    let change = now.wrapping_sub(local.balance.published.replace(now));
    set_limits(local);
    if change != 0 {
        history::change(local.session(), change);
    }
    if local.regions.any_open() {
        region::observe(local);
    }
}

fn set_limits(local: &Local) {
    // A region looks at every allocation and free.
    let drift = if local.regions.any_open() { -1 } else { HEAP_DRIFT as i64 };
    local.balance.high.set(local.balance.published.get().wrapping_add(drift));
    local.balance.low.set(local.balance.published.get().wrapping_sub(drift));
}
