//! Counts for threads without a block of their own: before the probe starts, and after a fork.

use super::counts::balance;
use super::history;
use crate::live::state::local::{self, Local};
use crate::live::state::session::{self, Session};
use crate::live::system::role;
use crate::segment::{HeapCounts, SIZE_CLASSES, SizeClass, Word};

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

pub fn is_in_grace(size: u64) -> bool {
    let left = GRACE_BYTES.get().saturating_sub(size.max(64));
    if GRACE_BYTES.get() != 0 {
        GRACE_BYTES.set(left);
    }
    left > 0 && session::existing().is_none()
}

pub fn add_allocations(counts: &HeapCounts, class: &SizeClass, blocks: u64, bytes: u64) {
    class.allocations.add(blocks);
    class.allocated.add(bytes);
    counts.allocations.add(blocks);
    counts.allocated.add(bytes);
}

pub fn add_frees(counts: &HeapCounts, class: &SizeClass, blocks: u64, bytes: u64) {
    class.frees.add(blocks);
    class.freed.add(bytes);
    counts.freed.add(bytes);
}

/// For a thread without a block of its own.
pub fn count_shared(change: i64, count: impl FnOnce(&HeapCounts)) {
    if let Some(session) = session::existing() {
        count(&session.shared_thread.heap);
        history::change(session, change);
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
        history::change(session, change as i64);
    }
}

/// Before a fork. The child cannot read this from the segment, where the parent has moved on.
pub fn note_inheritance(session: &Session) {
    for (index, inherited) in INHERITED.classes.iter().enumerate() {
        let threads = local::all().map(Local::thread).chain([session.shared_thread]);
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
    GRACE_BYTES.set(if role::get().records_every_fork { 0 } else { 16 << 10 });
    for total in [&EARLY.allocations, &EARLY.allocated, &EARLY.freed] {
        total.set(0);
    }
    for (inherited, class) in INHERITED.classes.iter().zip(&EARLY.classes) {
        add_allocations(&EARLY, class, inherited.allocations.get(), inherited.allocated.get());
    }
}
