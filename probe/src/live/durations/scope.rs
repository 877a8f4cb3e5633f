//! Opens and closes scopes.
//!
//! A scope is known by its token, the cycle count at its start. An end whose token is not on top of
//! the stack is out of order.

use super::series;
use crate::live::state::local::Local;
use crate::live::state::scope_stack::Top;
use crate::segment::records::{Allocations, Node};
use crate::segment::{Dropped, Frame, Lane, List, Series, clock, sequence};
use std::ptr;

/// Marks the tokens that the fast path must not close.
pub const SLOW: u64 = 1 << 63;

/// The stack must have fast room.
#[inline]
pub fn open_quickly(local: &Local, series: &Series) -> u64 {
    let frame = local.stack.push_quickly();
    fill(local, frame, series, clock::counter())
}

/// Returns the token, or 0 if the stack is full.
pub fn open(local: &Local, series: &Series) -> u64 {
    local.stack.forget_caught_panic(local.thread());
    if local.stack.has_fast_room() {
        return open_quickly(local, series);
    }
    let Some(frame) = local.stack.push() else {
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

/// Counts the innermost frame in its series and in the open tick's tree.
#[inline]
pub fn close(local: &Local, frame: &Frame, now: u64) {
    let (series, start) = (series_of(frame), frame.start.get());
    let cycles = series::elapsed(local, start, now);
    if let Some(outer) = local.stack.open_frames(local.thread()).nth(1) {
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
    let mut outer = local.stack.open_frames(local.thread()).skip(1);
    if !outer.any(|outer| outer.series.get() == frame.series.get()) {
        series.allocations.bump(count);
        series.allocated.bump(bytes);
    }
    Allocations::new(count, bytes)
}

/// Times empty scopes in a series that no reader sees.
pub fn measure_overhead(local: &Local) {
    let Some(series) = local.session().arena.block::<Series>() else { return };
    let mut cycles = [0; 63];
    for cycles in &mut cycles {
        let before = series.total.get();
        let token = std::hint::black_box(open(local, series));
        let now = local.session().cycles();
        if let Some(top) = local.stack.top_if(token & !SLOW) {
            end_top(local, top, token & !SLOW, now.wrapping_sub(token & !SLOW));
        }
        *cycles = series.total.get().wrapping_sub(before);
    }
    cycles.sort_unstable();
    local.session().header().scope_overhead.set(cycles[cycles.len() / 2]);
}
