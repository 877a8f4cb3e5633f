//! Makes a thread's series, and counts durations in their histograms.

use crate::Name;
use crate::live::names;
use crate::live::state::local::{Blocks, Local};
use crate::live::state::thread_name;
use crate::segment::{
    CycleTime, Cycles, Dropped, Histogram, List, Listed, Octave, Series, Word, buckets, pending,
};

/// The calling thread's block for `name`, made and listed at first use. None if there is no room.
/// `describe` fills a new block, and gets the name's number.
pub fn find_or_create<T: Listed>(
    local: &Local,
    table: &Blocks<T>,
    name: Name,
    list: List,
    describe: impl FnOnce(&'static T, u32),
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
    describe(block, id);
    session.arena.list(list, block);
    table.of(id).set(Some(block));
    thread_name::refresh_name(local);
    // A program with scopes alone has no other moment to refine the clock's rate.
    session.anchor();
    Some(block)
}

/// As `find_or_create`, for the blocks that begin with a series.
pub fn of_name<T: Listed>(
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
        })
    });
    if found.is_none() {
        local.count_dropped(Dropped::Events, 1);
    }
    found
}

/// The time from `start` to `end`, or zero if the clock stepped back.
#[inline]
pub fn elapsed(local: &Local, start: CycleTime, end: CycleTime) -> Cycles {
    if end < start {
        local.count_dropped(Dropped::ClockSteps, 1);
        return Cycles::ZERO;
    }
    end.wrapping_since(start)
}

/// The bucket of the histogram's pending value, if `count` is enough to record `value`. It is not
/// for a new extreme, or when the bucket's octave does not exist yet.
#[inline(always)]
pub fn ready_bucket(local: &Local, histogram: &Histogram, value: Cycles) -> Option<&'static Word> {
    if value > histogram.max.get() || value < histogram.min.get() {
        return None;
    }
    let (octave, bucket) = buckets::place(histogram.pending.get().0);
    local.segment.octave(histogram.octaves.get(octave)?.get())?.counts.get(bucket)
}

/// Adds the pending value to its `bucket`, and leaves `value` pending in its place.
#[inline(always)]
pub fn count(histogram: &Histogram, bucket: &Word, value: Cycles) {
    bucket.bump(1);
    pending::leave(&histogram.count, &histogram.pending, value);
}

#[inline]
pub fn record(local: &Local, histogram: &Histogram, value: Cycles) {
    match ready_bucket(local, histogram, value) {
        Some(bucket) => count(histogram, bucket, value),
        None => record_new(local, histogram, value),
    }
}

#[cold]
fn record_new(local: &Local, histogram: &Histogram, value: Cycles) {
    let is_first = histogram.count.get() == 0;
    histogram.min.set(if is_first { value } else { histogram.min.get().min(value) });
    histogram.max.set(histogram.max.get().max(value));
    if !is_first {
        match pending_bucket(local, histogram) {
            Some(bucket) => bucket.bump(1),
            None => local.count_dropped(Dropped::HistogramBuckets, 1),
        }
    }
    pending::leave(&histogram.count, &histogram.pending, value);
}

/// Makes the bucket's octave at first use. None if there is no room for that.
fn pending_bucket(local: &Local, histogram: &Histogram) -> Option<&'static Word> {
    let (octave, bucket) = buckets::place(histogram.pending.get().0);
    let (octave, arena) = (histogram.octaves.get(octave)?, &local.session().arena);
    if octave.get() == 0 {
        // A signal handler may have added one meanwhile.
        octave.replace(0, arena.view.offset_of(arena.block::<Octave>()?));
    }
    local.segment.octave(octave.get())?.counts.get(bucket)
}
