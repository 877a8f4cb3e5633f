//! Makes a thread's series, and counts durations in their histograms.

use super::local::{Blocks, Local};
use super::{names, thread};
use crate::Name;
use crate::segment::{Block, Dropped, Histogram, List, Octave, Series, Word, cells};

/// The calling thread's block for `name`, made and listed at first use. Counts the event if there
/// is no room. `describe` gets the name's number and returns the block's link.
pub fn find_or_create<T: Block>(
    local: &Local,
    table: &Blocks<T>,
    name: Name,
    list: List,
    describe: impl FnOnce(&'static T, u32) -> &'static Word,
) -> Option<&'static T> {
    let session = local.session();
    let mut id = names::id(session, name);
    if table.of(id).get().is_none()
        && names::is_run_time(name, id)
        && !session.arena.admits_run_time::<T>()
    {
        local.count_dropped(Dropped::Names, 1);
        id = names::OVERFLOW;
    }
    if let Some(block) = table.of(id).get() {
        return Some(block);
    }
    let block = session.arena.block::<T>()?;
    session.arena.list(list, describe(block, id));
    table.of(id).set(Some(block));
    thread::refresh_name(local);
    // A program with scopes alone has no other moment to refine the clock's rate.
    session.anchor();
    Some(block)
}

/// As `find_or_create`, for the blocks that begin with a series.
pub fn of_name<T: Block>(
    local: &Local,
    table: &Blocks<T>,
    name: Name,
    list: List,
    series: impl FnOnce(&'static T) -> &'static Series,
) -> Option<&'static T> {
    let found = table.of(name.0.cached_id()).get().or_else(|| {
        find_or_create(local, table, name, list, |block, id| {
            let series = series(block);
            series.name.set(id.into());
            series.thread.set(local.thread().index.get());
            series.list.set(list as u64);
            &series.link
        })
    });
    if found.is_none() {
        local.count_dropped(Dropped::Events, 1);
    }
    found
}

/// Cycles from `start` to `end`, or zero if the clock stepped back.
#[inline]
pub fn elapsed(local: &Local, start: u64, end: u64) -> u64 {
    end.checked_sub(start).unwrap_or_else(|| {
        local.count_dropped(Dropped::ClockSteps, 1);
        0
    })
}

/// A cell of a histogram of this thread, by its offset.
#[derive(Clone, Copy)]
pub struct CellOffset(u64);

impl CellOffset {
    #[inline]
    fn new(octave: u64, cell: usize) -> Self {
        Self(octave + (cell * size_of::<Word>()) as u64)
    }
}

/// The cell of `value`, if `count` is all that it takes to record it.
#[inline(always)]
pub fn ready_cell(histogram: &Histogram, value: u64) -> Option<CellOffset> {
    if value > histogram.max.get() || !value > histogram.inverted_min.get() {
        return None;
    }
    let (octave, cell) = cells::place(value);
    let octave = histogram.octaves.get(octave)?.get();
    (octave != 0).then(|| CellOffset::new(octave, cell))
}

/// Leaves `cell` pending, and adds the value before to its cell.
///
/// A read of the counter waits until all earlier stores know their address. That of `cell` follows
/// from the read just made, so storing to it now would cost as much as a third read.
#[inline(always)]
pub fn count(local: &Local, histogram: &Histogram, cell: CellOffset) {
    let pending = histogram.pending.get();
    if pending != 0 {
        // SAFETY: only the line below sets it, to a word of an octave.
        unsafe { local.block::<Word>(pending) }.bump(1);
    }
    // Each step is published: `View::cells` relies on their order.
    histogram.pending.publish(cell.0);
    histogram.count.publish(histogram.count.get().wrapping_add(1));
}

#[inline]
pub fn record(local: &Local, histogram: &Histogram, value: u64) {
    match ready_cell(histogram, value) {
        Some(cell) => count(local, histogram, cell),
        None => record_new(local, histogram, value),
    }
}

#[cold]
fn record_new(local: &Local, histogram: &Histogram, value: u64) {
    histogram.inverted_min.set(histogram.inverted_min.get().max(!value));
    histogram.max.set(histogram.max.get().max(value));
    let (octave, cell) = cells::place(value);
    let (octave, arena) = (&histogram.octaves[octave], &local.session().arena);
    if octave.get() == 0 {
        let Some(block) = arena.block::<Octave>() else {
            arena.count_dropped(Dropped::HistogramCells, 1);
            return histogram.count.publish(histogram.count.get().wrapping_add(1));
        };
        // A signal handler may have added one meanwhile.
        octave.replace(0, arena.view.offset_of(block));
    }
    count(local, histogram, CellOffset::new(octave.get(), cell));
}
