//! Judges a tick by the probe's own figures: CPU time, context switches and page faults.

use super::kinds::{CauseDetail, CauseKind, SLOWEST_FAULT_NS};
use super::scope::Culprit;
use crate::Usual;
use profmon_units::{MILLISECOND, Nanos, counted};
use profmon_update::Usage;

/// One preemption rarely lasts longer than this.
const LONGEST_PREEMPTION_NS: Nanos = MILLISECOND.times(10);

pub struct Verdict {
    pub kind: CauseKind,
    pub detail: Option<CauseDetail>,
    /// In words.
    pub evidence: String,
}

impl Verdict {
    fn new(kind: CauseKind, evidence: impl Into<String>) -> Self {
        Self { kind, detail: None, evidence: evidence.into() }
    }
}

pub fn explain(
    usage: Option<Usage>,
    usual: &Usual,
    culprit: Option<&Culprit>,
    excess_ns: Nanos,
) -> Verdict {
    let more_calls = culprit.is_some_and(|culprit| culprit.is_called_more);
    match usage {
        Some(excess) if excess.is_estimated_excess && is_cpu_time_doubtful(excess, excess_ns) => {
            without_figures(more_calls, usual)
        }
        Some(excess) if excess.is_estimated_excess => {
            let verdict = judge(excess, Usage::default(), excess_ns, false, "");
            match verdict.kind {
                CauseKind::Unknown => without_figures(more_calls, usual),
                // The estimate counts waits over a batch of ticks. If the loop sometimes skips its own
                // sleep, one more sleep in this tick does not show in that count.
                CauseKind::Preempted if !usual.has_even_pauses => Verdict::new(
                    CauseKind::Unknown,
                    "blocked or preempted (PROFMON_CAUSES=on tells which)",
                ),
                _ => Verdict { evidence: format!("probably {}", verdict.evidence), ..verdict },
            }
        }
        Some(usage) => {
            let usual_usage = usual.usage.unwrap_or_default();
            let usual_wait_ns = usual.duration_ns - usual_usage.cpu_ns;
            let holds_usual_wait = usual_usage.waits > 0
                && culprit.is_none_or(|it| it.usual_ns() >= usual_wait_ns / 2);
            judge(usage, usual_usage, excess_ns, holds_usual_wait, &on_the_cpu(usage, usual))
        }
        None => without_figures(more_calls, usual),
    }
}

/// An estimate may hold CPU time from between the ticks. If the thread was also off the CPU, that
/// time explains the tick only where it matches the excess. An extra wait is rarer than a
/// preemption, and leaves a short excess in doubt even then.
fn is_cpu_time_doubtful(estimate: Usage, excess_ns: Nanos) -> bool {
    let matches = estimate.cpu_ns.abs_diff(excess_ns) < excess_ns / 8;
    estimate.cpu_ns >= excess_ns / 2
        && (estimate.preemptions > 0 && !matches
            || estimate.waits > 0 && (!matches || excess_ns < LONGEST_PREEMPTION_NS))
}

/// `usually_waits` says that the excess lies where the usual tick waits, so that the same wait may
/// only have been longer. `on_cpu` ends the evidence for a tick that lost its time off the CPU.
fn judge(
    usage: Usage,
    usual: Usage,
    excess_ns: Nanos,
    usually_waits: bool,
    on_cpu: &str,
) -> Verdict {
    let more = |count: fn(&Usage) -> u32| u64::from(count(&usage).saturating_sub(count(&usual)));
    let more_cpu_ns = usage.cpu_ns - usual.cpu_ns;
    if more_cpu_ns >= excess_ns / 2 {
        let faults = more(|it| it.minor_faults);
        return if faults * SLOWEST_FAULT_NS > more_cpu_ns {
            Verdict::new(CauseKind::Faults, counted(faults, "page fault"))
        } else {
            Verdict::new(CauseKind::Work, "more work on the CPU")
        };
    }
    let (waits, preemptions) = (more(|it| it.waits), more(|it| it.preemptions));
    let preemption_can_explain =
        preemptions * LONGEST_PREEMPTION_NS > (excess_ns - more_cpu_ns) / 2;
    let is_paging = more(|it| it.major_faults) > 0;
    let (kind, what) = if is_paging {
        (CauseKind::Faults, "page faults that read the disk")
    } else if usage.preemptions > 0 && (usage.waits == 0 || waits == 0 && !usually_waits) {
        (CauseKind::Preempted, "preempted")
    } else if usage.waits == 0 {
        (CauseKind::Unknown, "neither blocked nor preempted, so perhaps held up by the hypervisor")
    } else if preemption_can_explain {
        (CauseKind::Unknown, "both blocked and preempted")
    } else {
        (CauseKind::Blocked, "blocked")
    };
    Verdict {
        kind,
        detail: is_paging.then_some(CauseDetail::Disk),
        evidence: format!("{what}{on_cpu}"),
    }
}

/// For a tick that lost most of its time off the CPU, but may have had more work too.
fn on_the_cpu(usage: Usage, usual: &Usual) -> String {
    let is_more = usage.cpu_ns > (usual.duration_ns * 2) + MILLISECOND;
    let more = if is_more { ", which is more work too" } else { "" };
    format!(" (on the CPU for {}{more})", usage.cpu_ns)
}

fn without_figures(more_calls: bool, usual: &Usual) -> Verdict {
    if more_calls {
        return Verdict::new(CauseKind::Work, "more work");
    }
    let advice = if usual.is_inferred { "" } else { " (PROFMON_CAUSES=on measures every tick)" };
    Verdict::new(CauseKind::Unknown, format!("reason unknown{advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lane;
    use profmon_update::{Clock, Inference};

    #[test]
    fn an_estimate_with_two_possible_causes_names_work_only_if_that_matches_the_excess() {
        let kind = |cpu_us: u64, waits, preemptions| {
            let (cpu_ns, is_estimated_excess) = (Nanos(cpu_us * 1000), true);
            let usage =
                Usage { waits, preemptions, is_estimated_excess, cpu_ns, ..Usage::default() };
            explain(Some(usage), &Usual::default(), None, MILLISECOND).kind
        };
        assert_eq!([kind(600, 0, 0), kind(950, 0, 1)], [CauseKind::Work; 2]);
        assert_eq!([kind(600, 0, 1), kind(1400, 0, 1), kind(950, 1, 0)], [CauseKind::Unknown; 3]);
    }

    #[test]
    fn a_setting_of_the_probe_is_advised_only_for_a_lane_that_a_probe_times() {
        let words = |inferred| {
            let mut lane = Lane::default();
            lane.deadlines.inferred = inferred;
            explain(None, &Usual::of(&lane, Clock::default()), None, MILLISECOND).evidence
        };
        assert!(words(None).contains("PROFMON_CAUSES=on"));
        assert_eq!(words(Some(Inference::Polling)), "reason unknown");
    }
}
