//! A thread's open scopes and ticks.
//!
//! The stack lies in private memory, so nothing that is written to the segment can misdirect it.
//! The segment gets only the start and the name of each of the outermost frames.
//!
//! A signal handler may open and close scopes between any two steps. So a frame is taken before it
//! is filled, and given back after it is read.

use super::heap::Allocated;
use crate::live::system::signal::signal_fence;
use crate::segment::{self, CycleTime, Cycles, SCOPE_FRAMES, Series, Thread, sequence};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::ptr;

/// Frames beyond those in the segment. They count in the totals, but do not show as open.
const DEEP_FRAMES: usize = 4096;

/// An open scope or tick, with the running totals at its start.
#[repr(C)]
pub struct ScopeFrame {
    /// It stays zero in the bottom frame, which is never opened.
    start: Cell<CycleTime>,
    pub series: Cell<&'static Series>,
    /// The frame that readers see. Deep frames all use the bottom one, which readers skip.
    shown: &'static segment::ScopeFrame,
    /// The frame's place on the stack, or `SCOPE_FRAMES` for a deep frame.
    pub depth: u64,
    pub series_total: Cell<Cycles>,
    /// The time of the scopes that have ended directly inside this one.
    pub inner: Cell<Cycles>,
    pub allocated: Cell<Allocated>,
}

impl ScopeFrame {
    fn closed(shown: &'static segment::ScopeFrame, depth: usize) -> Self {
        // SAFETY: a series consists of words, which may be zero.
        static NO_SERIES: Series = unsafe { std::mem::zeroed() };
        Self {
            start: Cell::default(),
            series: Cell::new(&NO_SERIES),
            shown,
            depth: depth as u64,
            series_total: Cell::default(),
            inner: Cell::default(),

            allocated: Cell::default(),
        }
    }

    #[inline]
    pub fn start(&self) -> CycleTime {
        self.start.get()
    }
}

/// Its only constructor is `Stack::init`, which also pins it, so its pointers stay valid.
#[repr(C)]
pub struct Stack {
    /// The innermost open frame, or the bottom one. It is one of the first `ready` frames.
    top: Cell<*const ScopeFrame>,
    /// The fast path opens a frame while `top` is below this, which is one of the ready frames.
    /// Null sends every scope down the slow path.
    limit: Cell<*const ScopeFrame>,
    /// How many frames are initialised. The pages of the others are not touched until they are used.
    ready: Cell<usize>,
    uses_counter: Cell<bool>,
    frames: [UnsafeCell<MaybeUninit<ScopeFrame>>; SCOPE_FRAMES + DEEP_FRAMES],
}

