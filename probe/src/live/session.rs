//! The process's one segment, and how it starts.

use super::arena::Arena;
use super::calibration::{self, Anchor, Calibration};
use super::history::History;
use super::local::{Local, Table};
use super::pages::{self, KeepErrno, Zeroed};
use super::settings::Settings;
use super::sites::{self, Sites};
use super::{create, exit, fork, heap, names, scope, thread, tls};
use crate::StartError;
use crate::error::Failure;
use crate::segment::file::{self, FileName};
use crate::segment::{self, Header, List, MAX_NAMES, Thread, Word, clock};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

/// All that belongs to one segment. A forked child gets a new one.
pub struct Session {
    pub arena: Arena,
    pub name: FileName,
    pub settings: Settings,
    pub clock_kind: u64,
    pub started: Anchor,
    /// For what belongs to no thread. Any thread may add to it.
    pub shared_thread: &'static Thread,
    pub tables: &'static Tables,
    pub history: History,
    pub threads: Word,
    /// The newest of the threads' states, which are never freed.
    pub locals: AtomicPtr<Local>,
    calibration: Calibration,
}

/// The offsets of blocks that all threads share.
pub struct Tables {
    pub names: Table<Word>,
    pub gauges: Table<Word>,
    pub counters: Table<Word>,
    pub sites: Sites,
}

// SAFETY: words and pointers may be zero.
unsafe impl Zeroed for Tables {}
// SAFETY: any bytes will do.
unsafe impl Zeroed for std::mem::MaybeUninit<Session> {}
const _: () = assert!(MAX_NAMES.is_power_of_two());

/// On a page of its own, which the kernel clears in every child. So even a child that was made
/// without the C library's fork handlers cannot write to its parent's segment.
#[cfg_attr(target_arch = "x86_64", repr(C, align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(C, align(65536)))]
struct Switch(AtomicBool);

static RECORDING: Switch = Switch(AtomicBool::new(false));
static SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static PHASE: AtomicU8 = AtomicU8::new(IDLE);
static SETTINGS: OnceLock<Settings> = OnceLock::new();
static FAILURE: OnceLock<Failure> = OnceLock::new();

/// 1 in the preload library.
pub static PRELOADED: Word = Word::new();

const IDLE: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
/// A child that gets its own segment at first use.
const FORKED: u8 = 3;
const OFF: u8 = 4;

/// Whether events are wanted. It is all that a probe which was not started costs.
#[inline]
pub fn recording() -> bool {
    // Relaxed: it guards no data. What follows it reads this thread's own state, or `SESSION`.
    RECORDING.0.load(Relaxed)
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
    // SAFETY: a session is never freed. Acquire pairs with the store in `open`.
    recording().then(|| unsafe { SESSION.load(Acquire).as_ref() })?
}

/// The session, which the first use in a forked child creates.
#[inline]
pub fn current() -> Option<&'static Session> {
    existing().or_else(|| {
        if recording() {
            launch(FORKED);
        }
        existing()
    })
}

pub fn start() -> Result<(), StartError> {
    launch(IDLE);
    launch(FORKED);
    FAILURE.get().map_or(Ok(()), |&failure| Err(StartError(failure)))
}

/// For a program that will never start the probe: its allocator then counts nothing.
pub fn switch_off() {
    // Relaxed: it publishes no data.
    let _ = PHASE.compare_exchange(IDLE, OFF, Relaxed, Relaxed);
}

/// Opens a session if the phase is `from`, and waits for another thread that is doing so.
#[cold]
fn launch(from: u8) {
    // Acquire here and Release below: whoever finds the start finished sees its outcome.
    if tls::slot().is_inside_probe() || ![from, STARTING].contains(&PHASE.load(Acquire)) {
        return;
    }
    let _errno = KeepErrno::new();
    // All of it is inside the probe, so that a signal handler never waits for its own thread.
    let opened = tls::slot().inside_probe(|| fork::hold_off(|| open_once(from)));
    if let Some(session) = opened {
        heap::adopt_early_counts(session);
        scope::measure_overhead();
    }
}

fn open_once(from: u8) -> Option<&'static Session> {
    if PHASE.compare_exchange(from, STARTING, AcqRel, Acquire).is_err() {
        wait_until(|| PHASE.load(Acquire) != STARTING);
        return None;
    }
    let session = (if from == IDLE { open_first() } else { open() }).unwrap_or_else(|failure| {
        let _ = FAILURE.set(failure);
        None
    });
    RECORDING.0.store(session.is_some(), Relaxed);
    PHASE.store(if session.is_some() { RUNNING } else { OFF }, Release);
    session
}

/// Gives up after about a second, since the other thread may need a lock that this one holds.
/// Sleeping lets the other run, even if this one has real-time priority.
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    for _ in 0..10_000 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_micros(50));
    }
}

