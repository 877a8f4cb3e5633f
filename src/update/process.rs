//! The process, its threads and its clock.

use super::{HeapCounts, HeapFlaw, NameId, StackId, ThreadId};
use crate::label::Label;
use profmon_units::{Cycles, Nanos, Time, WallTime};
use serde::Serialize;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub name: Label,
    pub state: State,
    pub has_probe: bool,
    /// What the source could not read, each as a sentence.
    pub notes: Vec<Label>,
    /// Set while a process that lives is kept from running.
    pub stop: Option<Stop>,
    pub heap_flaws: Vec<HeapFlaw>,
    /// Known only if a monitor saw the process die.
    pub killed: Option<Killed>,
    /// Known only if programs in the kernel saw the signal that killed it.
    pub crash: Option<Crash>,
}

/// Where a fatal signal came from: a thread of the process itself, or another process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crash {
    /// That of the first fault. A handler may then have ended the process with another signal.
    pub signal: u8,
    /// The memory that the thread could not access, or the instruction that it could not run.
    pub address: Option<u64>,
    /// The name of the thread that had the fault or called `abort`.
    pub thread: Option<Label>,
    pub stack: Option<StackId>,
    pub is_stack_overflow: bool,
    /// The pid and the name of the process that sent the signal.
    pub sender: Option<(u32, Label)>,
}

impl Process {
    /// Whether this is one of the processes of the server that began with `first`.
    pub fn is_worker_of(&self, first: &Self) -> bool {
        !first.has_probe || self.name == first.name
    }

    /// As `dead (killed by SIGSEGV)`.
    pub fn state_in_words(&self) -> String {
        self.killed.map_or_else(|| self.state.to_string(), |killed| format!("dead ({killed})"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Killed {
    pub signal: u8,
    pub by_oom_killer: bool,
}

impl Killed {
    /// Whether the signal is one with which a program ends itself.
    pub fn is_fault(self) -> bool {
        let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
        faults.contains(&self.signal.into())
    }

    pub fn signal_name(self) -> String {
        signal_hook::low_level::signal_name(self.signal.into())
            .map_or_else(|| format!("signal {}", self.signal), str::to_owned)
    }
}

impl fmt::Display for Killed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let killer = if self.by_oom_killer { "the OOM killer".into() } else { self.signal_name() };
        write!(out, "killed by {killer}")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    pub by: StoppedBy,
    /// When the monitor first saw it stopped.
    pub since_ns: Time,
    /// False if it was stopped already when the monitor came, and so may have been for much longer.
    pub began_in_sight: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    #[default]
    Signal,
    Debugger,
    /// Its cgroup is frozen, as by `docker pause`.
    Freezer,
}

impl fmt::Display for StoppedBy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Signal => "stopped by a signal",
            Self::Debugger => "stopped by a debugger",
            Self::Freezer => "stopped by its cgroup's freezer",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Running,
    /// Without a probe, the status is known only if a monitor saw the process end.
    Exited(Option<u8>),
    /// It ended without running its exit handlers.
    Died,
    /// It called `exec`.
    Replaced,
}

impl State {
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Died | Self::Exited(Some(1..)))
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&match self {
            Self::Running => "running".to_owned(),
            Self::Exited(None | Some(0)) => "exited".to_owned(),
            Self::Exited(Some(status)) => format!("dead (exit status {status})"),
            Self::Died => "dead (killed or crashed)".to_owned(),
            Self::Replaced => "replaced by exec".to_owned(),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub kind: ClockKind,
    pub ns_per_cycle: f64,
    /// Microseconds since 1970 at the process's start, by the wall clock as it is set now.
    pub wall_offset_us: i64,
    /// The cycles that an empty scope measures.
    pub scope_overhead: Cycles,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClockKind {
    TimeStampCounter,
    /// The timer of aarch64, which does not run at the CPU's rate.
    GenericTimer,
    /// The kernel does not trust the counter, so a cycle is a nanosecond.
    #[default]
    Monotonic,
}

impl Clock {
    pub fn ns(self, cycles: Cycles) -> Nanos {
        Nanos((cycles.as_f64() * self.ns_per_cycle).round() as u64)
    }

    pub fn cycles(self, ns: Nanos) -> Cycles {
        Cycles((ns.as_f64() / self.ns_per_cycle).round() as u64)
    }

    pub fn wall_time(self, at_ns: Time) -> WallTime {
        WallTime(self.wall_offset_us.saturating_mul(1000)) + at_ns.age()
    }

    /// What this clock's cycles honestly are.
    pub fn unit(self) -> &'static str {
        match self.kind {
            ClockKind::TimeStampCounter => "cycles",
            ClockKind::GenericTimer => "timer ticks",
            ClockKind::Monotonic => "clock ns",
        }
    }
}

/// What the operating system says. Of a process that had ended before it was read, little is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct System {
    pub virtual_bytes: Option<u64>,
    pub virtual_peak_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub resident_peak_bytes: Option<u64>,
    pub anonymous_bytes: Option<u64>,
    pub file_bytes: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub cpu_ns: Option<Nanos>,
    /// What is in use of a heap that a runtime manages.
    pub runtime_heap_bytes: Option<u64>,
}

/// A thread as the probe sees it. Threads of one name that follow each other count as one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub name: Label,
    /// None once it has ended.
    pub tid: Option<u32>,
    pub heap: HeapCounts,
    /// Outermost first.
    pub open: Vec<OpenScope>,
    /// If set, `open` is what was open at this panic.
    pub panicked_at_ns: Option<Time>,
    /// Outside ticks, the probe keeps only scopes that are at least this long.
    pub shortest_lone_scope: Cycles,
    pub overwritten_lone_scopes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OpenScope {
    pub name: NameId,
    pub is_tick: bool,
    pub start_ns: Time,
    /// It is a pass of a loop whose end would not show, so it may be the work after that loop.
    pub may_be_over: bool,
}

/// A scope outside any tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoneScope {
    pub thread: ThreadId,
    pub name: NameId,
    /// 0 for the outermost scope of its thread.
    pub depth: u8,
    pub start_ns: Time,
    pub duration_ns: Nanos,
}

impl LoneScope {
    pub fn end_ns(&self) -> Time {
        self.start_ns + self.duration_ns
    }
}

/// The kinds of thing that can be lost. Their names are the keys of `dropped` in a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Names,
    Events,
    HistogramCells,
    Trees,
    TreeScopes,
    DeepScopes,
    Misnested,
    Reentrant,
    ClockSteps,
    Regions,
    HeapSamples,
    OverwrittenTicks,
    OverwrittenMarks,
    OverwrittenRegionPoints,
    DamagedBlocks,
    ObserverSamples,
    UnobservedTicks,
    Pauses,
    UnfollowedWorkers,
    LateWorkers,
    Requests,
}
