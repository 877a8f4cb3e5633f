//! Makes a thread's series, and counts durations in their histograms.

use crate::Name;
use crate::live::names;
use crate::live::state::local::{Blocks, Local};
use crate::live::state::thread_name;
use crate::segment::{Block, Dropped, Histogram, List, Octave, Series, Word, buckets};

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
    thread_name::refresh_name(local);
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

/// The cell of the histogram's pending value, if `count` is all that it takes to record `value`.
#[inline(always)]
pub fn ready_cell(local: &Local, histogram: &Histogram, value: u64) -> Option<&'static Word> {
    if value > histogram.max.get() || value < histogram.min.get() {
        return None;
    }
    let (octave, cell) = buckets::place(histogram.pending.get());
    let octave = histogram.octaves.get(octave)?.get();
    // SAFETY: only `pending_cell` sets it, to an octave.
    (octave != 0).then(|| &unsafe { local.block::<Octave>(octave) }.cells[cell])
}

/// Adds the pending value to its `cell`, and leaves `value` pending.
///
/// A read of the counter waits for the work before it. Finding the cell of the duration that was
/// just read would hold up the next read, while that of the one before can be found meanwhile.
#[inline(always)]
pub fn count(histogram: &Histogram, cell: &Word, value: u64) {
    cell.bump(1);
    leave_pending(histogram, value);
}

#[inline(always)]
fn leave_pending(histogram: &Histogram, value: u64) {
    // Each step is published: `View::cells` relies on their order.
    histogram.pending.publish(value);
    histogram.count.publish(histogram.count.get().wrapping_add(1));
}

#[inline]
pub fn record(local: &Local, histogram: &Histogram, value: u64) {
    match ready_cell(local, histogram, value) {
        Some(cell) => count(histogram, cell, value),
        None => record_new(local, histogram, value),
    }
}

#[cold]
fn record_new(local: &Local, histogram: &Histogram, value: u64) {
    let is_first = histogram.count.get() == 0;
    histogram.min.set(if is_first { value } else { histogram.min.get().min(value) });
    histogram.max.set(histogram.max.get().max(value));
    if !is_first {
        match pending_cell(local, histogram) {
            Some(cell) => cell.bump(1),
            None => local.count_dropped(Dropped::HistogramCells, 1),
        }
    }
    leave_pending(histogram, value);
}

/// Makes its octave at first use. None if there is no room for that.
fn pending_cell(local: &Local, histogram: &Histogram) -> Option<&'static Word> {
    let (octave, cell) = buckets::place(histogram.pending.get());
    let (octave, arena) = (histogram.octaves.get(octave)?, &local.session().arena);
    if octave.get() == 0 {
        // A signal handler may have added one meanwhile.
        octave.replace(0, arena.view.offset_of(arena.block::<Octave>()?));
    }
    arena.view.block::<Octave>(octave.get())?.cells.get(cell)
}
