//! Findings of the observer: deadlocks, and what it could not see.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::model::Model;
use crate::update::{EvidenceKind, Permission};

pub fn deadlocks(model: &Model) -> impl Iterator<Item = Finding> {
    model.observed.deadlocks.iter().map(|cycle| {
        let subject = cycle.first().and_then(|it| it.tid).map_or(Subject::Process, Subject::Task);
        Finding::new(Severity::Trouble, subject, Fact::Deadlock(cycle.clone()))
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
        .chain(missing.map(|fact| Finding::new(Severity::Note, Subject::Data, fact)))
        .collect()
}
