//! What the observer saw a thread do, from outside the process.

use super::stacks::StackId;
use crate::label::Label;
use profmon_units::{Nanos, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

/// A thread that has been in one wait for a second or more, or that runs on and never returns to its
/// process's queue of events. Many such threads are just idle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standstill {
    pub party: Party,
    /// How many threads are in the same wait at the same stack. `party` has been there longest.
    pub threads: u32,
    /// It has lasted at least since this time.
    pub since_ns: Time,
    /// Set once it is over.
    pub until_ns: Option<Time>,
    /// Who holds the lock, then whom that thread waits for, and so on.
    pub chain: Vec<Party>,
}

/// Whether the system grants one kind of evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Permission {
    pub kind: EvidenceKind,
    /// How to get it. None if it is available.
    pub remedy: Option<Label>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    /// A thread's state, and its time running and waiting for a CPU.
    #[default]
    Scheduler,
    /// The system call that a blocked thread is in.
    SystemCalls,
    /// The target's memory, which holds the stacks of blocked threads and the owners of locks.
    Memory,
    /// Context switches, and stack samples in user space.
    Perf,
    /// Samples in the kernel, the stack of every wait, and the context switches of whole CPUs.
    KernelPerf,
    /// Programs in the kernel: the context switches of every thread, who ended each wait, and crashes.
    Bpf,
    /// Every read and write on a socket, from which requests are timed and named.
    Sockets,
}

/// One thread during one stretch of time: a tick, or the delay before a late tick.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub start_ns: Time,
    /// Consecutive from `start_ns`. Where there were very many, short ones are merged away.
    pub phases: Vec<(Activity, Nanos)>,
    /// Whether the times come from context switches. Otherwise they are estimated by polling.
    pub is_exact: bool,
    /// Whether this is an ordinary tick, observed so that slow ticks have something to compare with.
    pub is_baseline: bool,
    /// The longest first. Their durations add up to the whole stretch.
    pub portions: Vec<Portion>,
    pub page_faults: u64,
    /// The page faults that read the disk.
    pub major_faults: u64,
    /// For how long the cgroup's CPU quota held the process back.
    pub throttled_ns: Nanos,
    /// How much of the running time the hypervisor took away.
    pub stolen_ns: Nanos,
    /// Who ran while the thread waited for a CPU, the busiest first.
    pub competitors: Vec<Competitor>,
    /// For a request that no thread was seen to work on, what all threads of its process ran in that time.
    pub meanwhile: Vec<Portion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Unknown,
    Running,
    Blocked,
    /// Ready to run, but waiting for a CPU.
    Runnable,
    /// By a signal, a debugger or a frozen cgroup.
    Stopped,
}

/// The portion of a stretch of time that a thread spent on one activity at one stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Portion {
    pub activity: Activity,
    pub duration_ns: Nanos,
    /// None for time in which no stack was seen.
    pub stack: Option<StackId>,
    /// Whether the thread was running the kernel's code.
    pub is_in_kernel: bool,
    pub wait: Option<Wait>,
    /// Whom it waited for, then whom that thread waited for, and so on.
    pub chain: Vec<Party>,
    /// Where no holder is known, the threads that may have ended the wait.
    pub suspects: Vec<Party>,
    /// For a wait for the disk, the other processes that kept that device busy, the busiest first.
    pub disk_users: Vec<DiskUser>,
}

