//! The stack of open scopes.
//!
//! A scope is known by its token, the cycle count at its start. An end whose token is not on top of
//! the stack is out of order. A signal handler may open and close scopes between any two steps: a
//! frame is taken before it is filled, and given back after it is read.

use super::local::{self, Local, signal_fence};
use super::{series, session, thread, tick};
use crate::Name;
use crate::segment::records::{Allocations, Node};
use crate::segment::{Dropped, FRAMES, Frame, Lane, List, Series, clock};
use std::cell::Cell;
use std::ptr;

/// Frames beyond those in the segment. They count in the totals, but not in trees.
const DEEP_FRAMES: usize = 4096;
/// Marks the tokens that the fast path must not close.
const SLOW: u64 = 1 << 63;

#[repr(C)]
pub struct Stack {
    /// The innermost open frame in the segment, or the unused one at the bottom.
    top: Cell<*const Frame>,
    /// The fast path opens a frame while `top` is below this. Null sends everything the slow way.
    limit: Cell<*const Frame>,
    /// Cycles in the scopes that have ended. What it grows by during a scope is not that scope's own.
    closed_cycles: Cell<u64>,
    deep: Cell<usize>,
    deep_frames: [Frame; DEEP_FRAMES],
}

impl Stack {
    pub fn reset(&self, local: &Local) {
        let frames = &local.thread().frames;
        for (depth, frame) in frames.iter().enumerate() {
            frame.depth.set(depth as u64);
        }
        self.top.set(frames.as_ptr());
        self.resume_fast_path(local);
    }

    fn resume_fast_path(&self, local: &Local) {
        local.thread().panic_depth.set(0);
        let last = local.thread().frames.as_ptr().wrapping_add(FRAMES - 1);
        let uses_counter = local.session().clock_kind != clock::MONOTONIC;
        self.limit.set(if uses_counter { last } else { ptr::null() });
    }

    #[inline]
    pub fn top(&self) -> &'static Frame {
        // SAFETY: since `reset`, it points into the thread's frames, which are never freed.
        unsafe { &*self.top.get() }
    }

    #[inline]
    pub fn has_fast_room(&self) -> bool {
        self.top.get() < self.limit.get()
    }

    /// Takes the frame above the top, which must not be the last.
    #[inline]
    fn push(&self) -> &'static Frame {
        self.top.set(self.top.get().wrapping_add(1));
        signal_fence();
        self.top()
    }

    /// The open frames, innermost first.
    pub fn open_frames<'a>(&'a self, local: &'a Local) -> impl Iterator<Item = &'a Frame> {
        let shared = local.thread().frames.iter().take(self.top().depth.get() as usize + 1).skip(1);
        self.deep_frames.iter().take(self.deep.get()).rev().chain(shared.rev())
    }

    /// Whether `token` is the innermost scope, and may end on the fast path.
    #[inline]
    pub fn ends_quickly(&self, token: u64) -> bool {
        self.top().start.get() == token && !std::thread::panicking()
    }
}

#[inline]
pub fn begin_scope(name: Name) -> u64 {
    if !session::recording() {
        return 0;
    }
    if let Some(local) = local::existing()
        && let Some(series) = local.scopes.of(name.0.cached_id()).get()
        && local.stack.has_fast_room()
    {
        return open_quickly(local, series);
    }
    begin_slowly(name)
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
    let frame = local.stack.push();
    fill(local, frame, series);
    let start = clock::counter();
    frame.start.publish(start);
    start
}

