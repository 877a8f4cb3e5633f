//! Counts for threads without a block of their own: before the probe starts, and after a fork.

use super::counts::class_index;
use super::history;
use crate::live::state::early::{self, EarlyCounts, no_classes};
use crate::live::state::local::{self, Local};
use crate::live::state::session::{self, Session};
use crate::live::state::tls;
use crate::live::system::role;
use crate::segment::{HEAP_DRIFT, HeapCounts, SizeClass, Word};

const fn no_counts() -> HeapCounts {
    HeapCounts { retired: [const { Word::new() }; 3], classes: no_classes() }
}

/// What happens before there is a segment, on threads without `EarlyCounts`.
static EARLY: HeapCounts = no_counts();
/// The live bytes of all threads until then, as an `i64`.
static EARLY_LIVE: Word = Word::new();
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

pub fn add_allocations(class: &SizeClass, blocks: u64, bytes: u64) {
    class.allocations.add(blocks);
    class.allocated.add(bytes);
}

pub fn add_frees(class: &SizeClass, blocks: u64, bytes: u64) {
    class.frees.add(blocks);
    class.freed.add(bytes);
}

/// Counts a block in the thread's early counts, unless it has none or the probe has started.
#[inline]
pub fn try_count_idle<const IS_FREE: bool>(size: u64) -> bool {
    let Some(own) = tls::slot().early.get().filter(|_| session::is_idle()) else { return false };
    let class = &own.classes[class_index(size)];
    let (blocks, bytes) =
        if IS_FREE { (&class.frees, &class.freed) } else { (&class.allocations, &class.allocated) };
    blocks.bump(1);
    bytes.bump(size);
    let unpublished =
        own.unpublished.get().wrapping_add(if IS_FREE { size.wrapping_neg() } else { size });
    let has_drifted = unpublished.wrapping_add(HEAP_DRIFT) > 2 * HEAP_DRIFT;
    if has_drifted {
        change_early_total(unpublished as i64);
    }
    own.unpublished.set(if has_drifted { 0 } else { unpublished });
    true
}

#[inline]
fn change_early_total(change: i64) {
    EARLY_PEAK.raise((EARLY_LIVE.add(change as u64) as i64).wrapping_add(change).max(0) as u64);
}

/// For a thread without a block of its own.
pub fn count_shared(change: i64, count: impl FnOnce(&HeapCounts)) {
    if let Some(session) = session::existing() {
        count(&session.shared_thread.heap);
        history::change(session, change);
        return;
    }
    count(&EARLY);
    change_early_total(change);
    if session::is_idle() {
        tls::slot().early.set(early::take());
    }
    // The session may have opened, and taken the early counts, since the check above.
    if let Some(session) = session::existing() {
        adopt_early_counts(session);
    }
}

/// Threads may still be counting in their own blocks. So those counts stay, and a later call adds
/// what is new by then. All are added as one change, since one thread may free what another allocates.
pub fn adopt_early_counts(session: &Session) {
    let (mut change, mut has_changed) = (0_u64, false);
    for (index, class) in session.shared_thread.heap.classes.iter().enumerate() {
        let shared = counts_of(&EARLY.classes[index])
            .map(|count| if count.get() == 0 { 0 } else { count.take() });
        for taken in early::taken()
            .map(|own| take_new(own, index))
            .chain([shared])
            .filter(|it| *it != [0; 4])
        {
            let [allocations, allocated, frees, freed] = taken;
            add_allocations(class, allocations, allocated);
            add_frees(class, frees, freed);
            (change, has_changed) = (change.wrapping_add(allocated).wrapping_sub(freed), true);
        }
    }
    if has_changed {
        session.header().heap.peak.raise(EARLY_PEAK.take());
        history::change(session, change as i64);
    }
}

/// What the size class with this index has counted since the last call.
fn take_new(own: &EarlyCounts, index: usize) -> [u64; 4] {
    let (now, adopted) =
        (counts_of(&own.classes[index]).map(Word::get), counts_of(&own.adopted[index]));
    std::array::from_fn(|which| now[which].saturating_sub(adopted[which].raise(now[which])))
}

fn counts_of(class: &SizeClass) -> [&Word; 4] {
    [&class.allocations, &class.allocated, &class.frees, &class.freed]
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
    EARLY_LIVE.set(0);
    for (inherited, class) in INHERITED.classes.iter().zip(&EARLY.classes) {
        add_allocations(class, inherited.allocations.get(), inherited.allocated.get());
        EARLY_LIVE.add(inherited.allocated.get());
    }
}
