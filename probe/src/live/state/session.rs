//! The process's one segment, and the switch that says whether the probe records.

use super::heap::{OpenHistorySlot, SiteIndex};
use super::request_pool::RequestPool;
use super::sample_addresses::Addresses;
use super::table::Table;
use crate::live::storage::arena::Arena;
use crate::live::system::calibration::{self, Anchor, Calibration};
use crate::live::system::pages::Zeroed;
use crate::live::system::settings::Settings;
use crate::segment::file::FileName;
use crate::segment::{CycleTime, Cycles, Header, Nanos, Thread, Word, clock};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

/// All that belongs to one segment. A forked child gets a new one.
pub struct Session {
    pub arena: Arena,
    pub name: FileName,
    /// The address of the page whose mapping holds the segment's lock.
    pub lock_page: usize,
    pub settings: Settings,
    pub clock_kind: u64,
    pub started: Anchor,
    /// The block for events that belong to no thread. Any thread may add to it.
    pub shared_thread: &'static Thread,
    pub tables: &'static Tables,
    pub history: OpenHistorySlot,
    pub threads: Word,
    pub calibration: Calibration,
}

impl Session {
    #[inline]
    pub fn header(&self) -> &'static Header {
        self.arena.header()
    }

    #[inline]
    pub fn cycles(&self) -> CycleTime {
        calibration::cycles(self.clock_kind)
    }

    pub fn ns_per_cycle(&self) -> f64 {
        calibration::ns_per_cycle(&self.header().clock)
    }

    pub fn to_cycles(&self, ns: Nanos) -> Cycles {
        Cycles((ns.as_f64() / self.ns_per_cycle()) as u64)
    }

    /// Reads both clocks, and refines the rate with them.
    pub fn anchor(&self) -> Anchor {
        let (shared, now) = (&self.header().clock, calibration::anchor(self.clock_kind));
        self.calibration.refine(shared, now);
        // The two clocks cannot be read at the same instant, so their offset jitters. It is updated
        // only when the wall clock has really stepped.
        let offset = clock::wall_offset_ns();
        if (offset.wrapping_sub(shared.wall_offset_ns.get()) as i64).unsigned_abs() > 100_000 {
            shared.wall_offset_ns.set(offset);
        }
        now
    }
}

/// The offsets of blocks that all threads share.
pub struct Tables {
    pub names: Table<Word>,
    pub gauges: Table<Word>,
    pub counters: Table<Word>,
    pub sample_addresses: Addresses,
    pub sites: SiteIndex,
    pub requests: RequestPool,
}

// SAFETY: words and pointers may be zero.
unsafe impl Zeroed for Tables {}

/// The switch has a page of its own, which the kernel clears in every child. So even a child that was made
/// without the C library's fork handlers cannot write to its parent's segment.
#[cfg_attr(target_arch = "x86_64", repr(C, align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(C, align(65536)))]
struct Switch(AtomicBool);

static RECORDING: Switch = Switch(AtomicBool::new(false));
static SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
pub static PHASE: AtomicU8 = AtomicU8::new(IDLE);

pub const IDLE: u8 = 0;
pub const STARTING: u8 = 1;
const RUNNING: u8 = 2;
/// A child that gets its own segment at first use.
pub const FORKED: u8 = 3;
const OFF: u8 = 4;

/// Whether events are wanted. This one load is the whole cost of a probe that was not started.
#[inline]
pub fn recording() -> bool {
    // Relaxed: it guards no data. What follows it reads this thread's own state, or `SESSION`.
    RECORDING.0.load(Relaxed)
}

/// Whether `start` has not been called yet.
#[inline]
pub fn is_idle() -> bool {
    // Relaxed: after a late answer, the thread hands its counts over when it gets its state.
    PHASE.load(Relaxed) == IDLE
}

/// Whether recording will never begin.
#[inline]
pub fn is_off() -> bool {
    // Relaxed: a late answer only counts an allocation that nobody will read.
    PHASE.load(Relaxed) == OFF
}

/// The session, if it exists already.
#[inline]
pub fn existing() -> Option<&'static Session> {
    // SAFETY: a session is freed only with the code that uses it. Acquire pairs with the store in `finish_start`.
    recording().then(|| unsafe { SESSION.load(Acquire).as_ref() })?
}

/// For a program that will never start the probe: its allocator then counts nothing.
pub fn switch_off() {
    // Relaxed: it publishes no data.
    let _ = PHASE.compare_exchange(IDLE, OFF, Relaxed, Relaxed);
}

/// In a forked child, while it has one thread: lets go of the parent's segment.
pub fn forget_parent() -> Option<&'static Session> {
    // SAFETY: as in `existing`. Relaxed throughout: there is no other thread.
    let parent = unsafe { SESSION.swap(ptr::null_mut(), Relaxed).as_ref() };
    if ![IDLE, OFF].contains(&PHASE.load(Relaxed)) {
        PHASE.store(FORKED, Relaxed);
        RECORDING.0.store(true, Relaxed);
    }
    parent
}

/// Makes `session` the process's session, or switches the probe off for good. It ends `STARTING`.
pub fn finish_start(session: Option<&'static Session>) {
    // Release, for both: whoever sees the pointer or the new phase sees the whole session.
    SESSION.store(session.map_or(ptr::null_mut(), |it| ptr::from_ref(it).cast_mut()), Release);
    RECORDING.0.store(session.is_some(), Relaxed);
    PHASE.store(if session.is_some() { RUNNING } else { OFF }, Release);
}

/// Asks the kernel to clear the switch in every child.
pub fn wipe_switch_on_fork() {
    // SAFETY: the switch fills its page, and the kernel refuses an address that starts none.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        if page <= size_of::<Switch>() {
            libc::madvise(ptr::from_ref(&RECORDING).cast_mut().cast(), page, libc::MADV_WIPEONFORK);
        }
    }
}
