//! The short form of a finding, for the first line of a screen.

use super::request_sentences::served_lead;
use super::sentences::{name_of, stalled, was_late};
use profmon_model::{Fact, Finding, Model, Stalls};
use profmon_units::Grouped;

/// What was slow, by how much, and the one cause. None if the whole sentence is no more than that.
pub fn in_one_line(finding: &Finding, model: &Model) -> Option<String> {
    let subject = name_of(finding.subject, model);
    let repeats = |stalls: Option<&Stalls>| match stalls.map(|it| it.count) {
        Some(count @ 2..) => format!(", and was slow {} times", Grouped(count)),
        _ => String::new(),
    };
    let (what, cause) = match &finding.fact {
        Fact::LateTicks { count, worst_ns, cause, explained, .. } => {
            let lead = if explained == count { ":" } else { ". The main cause:" };
            (format!("{subject} {}{lead}", was_late(*count, *worst_ns)), cause)
        }
        Fact::Stalled { stalls, cause, .. } => {
            (format!("{subject} {}{}:", stalled(stalls), repeats(Some(stalls))), cause.as_ref()?)
        }
        Fact::LongPass { duration_ns, cause } => (format!("{subject} took {duration_ns}:"), cause),
        Fact::SlowServed(slow) => {
            let what = served_lead(slow, model);
            (format!("{what}{}:", repeats(slow.stalls.as_ref())), slow.cause.as_ref()?)
        }
        _ => return None,
    };
    Some(format!("{what} {}.", cause.in_brief(model)))
}
