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
mod runtime;
mod served;
mod standstills;
mod verdict;

pub use finding::{Fact, Finding, Severity, SlowServed, Subject};

use super::Model;
use super::stalls::Stalls;
use profmon_units::{Nanos, Time};
use std::cmp::Reverse;
use std::ops::Range;

/// Deadlocks, a stop, and lanes and threads that are stuck now. It is quick enough to call for every update.
pub fn hangs(model: &Model) -> impl Iterator<Item = Finding> {
    let of_process = observer::deadlocks(model).chain(process::stopped(model));
    let of_threads = durations::stuck_lanes(model).chain(standstills::hangs(model));
    of_process.chain(served::hangs(model)).chain(of_threads)
}

/// The gravest first, and within one severity the most harmful first.
pub fn findings(model: &Model) -> Vec<Finding> {
    let (of_requests, explained) = requests::findings(model);
    let mut all = [
        observer::findings(model),
        process::findings(model),
        served::hangs(model).collect(),
        served::findings(model),
        of_requests,
        durations::findings(model, &explained),
        standstills::findings(model),
        runtime::findings(model),
        memory::findings(model),
        data::findings(model),
    ]
    .concat();
    let nearness: Vec<(u8, Range<Time>)> =
        all.iter().filter_map(|it| Some((nearness(it)?, time_of(it)))).collect();
    all.sort_by_key(|finding| {
        let (own, time) = (self::nearness(finding), time_of(finding));
        let is_told_better = nearness.iter().any(|(other, it)| {
            own.is_some_and(|own| own < *other) && it.start <= time.end && time.start <= it.end
        });
        (finding.severity, is_told_better, Reverse(finding.fact.harm_ns()))
    });
    all
}

/// One delay can show on a thread, on a socket and in the probe's own requests. Of findings about the
/// same time, the one that is nearest to what the user feels comes first.
fn nearness(finding: &Finding) -> Option<u8> {
    match finding.fact {
        Fact::Stalled { .. }
        | Fact::LongPass { .. }
        | Fact::Hung { .. }
        | Fact::Paused { .. }
        | Fact::Standstill { .. } => Some(0),
        Fact::SlowServed(_) => Some(1),
        Fact::SlowRequest { .. } | Fact::LongPoll { .. } => Some(2),
        _ => None,
    }
}

fn time_of(finding: &Finding) -> Range<Time> {
    let start_ns = finding.time.unwrap_or_default();
    start_ns..start_ns + finding.fact.harm_ns()
}

impl Model {
    /// Of all lanes, threads and requests on sockets, whether or not it has ended. None if there is no stall.
    pub fn longest_stall_ns(&self) -> Option<Nanos> {
        let ended = self.lanes.values().filter_map(|lane| lane.slowest.first());
        let open = hangs(self).map(|hang| hang.fact.harm_ns());
        let served = served::slow(self).first().map(|request| request.root.duration_ns);
        let longest_ns =
            ended.map(|tick| self.clock.ns(tick.cycles)).chain(open).chain(served).max();
        longest_ns.filter(|&ns| Stalls::is_long_enough(ns))
    }
}
