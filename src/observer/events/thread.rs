//! The events of one thread.

use super::loops::{Site, TrapEvent};
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{Role, Stack, TaskId, Wait};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ThreadEvent {
    /// Its name, and its id as its own process knows it, which differs inside a container.
    Named(Label, u32),
    /// Its name alone.
    Called(Label),
    Ended,
    Read(Reading),
    Switched(Switch),
    /// It had too many context switches to tell each, in a stretch that ends at the event's time.
    Summed(Sums),
    /// It is in a wait that no earlier event has described, or the holder of its lock has changed.
    Blocked(Blocked),
    /// It was in this wait from the event's time until this one.
    Waited(BootTime, Blocked),
    /// From now on its stack is sampled with this period. None if it is not, or if samples were lost.
    Period(Option<Nanos>),
    Sampled(Sample),
    /// How many minor and major page faults it has had so far.
    Faulted([u64; 2]),
    Trap(TrapEvent),
    /// The name that its runtime has for it, of which the kernel keeps only the start.
    NamedInFull(Label),
}

/// What `/proc` says about a thread at one moment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub totals: Schedstat,
    pub stat: Option<Stat>,
    pub progress: Option<Progress>,
}

impl Reading {
    pub fn state(&self) -> Option<State> {
        self.stat.map(|stat| stat.state)
    }
}

/// The scheduler's totals. It adds to `run` at each of its own ticks and at context switches, and
/// to `delay` when the thread gets a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedstat {
    pub run: Nanos,
    pub delay: Nanos,
    /// How often the thread has got a CPU. While this stands still, the thread stays in one wait.
    pub slices: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Running, or waiting for a CPU.
    #[default]
    Ready,
    Sleeping,
    /// A sleep that signals do not end, as for a disk.
    Uninterruptible,
    Stopped,
}

/// The time in user space and in the kernel, in the kernel's clock ticks.
pub type CpuTicks = [u64; 2];

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stat {
    pub state: State,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub cpu_ticks: CpuTicks,
    /// Where it last ran, or is waiting to.
    pub cpu: u32,
    pub is_real_time: bool,
    /// How many threads its process has.
    pub threads: u32,
}

/// How often a thread has slept, and how often it has called `read` or `write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub sleeps: u64,
    pub transfers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    /// Context switches are recorded from here on.
    RecordingBegins,
    /// Context switches are not recorded from here on, or were lost.
    RecordingEnds,
    /// The thread got this CPU.
    In(u32),
    Blocked,
    /// Its wait is over, and it needs a CPU. An interrupt, as from a timer or a disk, has no waker.
    Woken(Option<TaskId>),
    Preempted(u32),
    Stopped,
}

/// A thread's time in each state. Together they are the length of a stretch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sums {
    pub running: Nanos,
    pub runnable: Nanos,
    pub blocked: Nanos,
}

/// Where a thread is blocked, on what, and because of whom.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blocked {
    /// The thread's count of time slices, which tells this wait from the next.
    pub slices: u64,
    /// When the thread last ran. It is looked up only for waits that began before the observer came.
    pub since: Option<BootTime>,
    pub stack: Option<Stack>,
    pub wait: Wait,
    pub blocker: Option<Blocker>,
    /// The address of the lock or the condition variable.
    pub futex: Option<u64>,
    pub has_timeout: bool,
    /// The global variable that holds the lock, as a stack of one address.
    pub variable: Option<Stack>,
    /// It is set if this is a kind of wait in which an event loop can idle.
    pub site: Option<Arc<Site>>,
}

impl Blocked {
    pub fn has_holder(&self) -> bool {
        matches!(
            self.blocker,
            Some(Blocker::Thread(Role::Holder, _) | Blocker::Process(Role::Holder, _))
        )
    }

    /// Whether both wait for the same thing and the same thread.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.wait, self.blocker, self.futex) == (&other.wait, other.blocker, other.futex)
    }
}

/// Who keeps a thread waiting.
#[derive(Clone, Debug, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blocker {
    Thread(Role, TaskId),
    /// A process of which it is not known which thread matters.
    Process(Role, u32),
    /// Another thread of the same process has to end the wait, but the lock does not say which.
    AnyThread,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub kind: SampleKind,
    pub is_in_kernel: bool,
    /// Whether the clock that took it also takes samples in the kernel.
    pub sees_kernel: bool,
    /// The running time that a sample of a clock represents.
    pub stands_for: Nanos,
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SampleKind {
    /// From the thread's own sampling clock.
    Clock,
    /// From the clock that samples all threads of the process alike.
    ProcessClock,
    PageFault,
    /// A page fault that read the disk. It stands for `MAJOR_FAULTS_PER_SAMPLE` of them.
    MajorFault,
    /// The stack at a context switch.
    Switch,
    /// The kernel's programs have taken it unasked, in a timer interrupt that the CPU had anyway.
    Busy,
    /// The thread was ending the wait of another.
    Wakeup,
}

impl Sample {
    pub const MAJOR_FAULTS_PER_SAMPLE: u64 = 16;
}
