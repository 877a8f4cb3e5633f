//! What the diagnosis wants from the providers. Each round's wishes replace the earlier ones.

use super::loops::Site;
use profmon_units::{BootTime, Nanos};
use profmon_update::{Stack, TaskId};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The longest time until the next round.
    pub pause: Nanos,
    /// A provider that keeps all that a stall needs by itself may lengthen the pause to this.
    pub unhurried_pause: Nanos,
    /// The threads to follow. Whatever is open for another thread can be closed.
    pub threads: BTreeMap<TaskId, ThreadWishes>,
    /// The mean time between two surveys of all threads. A provider may take longer to stay cheap.
    pub survey_every: Nanos,
    /// No round follows this one, so whatever is under way has to be finished now.
    pub is_last: bool,
    /// The target's context switches are too many to be worth recording.
    pub spares_switches: bool,
    /// How to sample the whole process, and the threads that must not be interrupted for that.
    pub process_sampling: Option<(Sampling, Vec<TaskId>)>,
    /// Other processes that the target has waited for. All their threads are to be observed too.
    pub processes: Vec<u32>,
    /// How often to poll the target's TCP connections. A provider may take longer to stay cheap.
    pub poll_sockets_every: Option<Nanos>,
    /// Look at the tasks that serve these connections of the target, each a cookie and a descriptor.
    pub connections: Vec<(u64, u32)>,
    /// Find out who has these CPUs.
    pub contended: Vec<Contention>,
    /// Name the loops that have these callers.
    pub loops_to_name: Vec<Stack>,
}

#[derive(Clone, Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "the wishes are independent of each other")]
pub struct ThreadWishes {
    /// It is overdue, or it keeps such a thread waiting. So it comes first where something is scarce.
    pub is_urgent: bool,
    /// What to read about it in this round.
    pub read: Option<Depth>,
    pub reads_progress: bool,
    /// The descriptor of its loop's queue of events, during a long pass. That may have been closed.
    pub queue: Option<u32>,
    pub switches: bool,
    pub sampling: Sampling,
    pub timing: Option<Timing>,
    /// Its loop also idles in a futex, while another thread has the queue of events.
    pub takes_turns: bool,
}

/// How much is read about a thread. Each depth includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Totals,
    State,
    /// If it is blocked: where, on what and because of whom.
    Wait,
    /// Its waits are so brief that a provider has to try for a moment to catch one.
    BriefWait,
}

/// What to sample. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// The mean running time between two samples of the clock.
    pub period: Option<Nanos>,
    /// Where the clock runs only in bursts, how many times as long as a burst the pause after it is.
    pub pause_per_burst: u64,
    /// When the present burst or pause ends.
    pub until: Option<BootTime>,
    pub page_faults: bool,
    pub switch_stacks: bool,
}

impl Sampling {
    /// Whether anything is to be sampled right now.
    pub fn needs_events(&self) -> bool {
        self.period.is_some() || self.page_faults || self.switch_stacks
    }

    /// Whether the pauses between bursts are so long that it pays to close the events during them.
    pub fn is_rare(&self) -> bool {
        self.pause_per_burst >= 31
    }
}

/// Where to set traps on a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Around the wait of its loop.
    Passes(Arc<Site>),
    /// Around the function of `--tick`.
    Calls,
    /// On each function in which loops wait, to find out whether it has a loop.
    Scout,
}

/// A thread lacks this CPU.
#[derive(Clone, Copy, Debug)]
pub struct Contention {
    pub task: TaskId,
    pub cpu: u32,
}
