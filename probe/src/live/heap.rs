//! Counts allocations and frees in the calling thread's block.

use super::local::{self, Local};
use super::session::{self, Session};
use super::{region, sites, thread, tls};
use crate::segment::{HEAP_DRIFT, HeapCounts, SIZE_CLASSES, SizeClass, Word};
use std::cell::Cell;

/// A thread frees a few blocks before it is named, and after its destructors have run. Giving it
/// a state of its own then would misname it, or leak the state.
const FREES_BEFORE_ATTACHING: u8 = 16;

/// A thread's allocated minus freed bytes, against what it last added to the shared total.
#[repr(C)]
pub struct Balance {
    /// It is time to publish when the balance passes `high` or `low`.
    high: Cell<i64>,
    low: Cell<i64>,
    published: Cell<i64>,
}

const fn no_counts() -> HeapCounts {
    const fn class() -> SizeClass {
        SizeClass {
            allocations: Word::new(),
            allocated: Word::new(),
            frees: Word::new(),
            freed: Word::new(),
        }
    }
    let classes = [const { class() }; SIZE_CLASSES];
    HeapCounts { allocations: Word::new(), allocated: Word::new(), freed: Word::new(), classes }
}

/// What happens before there is a segment.
static EARLY: HeapCounts = no_counts();
static EARLY_PEAK: Word = Word::new();
/// The blocks that were live at the latest fork.
static INHERITED: HeapCounts = no_counts();
/// How much a forked child may still allocate and free before that gives it a segment. One that
/// only prepares an `exec` would leave a dead segment behind.
static GRACE_BYTES: Word = Word::new();

fn is_in_grace(size: u64) -> bool {
    let left = GRACE_BYTES.get().saturating_sub(size.max(64));
    if GRACE_BYTES.get() != 0 {
        GRACE_BYTES.set(left);
    }
    left > 0 && session::existing().is_none()
}

#[inline]
fn class(counts: &HeapCounts, size: u64) -> &SizeClass {
    &counts.classes[(size | 1).ilog2() as usize]
}

#[inline]
fn balance(counts: &HeapCounts) -> i64 {
    counts.allocated.get().wrapping_sub(counts.freed.get()) as i64
}

#[inline]
pub fn count_allocation(address: usize, size: usize) {
    match local::existing() {
        Some(local) => count_own_allocation(local, address, size as u64),
        None if session::is_off() => {}
        None => count_first_allocation(address, size as u64),
    }
}

#[inline]
fn count_own_allocation(local: &Local, address: usize, size: u64) {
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
    if balance(counts) > local.balance.high.get() {
        publish_balance(local);
    }
    if local.sampler.is_due(counts.allocated.get()) {
        sites::sample(local, address, size);
    }
}

#[cold]
fn count_first_allocation(address: usize, size: u64) {
    if tls::slot().is_inside_probe() {
        return;
    }
    if !is_in_grace(size)
        && let Some(local) = thread::local()
    {
        return count_own_allocation(local, address, size);
    }
    count_shared(size as i64, |counts| add_allocations(counts, class(counts, size), 1, size));
}

/// Call it before the block is really freed, since another thread may then get its address.
#[inline]
pub fn count_free(address: usize, size: usize) {
    if sites::may_be_sampled(address) {
        sites::take_back(address);
    }
    count_freed_bytes(size);
}

/// As `count_free`, if that takes no call. Otherwise false, with nothing done.
#[inline]
pub fn try_count_free(address: usize, size: usize) -> bool {
    let Some(local) = local::existing() else { return session::is_off() };
    let is_plain = !sites::may_be_sampled(address) && !sinks_too_low(local, size as u64);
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
    let sample = if sites::may_be_sampled(address) { sites::detach(address) } else { None };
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
    match local::existing() {
        Some(local) => count_own_free(local, size as u64),
        None if session::is_off() => {}
        None => count_first_free(size as u64),
    }
}

#[inline]
fn count_own_free(local: &Local, size: u64) {
    add_own_free(local, size);
    if sinks_too_low(local, 0) {
        publish_balance(local);
    }
}

