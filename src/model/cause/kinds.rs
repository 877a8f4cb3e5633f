//! The types of a cause.

use super::functions::Place;
use profmon_units::Nanos;
use profmon_update::{Competitor, NameId, Portion};
use serde::Serialize;

/// A minor fault costs about this at most, in a virtual machine. More time per fault is other work.
pub const SLOWEST_FAULT_NS: Nanos = Nanos(8000);

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: CauseKind,
    pub detail: Option<CauseDetail>,
    /// To the deepest scope that holds most of the excess. Empty if no single scope does.
    pub path: Vec<NameId>,
    /// The stack that holds most of the excess.
    pub place: Option<Place>,
    /// The wait that holds most of the excess, with the threads behind it.
    pub wait: Option<Portion>,
    pub competitors: Vec<Competitor>,
    /// The same for all ticks with this cause, as `blocked in load_map`.
    pub headline: String,
    /// The sentence without its comparison if the observer saw the tick, and else the headline.
    pub reason: String,
    pub sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Work,
    Blocked,
    Preempted,
    Faults,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseDetail {
    Sleep,
    Lock,
    Condition,
    /// The global lock of an interpreter, which only one of its threads can have at a time.
    Gil,
    /// Garbage collection.
    Gc,
    Disk,
    Network,
    Pipe,
    Device,
    Poll,
    Child,
    Thread,
    Kernel,
    Competition,
    Throttled,
    Hypervisor,
    Stopped,
    /// The tick before ran past this one's start.
    Overrun,
    /// A request waited for a thread that was busy with other work.
    Queue,
}

impl Cause {
    pub(super) fn unknown(headline: &str, sentence: String) -> Self {
        Self {
            kind: CauseKind::Unknown,
            detail: None,
            path: Vec::new(),
            place: None,
            wait: None,
            competitors: Vec::new(),
            headline: headline.into(),
            reason: headline.into(),
            sentence,
        }
    }

    /// The scope that is to blame. The one that happened to be running at a preemption is not.
    pub fn blamed(&self) -> Option<NameId> {
        self.path.last().copied().filter(|_| self.kind != CauseKind::Preempted)
    }
}

impl CauseKind {
    /// `place` is the name of a scope or a function.
    pub(super) fn headline(self, place: Option<&str>) -> String {
        let what = match self {
            Self::Work => "more work",
            Self::Blocked => "blocked",
            Self::Preempted => return "preempted".to_owned(),
            Self::Faults => "page faults",
            Self::Unknown => "slow",
        };
        within(what, place)
    }
}

/// As `sleeping in load_map`.
pub fn within(what: &str, place: Option<&str>) -> String {
    place.map_or_else(|| what.to_owned(), |place| format!("{what} in {place}"))
}
