//! Findings about profmon's own data: what is missing from it, and why.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use profmon_units::Time;
use profmon_update::{ClockKind, Loss, State};
use std::ops::Range;

pub fn findings(model: &Model) -> Vec<Finding> {
    let note = |fact| Finding::new(Severity::Note, Subject::Data, fact);
    let notes = model.process.notes.iter().cloned().map(Fact::SourceNote).map(note);
    // These cost no figure of the target's own, and are told beside the findings.
    let is_apart =
        |kind| [Loss::ObserverSamples, Loss::UnfollowedWorkers, Loss::LateWorkers].contains(&kind);
    let losses = model.losses().filter(|(kind, count)| *count > 0 && !is_apart(*kind)).map(
        |(kind, count)| Finding::new(severity(kind), Subject::Data, Fact::Lost { kind, count }),
    );
    let flaws = model.process.heap_flaws.iter().copied().map(Fact::HeapFlaw);
    let flaws = flaws.map(|fact| Finding::new(Severity::Warning, Subject::Data, fact));
    let full = model.counters.iter().filter(|(_, counter)| counter.is_at_top());
    let full = full
        .map(|(name, _)| Finding::new(Severity::Warning, Subject::Data, Fact::CounterAtTop(*name)));
    let replaced = (model.process.state == State::Replaced)
        .then(|| Finding::new(Severity::Warning, Subject::Data, Fact::Replaced).at(model.now_ns));
    gaps(model)
        .into_iter()
        .chain(replaced)
        .chain(flaws)
        .chain(full)
        .chain(notes)
        .chain(losses)
        .chain(model.step_ns.map(Fact::Summarised).map(note))
        .chain(set_up(model).map(note))
        .collect()
}

/// A loss that makes totals wrong is graver than one that only costs detail.
fn severity(kind: Loss) -> Severity {
    match kind {
        Loss::Events | Loss::HistogramCells | Loss::DamagedBlocks => Severity::Warning,
        _ => Severity::Note,
    }
}

fn gaps(model: &Model) -> Option<Finding> {
    let length = |gap: &Range<Time>| gap.end - gap.start;
    let gaps = model.gaps.all();
    let longest = gaps.iter().max_by_key(|gap| length(gap))?;
    let (count, total_ns) = (gaps.len() as u64, gaps.iter().map(length).sum());
    let fact = Fact::Gaps { count, total_ns, longest_ns: length(longest) };
    Some(Finding::new(Severity::Warning, Subject::Data, fact).at(longest.start))
}

fn set_up(model: &Model) -> Option<Fact> {
    if !model.process.has_probe {
        // Where the observer has been at work, the verdict says what it has looked at.
        let is_observed = !model.lanes.is_empty() || !model.profiles.whole.0.is_empty();
        return (!is_observed).then_some(Fact::NoProbe);
    }
    (model.clock.kind == ClockKind::Monotonic).then_some(Fact::MonotonicClock)
}
