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
pub use verdict::{Standing, Untimed, Verdict};

use super::Model;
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
