//! What passes between the providers and the diagnosis: events one way, and wishes the other.
//!
//! All of it is plain data. An event holds frames, and never the bytes of a stack.

mod death;
mod loops;
mod runtime;
mod sockets;
mod thread;
mod wishes;

pub use death::{Death, Fault};
pub use loops::{Class, LoopFrame, Pulse, Site, TrapEvent};
pub use runtime::{Fiber, FiberState, RuntimeEvent, Serving};
pub use sockets::{SocketEvent, Touch, Turn, TurnName};
pub use thread::{
    Blocked, Blocker, CpuTicks, Progress, Reading, Sample, SampleKind, Schedstat, Stat, State,
    Sums, Switch, ThreadEvent,
};
pub use wishes::{Contention, Depth, Sampling, ThreadWishes, Timing, Wishes};

use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::label::Label;
use profmon_update::{Cost, DiskUser, Module, Permission, Stack, TaskId};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The usual time between two rounds of the observer.
pub const ROUND: Nanos = MILLISECOND.times(5);

/// The observer's stacks, modules, names and threads have ids from this one on. The probe's stay
/// below it, so neither side needs to know which ids the other has used.
pub const FIRST_ID: u32 = 1 << 19;

/// Spreads numbers evenly over all of `u64`, yet in step with no loop. The factor is the golden ratio.
pub fn spread(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Whether the system grants one kind of evidence.
    Permission(Permission),
    /// How often the scheduler adds to the total of a running thread.
    SchedulerTick(Nanos),
    /// The module that has the next free id. It comes before the first stack that uses it.
    Module(Module),
    Thread(TaskId, BootTime, ThreadEvent),
    /// What happened on a connection of the process with this pid.
    Socket(u32, SocketEvent),
    /// The state of all lanes of the probe, in this round.
    Lanes(Vec<Pulse>),
    /// Every thread of the target has been read once more.
    Surveyed(Survey),
    /// A thread of any process had a CPU that a followed thread was waiting for.
    Ran(Run),
    /// For how long CPU quotas have held the target back so far.
    Throttled(BootTime, Nanos),
    /// The function that a loop with these callers is named after, if one of them has a name.
    LoopNamed(Stack, Option<Label>),
    /// Whether a page that this stack touched first still holds what it held just afterwards.
    PageChecked(Stack, bool),
    /// This many samples or context switches did not fit into a ring buffer.
    Lost(u64),
    /// Any thread may have had context switches since its latest one that was told.
    SwitchesLost,
    /// A process has had the disk with this number read or write.
    DiskUsed(BootTime, u32, DiskUser),
    Death(BootTime, Death),
    /// A thread has ended after running for this long, in a worker without an observer and without requests.
    UntimedWorkerRan(Nanos),
    /// What a provider leaves out at present, by topic. It replaces the earlier notes on that topic.
    Notes(Label, Vec<Label>),
    /// Something that the user asked for cannot be done.
    Failure(Label),
    Runtime(RuntimeEvent),
    Cost(Cost),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub began: BootTime,
    /// The process's running time when the survey began, including that of threads that have ended.
    pub cpu_ns: Nanos,
    pub cpu_ticks: CpuTicks,
    /// Whether the process has an epoll descriptor, and so is meant to return to it.
    pub has_event_queue: bool,
}

/// A thread ran for `cpu_ns` during `time`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub time: Range<BootTime>,
    pub cpu: u32,
    pub task: TaskId,
    /// The thread's name if it belongs to the target, and otherwise its process's name.
    pub name: Label,
    pub cpu_ns: Nanos,
}

impl Run {
    /// Shorter runs are the noise of a busy machine, and would push the long ones out of the history.
    pub const SHORTEST: Nanos = Nanos(50_000);
}