/// Returns the token, or 0 if the stack is full.
pub fn open(local: &Local, series: &Series) -> u64 {
    let stack = &local.stack;
    if stack.limit.get().is_null() && !std::thread::panicking() {
        stack.resume_fast_path(local);
    }
    if stack.has_fast_room() {
        return open_quickly(local, series);
    }
    let frame = if (stack.top().depth.get() as usize) < FRAMES - 1 {
        stack.push()
    } else if let Some(frame) = stack.deep_frames.get(stack.deep.get()) {
        stack.deep.set(stack.deep.get() + 1);
        signal_fence();
        frame.depth.set(FRAMES as u64);
        frame
    } else {
        local.count_dropped(Dropped::DeepScopes, 1);
        return 0;
    };
    fill(local, frame, series);
    let start = local.session().cycles();
    frame.start.publish(start);
    start | SLOW
}

#[inline]
fn fill(local: &Local, frame: &Frame, series: &Series) {
    // Published, so that a reader who sees it also sees that the frame's last use has ended.
    frame.series.publish(ptr::from_ref(series).expose_provenance() as u64);
    frame.series_total.set(series.total.get());
    frame.closed_cycles.set(local.stack.closed_cycles.get());
    let heap = &local.thread().heap;
    frame.allocations.set(heap.allocations.get());
    frame.allocated.set(heap.allocated.get());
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
    if token == 0 {
        return;
    }
    match local::existing() {
        Some(local) if local.stack.ends_quickly(token) => {
            let frame = local.stack.top();
            close(local, frame, clock::counter());
            pop(local, frame);
        }
        _ => end_slowly(token),
    }
}

/// Ends any scope or tick, after the ones inside it that were leaked or are out of order.
#[cold]
pub fn end_slowly(token: u64) {
    let Some(local) = local::existing() else { return };
    let (start, now) = (token & !SLOW, local.session().cycles());
    if std::thread::panicking() {
        save_panic_stack(local, now);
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

fn close_innermost(local: &Local, frames: usize, now: u64) {
    for frame in local.stack.open_frames(local).take(frames) {
        match lane_of(frame) {
            Some(lane) => tick::close(local, lane, frame, now),
            None => drop(close(local, frame, now)),
        }
        match local.stack.deep.get() {
            0 => pop(local, frame),
            deep => local.stack.deep.set(deep - 1),
        }
    }
}

#[inline]
pub fn pop(local: &Local, frame: &Frame) {
    frame.start.set(0);
    signal_fence();
    local.stack.top.set(local.stack.top.get().wrapping_sub(1));
}

/// Counts the frame in its series and in the open tick's tree. Returns its cycles and allocations.
#[inline]
pub fn close(local: &Local, frame: &Frame, now: u64) -> (u64, Allocations) {
    let (series, start) = (series_of(frame), frame.start.get());
    let cycles = series::elapsed(local, start, now);
    let closed_before = frame.closed_cycles.get();
    let inside = local
        .stack
        .closed_cycles
        .replace(closed_before.wrapping_add(cycles))
        .wrapping_sub(closed_before);
    series.own.bump(cycles.saturating_sub(inside));
    // This replaces what recursive calls inside it have added, so their time counts once.
    series.total.set(frame.series_total.get().wrapping_add(cycles));
    let allocations = if local.thread().heap.allocations.get() == frame.allocations.get() {
        Allocations::default()
    } else {
        count_allocations(local, frame)
    };
    series::record(local, &series.histogram, cycles);
    local.tree.offer(cycles, || {
        Node::new(series.name.get(), frame.depth.get(), start, cycles, allocations)
    });
    (cycles, allocations)
}

#[inline(never)]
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

/// Unwinding closes every scope, so the first end in a panic saves the stack for a post-mortem.
/// The next scope that opens outside a panic shows that this one was caught.
fn save_panic_stack(local: &Local, now: u64) {
    let thread = local.thread();
    if thread.panic_depth.get() != 0 {
        return;
    }
    for (saved, frame) in thread.panic_frames.iter().zip(&thread.frames) {
        saved.start.set(frame.start.get());
        saved.series.set(frame.series.get());
    }
    thread.panic_cycles.set(now);
    thread.panic_depth.publish(local.stack.top().depth.get());
    local.stack.limit.set(ptr::null());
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
