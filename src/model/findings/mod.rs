//! What is wrong with the target, as typed values. Each rule is a function of the model.
//!
//! To add a finding, add a `Fact`, a rule that makes it, and its sentence in `report/sentences.rs`.

mod data;
mod durations;
mod finding;
mod memory;
mod observer;
mod process;
mod requests;
mod standstills;
mod verdict;

pub use finding::{Fact, Finding, Severity, Subject};

use super::Model;
use super::stalls::Stalls;
use crate::units::Nanos;
use std::cmp::Reverse;

/// Deadlocks, a stop, and lanes and threads that are stuck now. It is quick enough to call for every update.
pub fn hangs(model: &Model) -> impl Iterator<Item = Finding> {
    let of_process = observer::deadlocks(model).chain(process::stopped(model));
    of_process.chain(durations::stuck_lanes(model)).chain(standstills::hangs(model))
}

/// The gravest first, and within one severity the most harmful first.
pub fn findings(model: &Model) -> Vec<Finding> {
    let (of_requests, explained) = requests::findings(model);
    let mut all = [
        observer::findings(model),
        process::findings(model),
        of_requests,
        durations::findings(model, &explained),
        standstills::findings(model),
        memory::findings(model),
        data::findings(model),
    ]
    .concat();
    all.sort_by_key(|finding| (finding.severity, Reverse(finding.fact.harm_ns())));
    all
}

impl Model {
    /// Of all lanes and threads, whether or not it has ended. None if there is no stall.
    pub fn longest_stall_ns(&self) -> Option<Nanos> {
        let ended = self.lanes.values().filter_map(|lane| lane.slowest.first());
        let open = hangs(self).map(|hang| hang.fact.harm_ns());
        let longest_ns = ended.map(|tick| self.clock.ns(tick.cycles)).chain(open).max();
        longest_ns.filter(|&ns| Stalls::is_long_enough(ns))
    }
}
