//! Findings from what a runtime says: long pauses, and tasks that pile up.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use crate::stalls::NOTICEABLE_NS;
use profmon_update::FiberGroup;

/// A server's tasks also grow in number with its clients, but seldom steadily and by this many.
const LEAST_GROWTH: u32 = 100;

pub fn findings(model: &Model) -> Vec<Finding> {
    long_pauses(model).into_iter().chain(piling_up(model)).collect()
}

fn long_pauses(model: &Model) -> Option<Finding> {
    let long = model.pauses.iter().filter(|it| it.duration_ns() >= NOTICEABLE_NS);
    let longest = long.clone().max_by_key(|it| it.duration_ns())?;
    let fact = Fact::Paused { count: long.count() as u64, longest: longest.clone() };
    Some(Finding::new(Severity::Warning, Subject::Heap, fact).at(longest.start_ns))
}

/// Idle connections wait in library code alone, and are no leak of the program's.
fn piling_up(model: &Model) -> Option<Finding> {
    let fibers = model.observed.fibers.as_ref()?;
    let is_leak = |it: &&FiberGroup| {
        it.growing.is_some_and(|(_, before)| it.count.saturating_sub(before) >= LEAST_GROWTH)
            && model.stack(it.stack).iter().any(|step| !step.is_system())
    };
    let group = fibers.groups.iter().find(is_leak)?;
    let fact = Fact::FibersGrow { noun: fibers.noun.clone(), group: group.clone() };
    Some(Finding::new(Severity::Warning, Subject::Heap, fact))
}
