//! Counts an allocation or a free in the calling thread's block, or in the shared one.

use crate::live::heap::counts::{
    add_own_free, class, count_own_allocation, count_own_free, sinks_too_low,
};
use crate::live::heap::early::{
    add_allocations, add_frees, count_shared, is_in_grace, try_count_idle,
};
use crate::live::heap::sites;
use crate::live::lifecycle::first_use;
use crate::live::state::sample_addresses::may_be_sampled;
use crate::live::state::{local::Local, session, tls};
use crate::live::system::spare_stack::SpareStack;

/// A thread frees a few blocks before it is named, and after its destructors have run. Giving it
/// a state of its own then would misname it, or leak the state.
const FREES_BEFORE_ATTACHING: u8 = 16;

#[inline]
pub fn count_allocation(address: usize, size: usize) {
    match tls::local() {
        Some(local) => count_own_allocation(local, address, size as u64),
        None => count_without_state(address, size as u64),
    }
}

/// It is no part of `count_allocation`, which has to stay small enough to be inlined.
#[inline(never)]
fn count_without_state(address: usize, size: u64) {
    if !try_count_idle::<false>(size) && !session::is_off() {
        count_first_allocation(address, size);
    }
}

/// Gives the thread its state, and a forked child its segment. That takes more stack than the caller
/// of `malloc` may have.
pub fn attach() -> Option<&'static Local> {
    let may_attach = session::recording() && tls::slot().refused.get().is_none();
    may_attach.then(SpareStack::new)??.run_without_signals(first_use::local)?
}

#[cold]
#[inline(never)]
fn count_first_allocation(address: usize, size: u64) {
    if tls::slot().is_inside_probe() {
        return;
    }
    if !is_in_grace(size)
        && let Some(local) = attach()
    {
        return count_own_allocation(local, address, size);
    }
    count_shared(size as i64, |counts| add_allocations(class(counts, size), 1, size));
}

/// Call it before the block is really freed, since another thread may then get its address.
#[inline]
pub fn count_free(address: usize, size: usize) {
    if may_be_sampled(address) {
        sites::take_back(address);
    }
    count_freed_bytes(size);
}

/// As `count_free`, if that takes no call. Otherwise false, with nothing done.
#[inline]
pub fn try_count_free(address: usize, size: usize) -> bool {
    let Some(local) = tls::local() else {
        return try_count_idle::<true>(size as u64) || session::is_off();
    };
    let is_plain = !may_be_sampled(address) && !sinks_too_low(local, size as u64);
    if is_plain {
        add_own_free(local, size as u64);
    }
    is_plain
}

/// Counts a free and an allocation, unless `resize` gives null in place of a block and its size.
#[inline]
pub fn count_reallocation(
    address: usize,
    size: usize,
    resize: impl FnOnce() -> (*mut u8, usize),
) -> *mut u8 {
    let sample = if may_be_sampled(address) { sites::detach(address) } else { None };
    let (block, new_size) = resize();
    match sample {
        Some(sample) if block.is_null() => sample.attach(address),
        Some(sample) => _ = sample.release_for_resize(),
        None => {}
    }
    if !block.is_null() {
        count_freed_bytes(size);
        count_allocation(block.addr(), new_size);
    }
    block
}

#[inline]
fn count_freed_bytes(size: usize) {
    match tls::local() {
        Some(local) => count_own_free(local, size as u64),
        None if try_count_idle::<true>(size as u64) || session::is_off() => {}
        None => count_first_free(size as u64),
    }
}

#[cold]
fn count_first_free(size: u64) {
    let slot = tls::slot();
    if slot.is_inside_probe() {
        return;
    }
    if slot.early_frees.get() < FREES_BEFORE_ATTACHING {
        slot.early_frees.set(slot.early_frees.get() + 1);
    } else if !is_in_grace(0)
        && let Some(local) = attach()
    {
        return count_own_free(local, size);
    }
    count_shared(-(size as i64), |counts| add_frees(class(counts, size), 1, size));
}
