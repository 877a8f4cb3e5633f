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
    let id = names::id(session, name);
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

#[inline]
pub fn record(local: &Local, histogram: &Histogram, value: u64) {
    if !value > histogram.inverted_min.get() {
        histogram.inverted_min.set(!value);
    }
    if value > histogram.max.get() {
        histogram.max.set(value);
    }
    let index = cells::index(value);
    let octave = &histogram.octaves[index / cells::PER_OCTAVE];
    let view = local.session().arena.view;
    if let Some(octave) = view.block::<Octave>(octave.get()).or_else(|| add_octave(local, octave)) {
        octave.cells[index % cells::PER_OCTAVE].bump_reentrant(1);
    }
    // The count says that something changed, so it comes last.
    std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
    histogram.count.bump_reentrant(1);
}

#[cold]
fn add_octave(local: &Local, offset: &Word) -> Option<&'static Octave> {
    let arena = &local.session().arena;
    let Some(octave) = arena.block::<Octave>() else {
        arena.count_dropped(Dropped::HistogramCells, 1);
        return None;
    };
    // A signal handler may have added one meanwhile.
    offset.replace(0, arena.view.offset_of(octave));
    arena.view.block(offset.get())
}
