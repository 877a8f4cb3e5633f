//! Creates the process's segment and starts recording.

use super::{exit, fork, thread, unload};
use crate::StartError;
use crate::error::Failure;
use crate::live::durations::scope;
use crate::live::heap::{early, flaws};
use crate::live::names;
use crate::live::state::heap::OpenHistorySlot;
use crate::live::state::session::{self, FORKED, IDLE, PHASE, STARTING, Session, Tables};
use crate::live::state::tls;
use crate::live::storage::arena::Arena;
use crate::live::storage::segment_file;
use crate::live::system::calibration::{self, Anchor, Calibration};
use crate::live::system::errno::KeepErrno;
use crate::live::system::settings::Settings;
use crate::live::system::wait::wait_until;
use crate::live::system::{pages, role};
use crate::live::unwind::loader;
use crate::segment::{self, Header, List, Thread, Word, clock, file, program_name};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static FAILURE: OnceLock<Failure> = OnceLock::new();

pub fn start() -> Result<(), StartError> {
    launch(IDLE);
    launch(FORKED);
    FAILURE.get().map_or(Ok(()), |&failure| Err(StartError(failure)))
}

/// Opens a session if the phase is `from`, and waits for another thread that is doing so.
#[cold]
pub fn launch(from: u8) {
    // Acquire here and Release in `finish_start`: whoever finds the start finished sees its outcome.
    if tls::slot().is_inside_probe() || ![from, STARTING].contains(&PHASE.load(Acquire)) {
        return;
    }
    let _errno = KeepErrno::new();
    // All of it is inside the probe, so that a signal handler never waits for its own thread.
    let opened = tls::slot().inside_probe(|| fork::hold_off(|| open_once(from)));
    if let Some(session) = opened {
        early::adopt_early_counts(session);
        let local = thread::attach(session)
            .filter(|_| role::get().features & segment::Feature::TakesInstrumentation.bit() != 0);
        local.into_iter().for_each(scope::measure_overhead);
    }
}

fn open_once(from: u8) -> Option<&'static Session> {
    if PHASE.compare_exchange(from, STARTING, AcqRel, Acquire).is_err() {
        wait_until(|| PHASE.load(Acquire) != STARTING);
        return None;
    }
    let session =
        (if from == IDLE { open_first() } else { open(segment::Feature::IsForked.bit()) })
            .unwrap_or_else(|failure| {
                let _ = FAILURE.set(failure);
                if role::get().needs_collector {
                    segment_file::leave_reason(failure);
                }
                None
            });
    session::finish_start(session);
    session
}

fn open_first() -> Result<Option<&'static Session>, Failure> {
    let Some(settings) = Settings::from_environment()? else { return Ok(None) };
    // A program that has outlived its `profmon run` still passes the library on to its children.
    if role::get().needs_collector
        && settings.collector.is_some_and(|pid| !file::process_exists(pid))
    {
        return Ok(None);
    }
    let _ = SETTINGS.set(settings);
    thread::watch_exits()?;
    exit::watch();
    unload::watch();
    loader::meet_loader();
    session::wipe_switch_on_fork();
    open(0)
}

/// `features` are those that do not follow from the probe's role.
fn open(features: u64) -> Result<Option<&'static Session>, Failure> {
    let Some(&settings) = SETTINGS.get() else { return Ok(None) };
    let _plugs = segment_file::plug_standard_streams();
    let clock_kind =
        if settings.monotonic_clock { clock::MONOTONIC } else { calibration::trusted_kind() };
    // The counter's first rate is measured across the set-up below, so the start need not sleep.
    let started = calibration::anchor(clock_kind);
    if !settings.collector.is_some_and(file::process_exists) {
        segment_file::sweep(&settings);
    }
    let no_memory = Failure::System { action: "map memory", errno: libc::ENOMEM };
    let home = pages::leak_zeroed::<std::mem::MaybeUninit<Session>>().ok_or(no_memory)?;
    let tables = pages::leak_zeroed::<Tables>().ok_or(no_memory)?;
    let created = segment_file::segment(&settings)?;
    let Some((shared_thread, arena)) =
        Arena::new(created.words).and_then(|arena| Some((arena.block::<Thread>()?, arena)))
    else {
        let _ = std::fs::remove_file(segment_file::path(created.name));
        return Err(Failure::NoRoom);
    };
    arena.list(List::Threads, shared_thread);
    let header = arena.header();
    describe(header, &arena, started, clock_kind, features);
    header.heap.sample_interval.set(settings.sample_interval);
    let session = home.write(Session {
        calibration: Calibration::new(&header.clock, started, calibration::anchor(clock_kind)),
        arena,
        name: created.name,
        lock_page: created.lock_page,
        settings,
        clock_kind,
        started,
        shared_thread,
        tables,
        history: OpenHistorySlot::default(),
        threads: Word::new(),
    });
    names::publish(session, names::OVERFLOW);
    flaws::publish(session);
    header.magic.publish(segment::MAGIC);
    Ok(Some(session))
}

fn describe(header: &Header, arena: &Arena, started: Anchor, clock_kind: u64, features: u64) {
    header.version.set(segment::VERSION);
    header.size.set(arena.view.size());

    header.pid.set(std::process::id().into());
    // SAFETY: it only reads the auxiliary vector. The result is an address on the first stack.
    header.run.set(segment::run_id(unsafe { libc::getauxval(libc::AT_RANDOM) }));
    let always =
        segment::Feature::KnowsPeak.bit() | segment::Feature::IsolatesPauseAfterSlowTick.bit();
    header.features.set(role::get().features | always | features);
    header.started_ns.set(started.ns);
    header.clock.kind.set(clock_kind);
    header.clock.wall_offset_ns.set(clock::wall_offset_ns());
    header.program.set(own_program_name().as_bytes());
}

fn own_program_name() -> String {
    let command = std::env::args_os().next().unwrap_or_default();
    let command = command.to_string_lossy();
    if !command.is_empty() && !command.contains(' ') {
        return program_name::best(&command, "", "").to_owned();
    }
    let executable = std::env::current_exe().unwrap_or_default();
    let kernels = std::fs::read("/proc/self/comm").unwrap_or_default();
    let kernels = String::from_utf8_lossy(&kernels);
    program_name::best(&command, &executable.to_string_lossy(), kernels.trim_end()).to_owned()
}