#[inline]
fn add_own_free(local: &Local, size: u64) {
    let counts = &local.thread().heap;
    let class = class(counts, size);
    class.frees.bump(1);
    class.freed.bump(size);
    counts.freed.bump(size);
}

/// Whether the balance is due to be published once `size` more bytes are freed.
#[inline]
fn sinks_too_low(local: &Local, size: u64) -> bool {
    balance(&local.thread().heap).wrapping_sub(size as i64) < local.balance.low.get()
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
        && let Some(local) = thread::local()
    {
        return count_own_free(local, size);
    }
    count_shared(-(size as i64), |counts| add_frees(counts, class(counts, size), 1, size));
}

fn add_allocations(counts: &HeapCounts, class: &SizeClass, blocks: u64, bytes: u64) {
    class.allocations.add(blocks);
    class.allocated.add(bytes);
    counts.allocations.add(blocks);
    counts.allocated.add(bytes);
}

fn add_frees(counts: &HeapCounts, class: &SizeClass, blocks: u64, bytes: u64) {
    class.frees.add(blocks);
    class.freed.add(bytes);
    counts.freed.add(bytes);
}

/// For a thread without a block of its own.
fn count_shared(change: i64, count: impl FnOnce(&HeapCounts)) {
    if let Some(session) = session::existing() {
        count(&session.shared_thread.heap);
        session.history.change(session, change);
        return;
    }
    count(&EARLY);
    EARLY_PEAK.raise(balance(&EARLY).max(0) as u64);
    // The session may have opened, and taken the early counts, since the check above.
    if let Some(session) = session::existing() {
        adopt_early_counts(session);
    }
}

pub fn adopt_early_counts(session: &Session) {
    let counts = &session.shared_thread.heap;
    let mut change = 0_u64;
    for (early, class) in EARLY.classes.iter().zip(&counts.classes) {
        let (allocated, freed) = (early.allocated.take(), early.freed.take());
        add_allocations(counts, class, early.allocations.take(), allocated);
        add_frees(counts, class, early.frees.take(), freed);
        change = change.wrapping_add(allocated).wrapping_sub(freed);
    }
    if counts.allocations.get() > 0 {
        session.header().heap.peak.raise(EARLY_PEAK.take());
        session.history.change(session, change as i64);
    }
}

pub fn begin_thread(local: &Local) {
    local.balance.published.set(balance(&local.thread().heap));
    set_limits(local);
    local.sampler.begin(local);
}

/// Adds the thread's balance to the shared total, which has the peak and the history.
#[inline(never)]
pub fn publish_balance(local: &Local) {
    let now = balance(&local.thread().heap);
    let change = now.wrapping_sub(local.balance.published.replace(now));
    set_limits(local);
    if change != 0 {
        local.session().history.change(local.session(), change);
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

/// Before a fork. The child cannot read this from the segment, where the parent has moved on.
pub fn note_inheritance(session: &Session) {
    for (index, inherited) in INHERITED.classes.iter().enumerate() {
        let threads = thread::locals(session).map(Local::thread).chain([session.shared_thread]);
        let (blocks, bytes) =
            threads.map(|thread| &thread.heap.classes[index]).fold((0_u64, 0_u64), |sum, class| {
                (
                    sum.0.wrapping_add(class.allocations.get()).wrapping_sub(class.frees.get()),
                    sum.1.wrapping_add(class.allocated.get()).wrapping_sub(class.freed.get()),
                )
            });
        inherited.allocations.set((blocks as i64).max(0) as u64);
        inherited.allocated.set((bytes as i64).max(0) as u64);
    }
}

/// In a forked child: its heap starts with the blocks that were live in the parent.
pub fn inherit() {
    // Under `profmon run` the collector removes each segment, and wants each process.
    GRACE_BYTES.set(if session::PRELOADED.get() == 0 { 16 << 10 } else { 0 });
    for total in [&EARLY.allocations, &EARLY.allocated, &EARLY.freed] {
        total.set(0);
    }
    for (inherited, class) in INHERITED.classes.iter().zip(&EARLY.classes) {
        add_allocations(&EARLY, class, inherited.allocations.get(), inherited.allocated.get());
    }
}
