//! A thread's private state. When the thread ends, a later thread takes over the state and its blocks.

use super::heap::{Allocated, Balance, Regions};
use super::interval::IntervalState;
use super::lane::LaneState;
use super::lone::{LonePace, ThreadBlock};
use super::sampler::Sampler;
use super::scope_stack::Stack;
use super::session::Session;
use super::table::Table;
use super::tree::Tree;
use crate::live::storage::quick_view::QuickView;
use crate::live::system::pages;
use crate::live::system::signal::signal_fence;
use crate::live::system::spare_stack::SpareStack;
use crate::segment::{CounterBlock, CycleTime, Dropped, LoneScopes, Series, Thread};
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub type Blocks<T> = Table<Cell<Option<&'static T>>>;

/// Only the thread that holds `thread()` may touch it. Other threads may read only the fields that
/// never change.
#[repr(C)]
pub struct Local {
    thread: &'static ThreadBlock,
    session: &'static Session,
    pub segment: QuickView,
    pub stack: Stack,
    /// The state made before this one.
    older: Option<&'static Local>,
    /// Set during work that a signal handler must not enter again.
    busy: Cell<bool>,
    pub prepared: Cell<bool>,
    pub allocated: Cell<Allocated>,
    pub balance: Balance,
    pub sampler: Sampler,
    pub regions: Regions,
    /// None before the first sample, and while it is in use.
    pub spare_stack: Cell<Option<SpareStack>>,
    pub tree: Tree,
    pub lone_pace: LonePace,
    /// When the present thread took this state.
    pub claimed_cycles: Cell<CycleTime>,
    /// For each name, whether its scope or tick is being counted, which a signal handler must not
    /// interrupt with another of that name.
    ending: Table<Cell<bool>>,
    pub scopes: Blocks<Series>,
    pub lanes: Blocks<LaneState>,
    pub intervals: Blocks<IntervalState>,
    pub counters: Blocks<CounterBlock>,
}

impl Local {
    pub fn new(session: &'static Session, thread: &'static ThreadBlock) -> Option<&'static Self> {
        let local = pages::map_zeroed(size_of::<Self>())?.cast::<Self>();
        // SAFETY: the mapping is new, zeroed and never freed. The fields that are not written here
        // are numbers, flags and optional references, for which zeros are valid.
        unsafe {
            (&raw mut (*local).thread).write(thread);
            (&raw mut (*local).session).write(session);
            (&raw mut (*local).segment).write(QuickView::new(&session.arena));
            Stack::init(&raw const (*local).stack, &thread.shared);
        }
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
        &self.thread.shared
    }

    pub fn lone_scopes(&self) -> &'static LoneScopes {
        &self.thread.lone_scopes
    }

    #[inline]
    pub fn session(&self) -> &'static Session {
        self.session
    }

    pub fn count_dropped(&self, kind: Dropped, amount: u64) {
        self.session().arena.count_dropped(kind, amount);
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.get()
    }

    /// Runs `work`, unless this is a signal handler that interrupted such work. The event is
    /// then counted as lost.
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
    pub fn is_ending(&self, name: u32) -> bool {
        self.ending.of(name).get()
    }

    #[inline]
    pub fn set_ending(&self, name: u32, is_ending: bool) {
        signal_fence();
        self.ending.of(name).set(is_ending);
        signal_fence();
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

/// Forgets the states of a session that is over, such as that of a forked child's parent.
pub fn forget_all() {
    // Relaxed: no other thread is in the probe.
    NEWEST.store(ptr::null_mut(), Relaxed);
}

/// # Safety
/// No thread uses its state again.
pub unsafe fn unmap_all() {
    // The iterator has read a state's link by the time that it yields the state.
    for local in all() {
        drop(local.spare_stack.take());
        // SAFETY: the caller's promise.
        unsafe { pages::unmap(local, size_of::<Local>()) };
    }
    forget_all();
}
