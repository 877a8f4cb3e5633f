//! A thread's private state. It outlives its thread, and serves a later one with its blocks.

use super::heap::Balance;
use super::pages::Zeroed;
use super::region::Regions;
use super::session::{self, Session};
use super::sites::Sampler;
use super::stack::{DEEP_FRAMES, Stack};
use super::tls;
use super::tree::Tree;
use crate::segment::ring::Ring;
use crate::segment::{
    Block, CounterBlock, Dropped, Frame, IntervalBlock, Lane, MAX_NAMES, Series, Thread,
};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

/// One entry for each name. Entry 0, for a name that has no number yet, stays empty.
pub struct Table<T>([T; MAX_NAMES]);

impl<T> Table<T> {
    #[inline]
    pub fn of(&self, id: u32) -> &T {
        &self.0[id as usize % MAX_NAMES]
    }
}

pub type Blocks<T> = Table<Cell<Option<&'static T>>>;

/// Only the thread that holds `thread()` touches it, but for the fields that never change.
#[repr(C)]
pub struct Local {
    thread: MaybeUninit<&'static Thread>,
    session: MaybeUninit<&'static Session>,
    segment: MaybeUninit<NonNull<u8>>,
    pub stack: Stack,
    /// The state made before this one.
    pub older: Option<&'static Local>,
    /// Set during work that a signal handler must not enter again.
    busy: Cell<bool>,
    pub prepared: Cell<bool>,
    pub balance: Balance,
    pub sampler: Sampler,
    pub regions: Regions,
    pub tree: Tree,
    /// When the present thread took this state.
    pub claimed_cycles: Cell<u64>,
    pub scopes: Blocks<Series>,
    pub lanes: Blocks<Lane>,
    pub intervals: Blocks<IntervalBlock>,
    pub counters: Blocks<CounterBlock>,
    pub deep_frames: [Frame; DEEP_FRAMES],
}

// SAFETY: its fields are numbers, flags, raw pointers, optional references and `MaybeUninit`s.
unsafe impl Zeroed for Local {}

/// The calling thread's state, if it has one already and the probe records.
#[inline]
pub fn existing() -> Option<&'static Local> {
    if session::recording() { tls::slot().local.get() } else { None }
}

impl Local {
    pub fn new(session: &'static Session, thread: &'static Thread) -> Option<&'static mut Self> {
        let local = super::pages::leak_zeroed::<Self>()?;
        local.thread.write(thread);
        local.session.write(session);
        local.segment.write(session.arena.view.start());
        Some(local)
    }

    #[inline]
    pub fn thread(&self) -> &'static Thread {
        // SAFETY: `new` is the only way to a `Local`, and sets it.
        unsafe { self.thread.assume_init() }
    }

    #[inline]
    pub fn session(&self) -> &'static Session {
        // SAFETY: as in `thread`.
        unsafe { self.session.assume_init() }
    }

    /// The block at `offset`, without the checks that a reader needs.
    ///
    /// # Safety
    /// The session's arena cut a `T` there.
    #[inline]
    pub unsafe fn block<T: Block>(&self, offset: u64) -> &'static T {
        // SAFETY: the caller promises it, and blocks are never freed.
        unsafe { self.segment.assume_init().add(offset as usize).cast().as_ref() }
    }

    /// The ring at `offset`, likewise.
    ///
    /// # Safety
    /// The session's arena cut a ring there.
    #[inline]
    pub unsafe fn ring(&self, offset: u64) -> Ring<'static> {
        // SAFETY: the caller promises it, and a ring is four words and as many as the first says.
        unsafe {
            let start = self.segment.assume_init().add(offset as usize).cast::<[AtomicU64; 4]>();
            let [capacity, claimed, committed, index] = start.as_ref();
            let words = start.add(1).cast().as_ptr();
            let words = std::slice::from_raw_parts(words, *capacity.as_ptr() as usize);
            Ring { claimed, committed, index, words }
        }
    }

    pub fn count_dropped(&self, kind: Dropped, amount: u64) {
        self.session().arena.count_dropped(kind, amount);
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.get()
    }

    /// Runs `work`, unless this is a signal handler that interrupted such work. That is counted.
    #[inline]
    pub fn exclusively<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.is_busy() {
            self.count_dropped(Dropped::Reentrant, 1);
            return None;
        }
        self.set_busy(true);
        let result = work();
        self.set_busy(false);
        Some(result)
    }

    #[inline]
    pub fn set_busy(&self, busy: bool) {
        signal_fence();
        self.busy.set(busy);
        signal_fence();
    }
}

/// Keeps the compiler from moving memory accesses across this point, so that a signal handler on
/// this thread sees them in the order written. It costs no instruction.
#[inline]
pub fn signal_fence() {
    compiler_fence(Ordering::SeqCst);
}