fn open_first() -> Result<Option<&'static Session>, Failure> {
    let Some(settings) = Settings::from_environment()? else { return Ok(None) };
    // A program that has outlived its `profmon run` still passes the library on to its children.
    if PRELOADED.get() != 0 && settings.collector.is_some_and(|pid| !file::process_exists(pid)) {
        return Ok(None);
    }
    let _ = SETTINGS.set(settings);
    thread::watch_exits()?;
    exit::watch();
    sites::meet_loader();
    // SAFETY: the switch fills its page, and the kernel refuses an address that starts none.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        if page <= size_of::<Switch>() {
            libc::madvise(ptr::from_ref(&RECORDING).cast_mut().cast(), page, libc::MADV_WIPEONFORK);
        }
    }
    open()
}

fn open() -> Result<Option<&'static Session>, Failure> {
    let Some(&settings) = SETTINGS.get() else { return Ok(None) };
    let _plugs = create::plug_standard_streams();
    let clock_kind =
        if settings.monotonic_clock { clock::MONOTONIC } else { calibration::trusted_kind() };
    // The work between the two anchors gives the first rate, so nothing has to wait for it.
    let started = calibration::anchor(clock_kind);
    if !settings.collector.is_some_and(file::process_exists) {
        create::sweep(&settings);
    }
    let no_memory = Failure::System { action: "map memory", errno: libc::ENOMEM };
    let home = pages::leak_zeroed::<std::mem::MaybeUninit<Session>>().ok_or(no_memory)?;
    let tables = pages::leak_zeroed::<Tables>().ok_or(no_memory)?;
    let created = create::segment(&settings)?;
    let Some((shared_thread, arena)) =
        Arena::new(created.words).and_then(|arena| Some((arena.block::<Thread>()?, arena)))
    else {
        let _ = std::fs::remove_file(create::path(created.name));
        return Err(Failure::NoRoom);
    };
    arena.list(List::Threads, &shared_thread.link);
    let header = arena.header();
    describe(header, &arena, started, clock_kind);
    header.heap.sample_interval.set(settings.sample_interval);
    let session = home.write(Session {
        calibration: Calibration::new(&header.clock, started, calibration::anchor(clock_kind)),
        arena,
        name: created.name,
        settings,
        clock_kind,
        started,
        shared_thread,
        tables,
        history: History::default(),
        threads: Word::new(),
        locals: AtomicPtr::default(),
    });
    names::publish(session, names::OVERFLOW);
    header.magic.publish(segment::MAGIC);
    SESSION.store(session, Release);
    Ok(Some(session))
}

fn describe(header: &Header, arena: &Arena, started: Anchor, clock_kind: u64) {
    header.version.set(segment::VERSION);
    header.size.set(arena.view.size());
    header.address.set(ptr::from_ref(header).addr() as u64);
    header.pid.set(std::process::id().into());
    // SAFETY: it only reads the auxiliary vector. The result is an address on the first stack.
    header.run.set(unsafe { libc::getauxval(libc::AT_RANDOM) });
    header.preloaded.set(PRELOADED.get());
    header.started_ns.set(started.ns);
    header.clock.kind.set(clock_kind);
    header.clock.wall_offset_ns.set(clock::wall_offset_ns());
    // The kernel cuts its own name for the process at 15 bytes.
    let program =
        std::env::args_os().next().map(Into::into).or_else(|| std::env::current_exe().ok());
    if let Some(name) = program.as_deref().and_then(std::path::Path::file_name) {
        header.program.set(name.as_bytes());
    }
}

/// In a forked child, while it has one thread: lets go of the parent's segment.
pub fn forget_parent() -> Option<&'static Session> {
    // SAFETY: a session is never freed. Relaxed throughout: there is no other thread.
    let parent = unsafe { SESSION.swap(ptr::null_mut(), Relaxed).as_ref() };
    if ![IDLE, OFF].contains(&PHASE.load(Relaxed)) {
        PHASE.store(FORKED, Relaxed);
        RECORDING.0.store(true, Relaxed);
    }
    parent
}

impl Session {
    #[inline]
    pub fn header(&self) -> &'static Header {
        self.arena.header()
    }

    #[inline]
    pub fn cycles(&self) -> u64 {
        calibration::cycles(self.clock_kind)
    }

    pub fn ns_per_cycle(&self) -> f64 {
        calibration::ns_per_cycle(&self.header().clock)
    }

    pub fn to_cycles(&self, ns: u64) -> u64 {
        (ns as f64 / self.ns_per_cycle()) as u64
    }

    /// Reads both clocks, and refines the rate with them.
    pub fn anchor(&self) -> Anchor {
        let (shared, now) = (&self.header().clock, calibration::anchor(self.clock_kind));
        self.calibration.refine(shared, now);
        // The two clocks are not read at once. Following only real steps keeps the offset steady.
        let offset = clock::wall_offset_ns();
        if (offset.wrapping_sub(shared.wall_offset_ns.get()) as i64).unsigned_abs() > 100_000 {
            shared.wall_offset_ns.set(offset);
        }
        now
    }
}
