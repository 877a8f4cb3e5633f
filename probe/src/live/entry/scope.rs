//! Begins and ends scopes.
//!
//! About 60 instructions run for free beside each read of the counter, and the rest count. So the
//! fast paths check everything first, and leave each rare case by a tail call.

use crate::Name;
use crate::live::durations::ending::end_slowly;
use crate::live::durations::scope::{end_top, open, open_quickly};
use crate::live::durations::series;
use crate::live::lifecycle::first_use;
use crate::live::state::local::Local;
use crate::live::state::{session, tls};
use crate::segment::{List, clock};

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
fn begin(local: &Local, name: Name) -> u64 {
    match local.scopes.of(name.0.cached_id()).get() {
        Some(series) if local.stack.has_fast_room() => open_quickly(local, series),
        _ => begin_slowly(name),
    }
}

#[cold]
fn begin_slowly(name: Name) -> u64 {
    let Some(local) = first_use::local_for_event() else { return 0 };
    let series = series::of_name(local, &local.scopes, name, List::Scopes, |series| series);
    series.map_or(0, |series| open(local, series))
}

#[inline]
pub fn end_scope(token: u64) {
    end_with(token, end);
}

/// Calls `end` with the thread's state, unless there is nothing to end or it takes the slow path.
#[inline]
pub fn end_with(token: u64, end: impl FnOnce(&Local, u64)) {
    if token == 0 {
        return;
    }
    if !std::thread::panicking()
        && let Some(local) = tls::local()
    {
        end(local, token);
    } else {
        end_slowly(token);
    }
}

#[inline(never)]
fn end(local: &Local, token: u64) {
    let now = clock::counter();
    let Some(top) = local.stack.top_if(token) else { return end_slowly(token) };
    end_top(local, top, token, now.wrapping_sub(token));
}