/// Proof that a frame can be opened: the ready frame above the top.
pub struct Vacancy(&'static Stack, *const ScopeFrame);

/// A frame that was taken, and that readers do not see yet.
pub struct Taken(pub &'static ScopeFrame);

/// Proof that a frame is open, and so is a ready frame above the bottom one.
#[derive(Clone, Copy)]
pub struct Top(&'static Stack, *const ScopeFrame);

impl Vacancy {
    #[inline]
    pub fn take(self) -> Taken {
        self.0.top.set(self.1);
        signal_fence();
        // SAFETY: a vacancy is only made for a ready frame.
        Taken(unsafe { &*self.1 })
    }
}

impl Taken {
    /// `scope` is as in `segment::ScopeFrame`.
    #[inline]
    pub fn open(self, start: CycleTime, scope: u64) {
        let shown = self.0.shown;
        self.0.start.set(start);
        sequence::open(&shown.start, &shown.scope, start, scope);
    }
}

impl Top {
    #[inline]
    pub fn frame(self) -> &'static ScopeFrame {
        // SAFETY: a `Top` is only made for a ready frame.
        unsafe { &*self.1 }
    }

    #[inline]
    pub fn outer(self) -> &'static ScopeFrame {
        // SAFETY: a `Top` is never the bottom frame, and all frames below a ready one are ready.
        unsafe { &*self.1.sub(1) }
    }

    /// Closes the frame and gives it back.
    #[inline]
    pub fn pop(self) {
        sequence::close(&self.frame().shown.start);
        signal_fence();
        self.0.top.set(self.1.wrapping_sub(1));
    }
}

impl Stack {
    /// Makes an empty stack at `place`.
    ///
    /// # Safety
    /// `place` is zeroed and is never freed, and nothing else has used it.
    pub unsafe fn init(place: *const Self, thread: &'static Thread) {
        // SAFETY: zeros are valid for every field, and the rest of this function sets `top`.
        let stack = unsafe { &*place };
        for (depth, shown) in thread.frames.iter().enumerate() {
            stack.make_ready(ScopeFrame::closed(shown, depth));
        }
        stack.top.set(stack.place(0));
    }

    /// Empties the stack for a new thread.
    pub fn reset(&self, thread: &Thread, uses_counter: bool) {
        self.uses_counter.set(uses_counter);
        self.top.set(self.place(0));
        self.resume_fast_path(thread);
    }

    fn place(&self, index: usize) -> *const ScopeFrame {
        self.frames.as_ptr().cast::<ScopeFrame>().wrapping_add(index)
    }

    /// Initialises one more frame, if there is one.
    fn make_ready(&self, frame: ScopeFrame) {
        let ready = self.ready.get();
        if let Some(place) = self.frames.get(ready) {
            // SAFETY: nothing refers to a frame that is not ready. A signal handler that makes it
            // ready meanwhile has dropped its references when it returns.
            unsafe { place.get().write(MaybeUninit::new(frame)) };
            signal_fence();
            self.ready.set(self.ready.get().max(ready + 1));
        }
    }

    fn resume_fast_path(&self, thread: &Thread) {
        thread.panic_depth.set(0);
        self.limit.set(if self.uses_counter.get() {
            self.place(SCOPE_FRAMES - 1)
        } else {
            ptr::null()
        });
    }

    /// How many frames are open.
    fn depth(&self) -> usize {
        (self.top.get().addr() - self.place(0).addr()) / size_of::<ScopeFrame>()
    }

    /// The innermost frame, if it began at `start`.
    #[inline]
    pub fn top_if(&'static self, start: NonZeroU64) -> Option<Top> {
        let top = self.top.get();
        // SAFETY: `top` is a ready frame. The bottom one starts at zero, and so never matches.
        (unsafe { &*top }.start().0 == start.get()).then_some(Top(self, top))
    }

    /// The innermost frame, unless the stack is empty.
    pub fn top(&'static self) -> Option<Top> {
        let top = self.top.get();
        (top > self.place(0)).then_some(Top(self, top))
    }

    /// None if the next frame is a deep one, after a panic, and without the cycle counter.
    #[inline]
    pub fn quick_vacancy(&'static self) -> Option<Vacancy> {
        let top = self.top.get();
        (top < self.limit.get()).then(|| Vacancy(self, top.wrapping_add(1)))
    }

    /// None if the stack is full.
    pub fn vacancy(&'static self, thread: &'static Thread) -> Option<Vacancy> {
        let next = self.depth() + 1;
        if next == self.ready.get() {
            self.make_ready(ScopeFrame::closed(&thread.frames[0], SCOPE_FRAMES));
        }
        (next < self.ready.get()).then(|| Vacancy(self, self.place(next)))
    }

    /// The open frames, innermost first.
    pub fn open_frames(&'static self) -> impl Iterator<Item = &'static ScopeFrame> {
        (1..=self.depth()).rev().map(move |index| Top(self, self.place(index)).frame())
    }

    /// Unwinding closes every scope, so the first end in a panic saves the stack for a post-mortem.
    pub fn save_for_panic(&self, thread: &Thread, now: CycleTime) {
        if thread.panic_depth.get() != 0 {
            return;
        }
        for (saved, frame) in thread.panic_frames.iter().zip(&thread.frames) {
            saved.start.set(frame.start.get());
            saved.scope.set(frame.scope.get());
        }
        thread.panic_cycles.set(now);
        thread.panic_depth.publish(self.depth().min(SCOPE_FRAMES - 1) as u64);
        self.limit.set(ptr::null());
    }

    /// A scope that opens outside a panic shows that the last panic was caught.
    pub fn forget_caught_panic(&self, thread: &Thread) {
        if self.limit.get().is_null() && !std::thread::panicking() {
            self.resume_fast_path(thread);
        }
    }
}
