//! Opens and closes scopes.
//!
//! A scope is known by its token, the cycle count at its start. An end whose token is not on top of
//! the stack is out of order.
//!
//! About 60 instructions run for free beside each read of the counter, and the rest count. So the
//! fast paths check everything first, and leave each rare case by a tail call.

use super::local::{self, Local};
use super::stack::Top;
use super::{series, session, thread, tick, tls};
use crate::Name;
use crate::segment::records::{Allocations, Node};
use crate::segment::{Dropped, Frame, Lane, List, Series, clock, sequence};
use std::ptr;

/// Marks the tokens that the fast path must not close.
const SLOW: u64 = 1 << 63;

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
    let Some(local) = thread::local_for_event() else { return 0 };
    let series = series::of_name(local, &local.scopes, name, List::Scopes, |series| series);
    series.map_or(0, |series| open(local, series))
}

/// The stack must have fast room.
#[inline]
pub fn open_quickly(local: &Local, series: &Series) -> u64 {
    let frame = local.stack.push_quickly();
    fill(local, frame, series, clock::counter())
}

/// Returns the token, or 0 if the stack is full.
pub fn open(local: &Local, series: &Series) -> u64 {
    local.stack.forget_caught_panic(local);
    if local.stack.has_fast_room() {
        return open_quickly(local, series);
    }
    let Some(frame) = local.stack.push(local) else {
        local.count_dropped(Dropped::DeepScopes, 1);
        return 0;
    };
    fill(local, frame, series, local.session().cycles()) | SLOW
}

#[inline]
fn fill(local: &Local, frame: &Frame, series: &Series, start: u64) -> u64 {
    frame.series_total.set(series.total.get());
    frame.inner.set(0);
    let heap = &local.thread().heap;
    frame.allocations.set(heap.allocations.get());
    frame.allocated.set(heap.allocated.get());
    let address = ptr::from_ref(series).expose_provenance() as u64;
    sequence::open(&frame.start, &frame.series, start, address);
    start
}

#[inline]
pub fn series_of(frame: &Frame) -> &'static Series {
    // SAFETY: `fill` stored the address of a series in each open frame, and blocks are never freed.
    unsafe { &*ptr::with_exposed_provenance(frame.series.get() as usize) }
}

/// The frame's lane, if it is a tick.
#[inline]
pub fn lane_of(frame: &Frame) -> Option<&'static Lane> {
    let is_tick = series_of(frame).list.get() == List::Lanes as u64;
    // SAFETY: a series in that list is the first field of a lane.
    is_tick.then(|| unsafe { &*ptr::with_exposed_provenance(frame.series.get() as usize) })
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
        && let Some(local) = local::existing()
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

/// Counts the top frame in its series and in the open tick's tree, and gives it back.
#[inline(always)]
pub fn end_top(local: &Local, top: Top, start: u64, cycles: u64) {
    let (frame, series) = (top.frame(), series_of(top.frame()));
    let node =
        || Node::new(series.name.get(), frame.depth.get(), start, cycles, Allocations::default());
    if !has_allocated(local, frame)
        && let Some(cell) = series::ready_cell(local, &series.histogram, cycles)
        && local.tree.try_offer(cycles, node)
    {
        top.outer().inner.bump(cycles);
        add_times(series, frame, cycles);
        series::count(&series.histogram, cell, cycles);
        local.stack.pop_quickly(top);
    } else {
        end_top_fully(local, top, cycles);
    }
}

/// For a frame that has allocated, is a new extreme, finds the tree full or saw the clock step back.
#[inline(never)]
fn end_top_fully(local: &Local, top: Top, cycles: u64) {
    close(local, top.frame(), top.frame().start.get().wrapping_add(cycles));
    local.stack.pop_quickly(top);
}

/// Ends any scope or tick, after the ones inside it that were leaked or are out of order.
#[cold]
pub fn end_slowly(token: u64) {
    let Some(local) = local::existing() else { return };
    let (start, now) = (token & !SLOW, local.session().cycles());
    if std::thread::panicking() {
        local.stack.save_for_panic(local, now);
    }
    match local.stack.open_frames(local).position(|frame| frame.start.get() == start) {
        Some(0) => close_innermost(local, 1, now),
        Some(inside) => {
            local.count_dropped(Dropped::Misnested, inside as u64);
            close_innermost(local, inside + 1, now);
        }
        // It was opened before a fork, and is the parent's to count.
        None if start < local.session().started.cycles => {}
        None => local.count_dropped(Dropped::Misnested, 1),
    }
}

/// At a thread's end.
pub fn close_all(local: &Local) {
    let open = local.stack.open_frames(local).count();
    if open > 0 {
        local.count_dropped(Dropped::Misnested, open as u64);
        close_innermost(local, open, local.session().cycles());
    }
}

pub fn close_innermost(local: &Local, frames: usize, now: u64) {
    for frame in local.stack.open_frames(local).take(frames) {
        match lane_of(frame) {
            Some(lane) => tick::close(local, lane, frame, now),
            None => close(local, frame, now),
        }
        local.stack.pop();
    }
}

/// Counts the innermost frame in its series and in the open tick's tree.
#[inline]
pub fn close(local: &Local, frame: &Frame, now: u64) {
    let (series, start) = (series_of(frame), frame.start.get());
    let cycles = series::elapsed(local, start, now);
    if let Some(outer) = local.stack.open_frames(local).nth(1) {
        outer.inner.bump(cycles);
    }
    add_times(series, frame, cycles);
    let allocations = if has_allocated(local, frame) {
        count_allocations(local, frame)
    } else {
        Allocations::default()
    };
    series::record(local, &series.histogram, cycles);
    local.tree.offer(Node::new(series.name.get(), frame.depth.get(), start, cycles, allocations));
}

#[inline]
fn add_times(series: &Series, frame: &Frame, cycles: u64) {
    series.own.bump(cycles.saturating_sub(frame.inner.get()));
    // This replaces what recursive calls inside it have added, so their time counts once.
    series.total.set(frame.series_total.get().wrapping_add(cycles));
}

#[inline]
pub fn has_allocated(local: &Local, frame: &Frame) -> bool {
    local.thread().heap.allocations.get() != frame.allocations.get()
}

#[inline]
fn count_allocations(local: &Local, frame: &Frame) -> Allocations {
    let (heap, series) = (&local.thread().heap, series_of(frame));
    let count = heap.allocations.get().wrapping_sub(frame.allocations.get());
    let bytes = heap.allocated.get().wrapping_sub(frame.allocated.get());
    // Of recursive calls, the outermost counts for all.
    let mut outer = local.stack.open_frames(local).skip(1);
    if !outer.any(|outer| outer.series.get() == frame.series.get()) {
        series.allocations.bump(count);
        series.allocated.bump(bytes);
    }
    Allocations::new(count, bytes)
}

/// Times empty scopes in a series that no reader sees.
pub fn measure_overhead() {
    let Some(local) = thread::local() else { return };
    let Some(series) = local.session().arena.block::<Series>() else { return };
    let mut cycles = [0; 63];
    for cycles in &mut cycles {
        let before = series.total.get();
        end_scope(open(local, series));
        *cycles = series.total.get().wrapping_sub(before);
    }
    cycles.sort_unstable();
    local.session().header().scope_overhead.set(cycles[cycles.len() / 2]);
}
