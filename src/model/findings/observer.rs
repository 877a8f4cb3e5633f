//! Findings of the observer: deadlocks, and what it could not see.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use crate::cause::{CauseDetail, is_for_a_lock, wait_noun};
use profmon_update::{Dependant, EvidenceKind, Kind, Permission};

pub fn deadlocks(model: &Model) -> impl Iterator<Item = Finding> {
    model.observed.deadlocks.iter().map(|cycle| {
        let subject = cycle.first().and_then(|it| it.tid).map_or(Subject::Process, Subject::Task);
        Finding::new(Severity::Trouble, subject, Fact::Deadlock(cycle.clone()))
    })
}

/// A thread that waits for a condition or a channel is taken to be idle. Timed requests say more.
fn dependant(model: &Model) -> Option<Finding> {
    let is_held_up = |it: &&Dependant| {
        let detail = wait_noun(it.wait.wait.as_ref(), it.wait.stack, model).0;
        matches!(detail, Some(CauseDetail::Pipe | CauseDetail::Gil))
            || it.wait.wait.as_ref().is_some_and(|wait| is_for_a_lock(wait, it.wait.stack, model))
    };
    let first = model.observed.dependants.iter().find(is_held_up)?;
    let is_untimed = model.series_of(Kind::Interval).next().is_none();
    is_untimed.then(|| {
        Finding::new(Severity::Note, Subject::Task(first.tid), Fact::Dependant(first.clone()))
    })
}

pub fn findings(model: &Model) -> Vec<Finding> {
    // Most users lack what only root gets. That is listed with the evidence, and is no finding.
    let of_root = [EvidenceKind::KernelPerf, EvidenceKind::Bpf, EvidenceKind::Sockets];
    let is_missed = |it: &&Permission| it.remedy.is_some() && !of_root.contains(&it.kind);
    let missing: Vec<Permission> =
        model.observed.evidence.iter().filter(is_missed).cloned().collect();
    let missing = (!missing.is_empty()).then_some(Fact::MissingEvidence(missing));
    deadlocks(model)
        .chain(dependant(model))
        .chain(missing.map(|fact| Finding::new(Severity::Note, Subject::Data, fact)))
        .collect()
}
