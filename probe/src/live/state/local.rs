//! A thread's private state. It outlives its thread, and serves a later one with its blocks.

use super::heap::{Balance, Regions};
use super::sampler::Sampler;
use super::scope_stack::Stack;
use super::session::Session;
use super::table::Table;
use super::tree::Tree;
use crate::live::system::pages::{self, Zeroed};
use crate::live::system::signal::signal_fence;
use crate::segment::ring::Ring;
use crate::segment::{Block, CounterBlock, Dropped, IntervalBlock, Lane, Series, Thread};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

pub type Blocks<T> = Table<Cell<Option<&'static T>>>;

/// Only the thread that holds `thread()` touches it, but for the fields that never change.
#[repr(C)]
pub struct Local {
    thread: MaybeUninit<&'static Thread>,
    session: MaybeUninit<&'static Session>,
    segment: MaybeUninit<NonNull<u8>>,
    pub stack: Stack,
    /// The state made before this one.
    older: Option<&'static Local>,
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
}

// SAFETY: its fields are numbers, flags, raw pointers, optional references and `MaybeUninit`s.
unsafe impl Zeroed for Local {}

impl Local {
    pub fn new(session: &'static Session, thread: &'static Thread) -> Option<&'static Self> {
        let local = pages::leak_zeroed::<Self>()?;
        local.thread.write(thread);
        local.session.write(session);
        local.segment.write(session.arena.view.start());
        let local = ptr::from_mut(local);
        // AcqRel: a thread that walks the list sees each state whole.
        let _ = NEWEST.fetch_update(AcqRel, Acquire, |newest| {
            // SAFETY: `local` is not shared until the update succeeds, and states are never freed.
            unsafe { (*local).older = newest.as_ref() };
            Some(local)
        });
        // SAFETY: it is never freed, and not written through the raw pointer again.
        Some(unsafe { &*local })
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

/// The newest of the session's thread states. They form a list, and are never freed.
static NEWEST: AtomicPtr<Local> = AtomicPtr::new(ptr::null_mut());

/// The states of all threads, running or ended. Use only their fields that never change.
pub fn all() -> impl Iterator<Item = &'static Local> {
    // SAFETY: states are never freed. Acquire pairs with the update in `Local::new`.
    std::iter::successors(unsafe { NEWEST.load(Acquire).as_ref() }, |local| local.older)
}

/// In a forked child, forgets the states that belong to the parent's session.
pub fn forget_all() {
    // Relaxed: the child has only one thread.
    NEWEST.store(ptr::null_mut(), Relaxed);
}
