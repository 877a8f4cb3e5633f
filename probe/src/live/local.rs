//! A thread's private state. It outlives its thread, and serves a later one with its blocks.

use super::heap::Balance;
use super::pages::Zeroed;
use super::region::Regions;
use super::scope::Stack;
use super::session::{self, Session};
use super::sites::Sampler;
use super::tls;
use super::tree::Tree;
use crate::segment::{CounterBlock, Dropped, IntervalBlock, Lane, MAX_NAMES, Series, Thread};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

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
    /// The state made before this one.
    pub older: Option<&'static Local>,
    /// Set during work that a signal handler must not enter again.
    busy: Cell<bool>,
    pub prepared: Cell<bool>,
    pub balance: Balance,
    pub sampler: Sampler,
    pub regions: Regions,
    pub tree: Tree,
    pub scopes: Blocks<Series>,
    pub lanes: Blocks<Lane>,
    pub intervals: Blocks<IntervalBlock>,
    pub counters: Blocks<CounterBlock>,
    pub stack: Stack,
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
        if self.busy.replace(true) {
            self.count_dropped(Dropped::Reentrant, 1);
            return None;
        }
        signal_fence();
        let result = work();
        signal_fence();
        self.busy.set(false);
        Some(result)
    }
}

/// Keeps the compiler from moving memory accesses across this point, so that a signal handler on
/// this thread sees them in the order written. It costs no instruction.
#[inline]
pub fn signal_fence() {
    compiler_fence(Ordering::SeqCst);
}
