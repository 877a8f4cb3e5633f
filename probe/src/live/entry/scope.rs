//! Begins and ends scopes.
//!
//! The CPU overlaps about 60 instructions with each read of the cycle counter, and any more add to
//! a scope's cost. So the fast paths check everything first, and leave each rare case by a tail call.

use crate::Name;
use crate::live::durations::ending::end_slowly;
use crate::live::durations::scope::{Kind, end_top, open, open_quickly};
use crate::live::durations::series;
use crate::live::lifecycle::first_use;
use crate::live::state::local::Local;
use crate::live::state::{session, tls};
use crate::segment::{CycleTime, List, clock};
use std::num::NonZeroU64;

#[inline]
pub fn begin_scope(name: Name) -> u64 {
    if !session::recording() {
        return 0;
    }
    match tls::slot().local.get() {
        Some(local) => begin(local, name),
        None => begin_slowly(name),
    }
}

#[inline(never)]
fn begin(local: &'static Local, name: Name) -> u64 {
    let id = name.0.cached_id();
    if let Some(series) = local.scopes.of(id).get()
        && !local.is_ending(id)
        && let Some(vacancy) = local.stack.quick_vacancy()
    {
        return open_quickly(local, vacancy, series, Kind::Scope);
    }
    begin_slowly(name)
}

#[cold]
fn begin_slowly(name: Name) -> u64 {
    let Some(local) = first_use::local_for_event() else { return 0 };
    let series = series::of_name(local, &local.scopes, name, List::Scopes, |series| series);
    series.map_or(0, |series| open(local, series, Kind::Scope))
}

#[inline]
pub fn end_scope(token: u64) {
    end_with(token, end);
}

/// Calls `end` with the thread's state, unless there is nothing to end or it takes the slow path.
#[inline]
pub fn end_with(token: u64, end: impl FnOnce(&'static Local, NonZeroU64)) {
    let Some(token) = NonZeroU64::new(token) else { return };
    if !std::thread::panicking()
        && let Some(local) = tls::local()
    {
        end(local, token);
    } else {
        end_slowly(token.get());
    }
}

#[inline(never)]
fn end(local: &'static Local, token: NonZeroU64) {
    let now = clock::counter();
    let Some(top) = local.stack.top_if(token) else { return end_slowly(token.get()) };
    let start = CycleTime(token.get());
    end_top(local, top, start, now.wrapping_since(start));
}
