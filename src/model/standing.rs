//! The types of a verdict. `findings/verdict.rs` works it out.

use super::series::Series;
use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{Name, Standstill};
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Problem,
    /// All its work was timed, and nothing is wrong with it.
    Healthy,
    #[default]
    Unmeasured,
}

/// Work that may have been slow without anybody noticing.
#[derive(Clone, Debug, PartialEq)]
pub enum Untimed {
    /// There is no lane, scope or interval.
    Everything,
    /// In the observer's own words.
    Observed(Label),
    /// Threads that have used the CPU, and have no tick or scope.
    Threads(BTreeSet<Label>),
    Wait(Box<Standstill>),
    UnfollowedWorkers,
    LateWorkers,
    /// Totals are not known for the model's part of the run.
    Range,
}

/// What one process of a server adds to the verdict on all of them.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub pid: u32,
    /// The harm of its gravest problem.
    pub problem: Option<Nanos>,
    pub lacks_data: bool,
    pub untimed: Vec<Untimed>,
    pub lanes: u64,
    /// Its CPU time, if it serves no requests and its work is all that is not timed.
    pub helper_ns: Option<Nanos>,
    /// Its requests on sockets, which add up with those of the other processes.
    pub requests: Arc<[(Name, Series)]>,
}
