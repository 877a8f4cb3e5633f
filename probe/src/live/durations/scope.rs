//! Opens and closes scopes.
//!
//! A scope is known by its token, which is the cycle counter at its start. An end whose token is
//! not on top of the stack is out of order.

use super::{lone, series};
use crate::live::state::heap::Allocated;
use crate::live::state::lane::LaneState;
use crate::live::state::local::Local;
use crate::live::state::scope_stack::{ScopeFrame, Taken, Top, Vacancy};
use crate::segment::records::{Allocations, Node};
use crate::segment::{self, CycleTime, Cycles, Dropped, Series, clock};
use std::num::NonZeroU64;
use std::ptr;

/// Marks the tokens that the fast path must not close.
pub const SLOW: u64 = 1 << 63;

#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Kind {
    Scope = 0,
    Tick = segment::ScopeFrame::TICK,
}

/// Returns the token.
#[inline]
pub fn open_quickly(local: &Local, vacancy: Vacancy, series: &'static Series, kind: Kind) -> u64 {
    let taken = vacancy.take();
    fill(local, taken, series, kind, clock::counter())
}

/// Returns the token. It is 0 if the stack is full, or in a signal handler that has interrupted the
/// end of a scope of this name.
pub fn open(local: &'static Local, series: &'static Series, kind: Kind) -> u64 {
    if local.is_ending(series.name.get() as u32) {
        local.count_dropped(Dropped::Reentrant, 1);
        return 0;
    }
    local.stack.forget_caught_panic(local.thread());
    if let Some(vacancy) = local.stack.quick_vacancy() {
        return open_quickly(local, vacancy, series, kind);
    }
    let Some(vacancy) = local.stack.vacancy(local.thread()) else {
        local.count_dropped(Dropped::DeepScopes, 1);
        return 0;
    };
    let taken = vacancy.take();
    fill(local, taken, series, kind, local.session().cycles()) | SLOW
}

#[inline]
fn fill(local: &Local, taken: Taken, series: &'static Series, kind: Kind, start: CycleTime) -> u64 {
    let frame = taken.0;
    frame.series.set(series);
    frame.series_total.set(series.total.get());
    frame.inner.set(Cycles::ZERO);
    frame.allocated.set(local.allocated.get());
    taken.open(start, series.name.get() | kind as u64);
    start.0
}

/// The frame's lane, if the frame is a tick.
#[inline]
pub fn lane_of(local: &Local, frame: &ScopeFrame) -> Option<&'static LaneState> {
    let series = frame.series.get();
    let lane = local.lanes.of(series.name.get() as u32).get();
    lane.filter(|lane| ptr::eq(&raw const lane.shared.series, series))
}

/// Counts the top frame in its series and in the open tick's tree, and gives it back.
#[inline(always)]
pub fn end_top(local: &'static Local, top: Top, start: CycleTime, cycles: Cycles) {
    if has_allocated(local, top.frame()) {
        return end_top_fully(local, cycles);
    }
    end_without_allocations::<true>(local, top, start, cycles);
}

/// As `end_top`, for a frame that has not allocated. An outermost tick is `IN_TREE` of no other.
#[inline(always)]
pub fn end_without_allocations<const IN_TREE: bool>(
    local: &'static Local,
    top: Top,
    start: CycleTime,
    cycles: Cycles,
) {
    let (frame, series) = (top.frame(), top.frame().series.get());
    let name = series.name.get();
    let node = || Node::new(name, frame.depth, start, cycles, Allocations::default());
    local.set_ending(name as u32, true);
    if cycles >= frame.inner.get()
        && let Some(bucket) = series::ready_bucket(local, &series.histogram, cycles)
        && (!IN_TREE || local.tree.try_offer(cycles, node))
    {
        add_times(top, series, cycles, Cycles(cycles.0.wrapping_sub(frame.inner.get().0)));
        series::count(&series.histogram, bucket, cycles);
        top.pop();
        local.set_ending(name as u32, false);
    } else {
        local.set_ending(name as u32, false);
        end_top_fully(local, cycles);
    }
}

/// For a frame that has allocated, is a new extreme, finds the tree full or saw the clock step back.
#[inline(never)]
fn end_top_fully(local: &'static Local, cycles: Cycles) {
    if let Some(top) = local.stack.top() {
        close(local, top, top.frame().start().wrapping_add(cycles));
    }
}

/// The same as `end_top`, for any case.
#[inline]
pub fn close(local: &'static Local, top: Top, now: CycleTime) {
    let (frame, series, start) = (top.frame(), top.frame().series.get(), top.frame().start());
    let (name, cycles) = (series.name.get(), series::elapsed(local, start, now));
    local.set_ending(name as u32, true);
    add_times(top, series, cycles, cycles - frame.inner.get());
    let allocations = if has_allocated(local, frame) {
        count_allocations(local, frame)
    } else {
        Allocations::default()
    };
    series::record(local, &series.histogram, cycles);
    if local.tree.has_open_tick() {
        local.tree.offer(Node::new(name, frame.depth, start, cycles, allocations));
    } else if cycles >= local.tree.shortest_lone() && lane_of(local, frame).is_none() {
        lone::record(local, frame, cycles);
    }
    top.pop();
    local.set_ending(name as u32, false);
}

#[inline(always)]
fn add_times(top: Top, series: &Series, cycles: Cycles, own: Cycles) {
    let outer = &top.outer().inner;
    outer.set(outer.get().wrapping_add(cycles));
    series.own.bump(own);
    // This replaces what recursive calls inside it have added, so their time counts once.
    series.total.set(top.frame().series_total.get().wrapping_add(cycles));
}

#[inline]
pub fn has_allocated(local: &Local, frame: &ScopeFrame) -> bool {
    local.allocated.get().blocks != frame.allocated.get().blocks
}

#[inline]
fn count_allocations(local: &'static Local, frame: &ScopeFrame) -> Allocations {
    let series = frame.series.get();
    let Allocated { blocks: count, bytes } = local.allocated.get().since(frame.allocated.get());
    // In a recursion, the outermost call counts the allocations of all.
    if !local.stack.open_frames().skip(1).any(|outer| ptr::eq(outer.series.get(), series)) {
        series.allocations.bump(count);
        series.allocated.bump(bytes);
    }
    Allocations::new(count, bytes)
}

/// Times empty scopes in a series that no reader sees, and stores their median.
pub fn measure_overhead(local: &'static Local) {
    let Some(series) = local.session().arena.block::<Series>() else { return };
    let mut cycles = [Cycles::ZERO; 63];
    let shortest_lone = local.tree.shortest_lone();
    local.tree.set_shortest_lone(Cycles::MAX);
    for cycles in &mut cycles {
        let before = series.total.get();
        let start = CycleTime(std::hint::black_box(open(local, series, Kind::Scope)) & !SLOW);
        let now = local.session().cycles();
        if let Some(top) = NonZeroU64::new(start.0).and_then(|start| local.stack.top_if(start)) {
            end_top(local, top, start, now.wrapping_since(start));
        }
        *cycles = series.total.get() - before;
    }
    local.tree.set_shortest_lone(shortest_lone);
    cycles.sort_unstable();
    local.session().header().scope_overhead.set(cycles[cycles.len() / 2]);
}