impl Portion {
    pub fn wait_kind(&self) -> Option<WaitKind> {
        self.wait.as_ref().map(|wait| wait.kind)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskUser {
    /// The process's name.
    pub name: Label,
    pub pid: u32,
    /// How much it had the device read or write.
    pub bytes: u64,
}

/// What a blocked thread waited for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub kind: WaitKind,
    /// The system call.
    pub call: Option<Label>,
    /// A file's path, a socket's peer or a lock's address.
    pub on: Option<Label>,
    /// For a lock in a global variable, a stack of one address, whose name is the variable's.
    pub variable: Option<StackId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    #[default]
    Other,
    Sleep,
    Mutex,
    ReadWriteLock,
    /// A lock or a condition variable. The names in the stack may tell which.
    Futex,
    FileLock,
    Disk,
    MajorFault,
    Network,
    Pipe,
    Device,
    /// Any of several descriptors.
    Poll,
    Child,
    /// The end of another thread.
    Join,
    /// A request waits for a thread that is busy with other work.
    Queue,
    /// A request waits for the reply to one that it has sent.
    Reply,
    /// The lock that an object has in a managed language.
    Monitor,
    /// A task is parked until another sends or receives.
    Channel,
    /// A task is parked until another signals it.
    Condition,
}

/// Another thread that has a part in a wait, and what it mostly did meanwhile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Party {
    pub role: Role,
    pub name: Label,
    pub pid: u32,
    /// None if only the process is known.
    pub tid: Option<u32>,
    pub activity: Activity,
    pub stack: Option<StackId>,
    pub wait: Option<Wait>,
    /// The name of its process.
    pub process: Option<Label>,
    /// The name of the request that it was serving.
    pub request: Option<Label>,
    /// When the wait for it began. `phases` are consecutive from there to the end of that wait.
    pub start_ns: Time,
    pub phases: Vec<(Activity, Nanos)>,
    /// Set if it stands for several threads that had the lock one after the other.
    pub convoy: Option<Convoy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Convoy {
    pub threads: u32,
    /// The median time for which one of them had the lock.
    pub each_ns: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The lock itself names this thread or process as its owner.
    Holder,
    /// This thread ended the wait. Either the kernel saw that, or no other thread ran at the time.
    Waker,
    /// The wait was for this thread or process to end.
    Awaited,
    #[default]
    Suspect,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Competitor {
    /// The thread's name.
    pub name: Label,
    pub pid: u32,
    pub cpu_ns: Nanos,
}

pub const THREADS_NAMED: usize = 3;

/// As `threads "a", "b" and others`.
pub fn threads_in_words(names: &BTreeSet<Label>) -> Option<String> {
    let shown: Vec<String> =
        names.iter().take(THREADS_NAMED).map(|name| format!("\"{name}\"")).collect();
    let more = if names.len() > THREADS_NAMED { " and others" } else { "" };
    let noun = if names.len() > 1 { "threads" } else { "thread" };
    (!names.is_empty()).then(|| format!("{noun} {}{more}", shown.join(", ")))
}

impl Activity {
    pub fn words(self) -> &'static str {
        match self {
            Self::Unknown => "not seen",
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Runnable => "waiting for a CPU",
            Self::Stopped => "stopped",
        }
    }
}

impl Observation {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let portions = self.portions.len() + self.meanwhile.len();
        size_of::<Self>() + size_of_val(&self.phases[..]) + portions * size_of::<Portion>()
    }

    pub fn duration_ns(&self) -> Nanos {
        self.portions.iter().map(|portion| portion.duration_ns).sum()
    }

    pub fn timed_phases(&self) -> impl Iterator<Item = (Activity, Range<Time>)> {
        timed(&self.phases, self.start_ns)
    }

    pub fn time_in(&self, activity: Activity) -> Nanos {
        let portions = self.portions.iter().filter(|portion| portion.activity == activity);
        portions.map(|portion| portion.duration_ns).sum()
    }

    /// The threads behind the longest wait that has any.
    pub fn main_chain(&self) -> &[Party] {
        self.portions.iter().map(|it| &it.chain[..]).find(|it| !it.is_empty()).unwrap_or_default()
    }

    /// Visits every reference to a stack.
    pub fn each_stack(&mut self, visit: &mut impl FnMut(&mut Option<StackId>)) {
        for portion in self.portions.iter_mut().chain(&mut self.meanwhile) {
            visit(&mut portion.stack);
            portion.wait.iter_mut().for_each(|wait| visit(&mut wait.variable));
            let parties = portion.chain.iter_mut().chain(&mut portion.suspects);
            parties.for_each(|party| party.each_stack(visit));
        }
    }
}

fn timed(
    phases: &[(Activity, Nanos)],
    start_ns: Time,
) -> impl Iterator<Item = (Activity, Range<Time>)> {
    phases.iter().scan(start_ns, |start_ns, &(activity, duration_ns)| {
        Some((activity, std::mem::replace(start_ns, *start_ns + duration_ns)..*start_ns))
    })
}

impl Party {
    /// For a wait that goes on or comes back. When the party did what would be news in every update.
    #[must_use]
    pub fn without_phases(self) -> Self {
        Self { start_ns: Time::ZERO, phases: Vec::new(), ..self }
    }

    pub fn timed_phases(&self) -> impl Iterator<Item = (Activity, Range<Time>)> {
        timed(&self.phases, self.start_ns)
    }

    pub fn each_stack(&mut self, visit: &mut impl FnMut(&mut Option<StackId>)) {
        visit(&mut self.stack);
        self.wait.iter_mut().for_each(|wait| visit(&mut wait.variable));
    }

    /// As `thread "tiles"`, seen from a thread of the process `from_pid`.
    pub fn title(&self, from_pid: u32) -> String {
        if self.pid == from_pid && self.tid.is_some() {
            format!("thread \"{}\"", self.name)
        } else if self.pid == from_pid && self.process.is_none() {
            // It is a task of a runtime, whose name says so.
            self.name.to_string()
        } else {
            format!("process {} \"{}\"", self.pid, self.process.as_ref().unwrap_or(&self.name))
        }
    }
}
