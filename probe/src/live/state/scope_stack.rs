//! A thread's open frames.
//!
//! A signal handler may open and close scopes between any two steps: a frame is taken before it is
//! filled, and given back after it is read.

use crate::live::system::signal::signal_fence;
use crate::segment::{FRAMES, Frame, Thread, sequence};
use std::cell::Cell;
use std::ptr;

/// Frames beyond those in the segment. They count in the totals, but do not show as open.
const DEEP_FRAMES: usize = 4096;

#[repr(C)]
pub struct Stack {
    /// The innermost open frame in the segment, or the unused one at the bottom.
    top: Cell<*const Frame>,
    /// The fast path opens a frame while `top` is below this. Null sends everything the slow way.
    limit: Cell<*const Frame>,
    /// How many of `deep_frames` are open.
    deep: Cell<usize>,
    uses_counter: Cell<bool>,
    deep_frames: [Frame; DEEP_FRAMES],
}

/// The innermost open frame in the segment.
#[derive(Clone, Copy)]
pub struct Top(*const Frame);

impl Top {
    #[inline]
    pub fn frame(self) -> &'static Frame {
        // SAFETY: it points into a thread's frames, which are never freed.
        unsafe { &*self.0 }
    }

    #[inline]
    pub fn outer(self) -> &'static Frame {
        // SAFETY: likewise, and an open frame is never the one at the bottom.
        unsafe { &*self.0.sub(1) }
    }
}

impl Stack {
    pub fn reset(&self, thread: &Thread, uses_counter: bool) {
        self.uses_counter.set(uses_counter);
        let frames = &thread.frames;
        for (depth, frame) in frames.iter().enumerate() {
            frame.depth.set(depth as u64);
        }
        self.top.set(frames.as_ptr());
        self.resume_fast_path(thread);
    }

    fn resume_fast_path(&self, thread: &Thread) {
        thread.panic_depth.set(0);
        // The last frame is left to the slow path, which sees the deep frames above it.
        let limit = thread.frames.as_ptr().wrapping_add(FRAMES - 2);
        let uses_counter = self.uses_counter.get();
        self.limit.set(if uses_counter { limit } else { ptr::null() });
    }

    /// How many frames are open in the segment.
    fn depth(&self) -> usize {
        Top(self.top.get()).frame().depth.get() as usize
    }

    /// The top frame, if it began at `start`, which is not 0.
    #[inline]
    pub fn top_if(&self, start: u64) -> Option<Top> {
        Some(Top(self.top.get())).filter(|top| top.frame().start.get() == start)
    }

    #[inline]
    pub fn has_fast_room(&self) -> bool {
        self.top.get() < self.limit.get()
    }

    /// Takes the frame above the top, which must not be the last.
    #[inline]
    pub fn push_quickly(&self) -> &'static Frame {
        let top = Top(self.top.get().wrapping_add(1));
        self.top.set(top.0);
        signal_fence();
        top.frame()
    }

    #[inline]
    pub fn pop_quickly(&self, top: Top) {
        sequence::close(&top.frame().start);
        signal_fence();
        self.top.set(top.0.wrapping_sub(1));
    }

    /// None if the stack is full.
    pub fn push(&self) -> Option<&Frame> {
        if self.depth() < FRAMES - 1 {
            return Some(self.push_quickly());
        }
        let frame = self.deep_frames.get(self.deep.get())?;
        self.deep.set(self.deep.get() + 1);
        signal_fence();
        frame.depth.set(FRAMES as u64);
        Some(frame)
    }

    /// Gives back the innermost frame, which must be open.
    pub fn pop(&self) {
        match self.deep.get() {
            0 => self.pop_quickly(Top(self.top.get())),
            deep => self.deep.set(deep - 1),
        }
    }

    /// The open frames, innermost first.
    pub fn open_frames<'a>(
        &'a self,
        thread: &'a Thread,
    ) -> impl Iterator<Item = &'a Frame> + use<'a> {
        let shared = thread.frames.iter().take(self.depth() + 1).skip(1);
        self.deep_frames.iter().take(self.deep.get()).rev().chain(shared.rev())
    }

    /// Unwinding closes every scope, so the first end in a panic saves the stack for a post-mortem.
    pub fn save_for_panic(&self, thread: &Thread, now: u64) {
        if thread.panic_depth.get() != 0 {
            return;
        }
        for (saved, frame) in thread.panic_frames.iter().zip(&thread.frames) {
            saved.start.set(frame.start.get());
            saved.series.set(frame.series.get());
        }
        thread.panic_cycles.set(now);
        thread.panic_depth.publish(self.depth() as u64);
        self.limit.set(ptr::null());
    }

    /// A scope that opens outside a panic shows that the one before was caught.
    pub fn forget_caught_panic(&self, thread: &Thread) {
        if self.limit.get().is_null() && !std::thread::panicking() {
            self.resume_fast_path(thread);
        }
    }
}
