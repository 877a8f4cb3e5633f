//! What the observer adds to an update about the process as a whole.

use super::ids::ThreadId;
use super::observation::{Observation, Party, Permission, Portion, Standstill};
use super::request::Request;
use super::runtime::Fibers;
use super::stacks::StackId;
use crate::label::Label;
use profmon_units::{MILLISECOND, Nanos, Time};
use std::collections::BTreeMap;

/// What the observer knows about the process as a whole, as of one update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub evidence: Vec<Permission>,
    /// What the observer has left out or switched off, each as a sentence.
    pub notes: Vec<Label>,
    /// For each thread whose tick is overdue, what it has done since the tick was due or began.
    pub overdue: BTreeMap<ThreadId, Observation>,
    /// In each cycle, every thread waits for the next, and the last waits for the first.
    pub deadlocks: Vec<Vec<Party>>,
    pub standstills: Vec<Standstill>,
    /// When the observer came. None until it has looked at all threads for a while, so that `untimed` is complete.
    pub surveyed_since_ns: Option<Time>,
    /// The work that nothing has timed since the observer came, and what would time it, as sentences.
    pub untimed: Vec<Label>,
    /// Whether `untimed` says only that some threads have worked.
    pub lacks_only_work: bool,
    /// The stacks whose newly touched pages have gone on holding what they wrote there.
    pub keepers: Vec<StackId>,
    /// The oldest requests on sockets that have no reply yet.
    pub open_requests: Vec<Request>,
    /// Where nothing is timed, the threads that have lately waited most for another.
    pub dependants: Vec<Dependant>,
    pub fibers: Option<Fibers>,
}

/// What observing costs at present, in thousandths of a core.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Cost {
    /// For all the processes that the monitor follows.
    pub monitor_permille: u32,
    /// What the programs in the kernel take from the target's own threads. None without them.
    pub in_target_permille: Option<u32>,
    /// The kinds of detail that are left out to keep the cost low.
    pub shed: Vec<Label>,
}

/// A thread that waits for one other thread again and again, as a consumer does for its producer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependant {
    pub tid: u32,
    pub name: Label,
    /// Its duration is the time of all those waits.
    pub wait: Portion,
    /// The length of the time that was looked at.
    pub during_ns: Nanos,
}

/// In a server whose requests are timed, a thread or a worker without requests may run for this long.
/// Whatever harm it does to a request is timed there.
pub fn helpers_time(observed_for: Nanos) -> Nanos {
    (observed_for / 50).max(50 * MILLISECOND)
}
