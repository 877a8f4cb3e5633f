//! Why a tick was slow: where its excess over the usual tick lies, and what the thread did there.

use super::{Branch, Lane, Model, Usual};
use crate::units::{Bytes, Grouped, MILLISECOND, Nanos, counted};
use crate::update::{NameId, Tick, Usage};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Write;

/// A minor fault costs about this at most, in a virtual machine. More time per fault is other work.
const SLOWEST_FAULT_NS: Nanos = Nanos(8000);
/// One preemption rarely lasts longer than this.
const LONGEST_PREEMPTION_NS: Nanos = MILLISECOND.times(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Work,
    Blocked,
    Preempted,
    Faults,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: CauseKind,
    /// To the deepest scope that holds most of the excess. Empty if no single scope does.
    pub path: Vec<NameId>,
    /// The same for all ticks with this cause, as `blocked in load_map`.
    pub headline: String,
    pub sentence: String,
}

/// The scope that holds most of a tick's excess.
struct Culprit {
    branch: Branch,
    excess_ns: Nanos,
    usual_calls: u64,
    /// Whether it is the number of calls that explains the excess.
    is_called_more: bool,
}

impl Culprit {
    fn usual_ns(&self) -> Nanos {
        self.branch.total_ns - self.excess_ns
    }
}

impl Cause {
    pub fn of(tick: &Tick, usual: &Usual, model: &Model) -> Self {
        let duration_ns = model.clock.ns(tick.cycles);
        let excess_ns = duration_ns - usual.duration_ns;
        if tick.started_late && !tick.over_budget && excess_ns < tick.gap_ns / 2 {
            let late = tick.late_by_ns(model.clock).map(|ns| format!(" {ns}")).unwrap_or_default();
            let gap = tick.gap_ns;
            let sentence = format!("started{late} late, {gap} after the start of the tick before");
            return Self::without_excess("started late", sentence);
        }
        if usual.ticks < 2 {
            return Self::without_excess("unexplained", "no other tick to compare it with".into());
        }
        if excess_ns <= usual.duration_ns / 10 {
            let sentence = format!("no longer than the usual {}", usual.duration_ns);
            return Self::without_excess("as long as usual", sentence);
        }

        let culprit = culprit(&Branch::all_of(tick, model.clock), usual, excess_ns);
        let more_calls = culprit.as_ref().is_some_and(|culprit| culprit.is_called_more);
        let (kind, evidence) = match tick.usage {
            Some(excess) if excess.is_estimated_excess => {
                match judge(excess, Usage::default(), excess_ns, false, "") {
                    (CauseKind::Unknown, _) => without_figures(more_calls),
                    (kind, what) => (kind, format!("probably {what}")),
                }
            }
            Some(usage) => {
                let usual_usage = usual.usage.unwrap_or_default();
                let usual_wait_ns = usual.duration_ns - usual_usage.cpu_ns;
                let holds_usual_wait = usual_usage.waits > 0
                    && culprit.as_ref().is_none_or(|it| it.usual_ns() >= usual_wait_ns / 2);
                judge(usage, usual_usage, excess_ns, holds_usual_wait, &on_the_cpu(usage, usual))
            }
            None => without_figures(more_calls),
        };
        let mut sentence = format!("{} over the usual {}: ", excess_ns, usual.duration_ns);
        let _ = write!(sentence, "{}, {evidence}", place(culprit.as_ref(), excess_ns, model));
        if tick.allocated_bytes > usual.allocated_bytes.saturating_mul(2).saturating_add(64 << 10) {
            let _ = write!(sentence, ", allocated {}", Bytes(tick.allocated_bytes));
        }
        let path = culprit.map(|culprit| culprit.branch.path).unwrap_or_default();
        Self { kind, headline: headline(kind, &path, model), path, sentence }
    }

    /// The scope that the headline names.
    pub fn blamed(&self) -> Option<NameId> {
        self.path.last().copied().filter(|_| self.kind != CauseKind::Preempted)
    }

    fn without_excess(headline: &str, sentence: String) -> Self {
        Self { kind: CauseKind::Unknown, path: Vec::new(), headline: headline.into(), sentence }
    }
}

fn headline(kind: CauseKind, path: &[NameId], model: &Model) -> String {
    let what = match kind {
        CauseKind::Work => "more work",
        CauseKind::Blocked => "blocked",
        // The scope that happened to run is not to blame.
        CauseKind::Preempted => return "preempted".to_owned(),
        CauseKind::Faults => "page faults",
        CauseKind::Unknown => "slow",
    };
    path.last().map_or_else(|| what.to_owned(), |&name| format!("{what} in {}", model.name(name)))
}

fn place(culprit: Option<&Culprit>, tick_excess_ns: Nanos, model: &Model) -> String {
    let Some(Culprit { branch, excess_ns, usual_calls, is_called_more }) = culprit else {
        return "in no single scope".to_owned();
    };
    let calls = (*is_called_more || (1..=branch.calls / 2).contains(usual_calls)).then(|| {
        format!(" ({} instead of {})", counted(branch.calls, "call"), Grouped(*usual_calls))
    });
    let path = model.path(branch.path.iter().copied());
    // Other scopes may have been quicker than usual.
    format!("{} in {path}{}", tick_excess_ns.min(*excess_ns), calls.unwrap_or_default())
}

/// Goes down as long as one scope holds half of the excess.
fn culprit(branches: &[Branch], usual: &Usual, tick_excess_ns: Nanos) -> Option<Culprit> {
    let mut found: Option<Culprit> = None;
    while found.as_ref().is_none_or(|culprit| !culprit.is_called_more) {
        let outer = found.as_ref().map_or(&[][..], |culprit| &culprit.branch.path);
        let inside = |it: &&Branch| it.path.len() == outer.len() + 1 && it.path.starts_with(outer);
        let worst = branches.iter().filter(inside).map(|branch| compare(branch, usual));
        match worst.max_by_key(|culprit| culprit.excess_ns) {
            Some(culprit) if culprit.excess_ns >= tick_excess_ns / 2 => found = Some(culprit),
            _ => break,
        }
    }
    found
}

fn compare(branch: &Branch, usual: &Usual) -> Culprit {
    let usual = usual.branch(&branch.path);
    let excess_ns = branch.total_ns - usual.map_or(Nanos::ZERO, |usual| usual.total_ns);
    let explains = |usual: &&Branch| {
        let more_calls = branch.calls.saturating_sub(usual.calls);
        more_calls * (usual.total_ns / usual.calls) > excess_ns / 2
    };
    let (usual_calls, is_called_more) =
        (usual.map_or(0, |it| it.calls), usual.as_ref().is_some_and(explains));
    Culprit { branch: branch.clone(), excess_ns, usual_calls, is_called_more }
}

/// The kind, and the evidence for it in words. `usually_waits` says that the excess lies where the
/// usual tick waits, so that the same wait may only have been longer. `on_cpu` ends the words for a
/// tick that lost its time off the CPU.
fn judge(
    usage: Usage,
    usual: Usage,
    excess_ns: Nanos,
    usually_waits: bool,
    on_cpu: &str,
) -> (CauseKind, String) {
    let more = |count: fn(&Usage) -> u32| u64::from(count(&usage).saturating_sub(count(&usual)));
    let more_cpu_ns = usage.cpu_ns - usual.cpu_ns;
    if more_cpu_ns >= excess_ns / 2 {
        let faults = more(|it| it.minor_faults);
        return if faults * SLOWEST_FAULT_NS > more_cpu_ns {
            (CauseKind::Faults, counted(faults, "page fault"))
        } else {
            (CauseKind::Work, "more work on the CPU".to_owned())
        };
    }
    let (waits, preemptions) = (more(|it| it.waits), more(|it| it.preemptions));
    let preemption_can_explain =
        preemptions * LONGEST_PREEMPTION_NS > (excess_ns - more_cpu_ns) / 2;
    let (kind, what) = if more(|it| it.major_faults) > 0 {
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
    (kind, format!("{what}{on_cpu}"))
}

/// For a tick that lost most of its time off the CPU, but may have had more work too.
fn on_the_cpu(usage: Usage, usual: &Usual) -> String {
    let is_more = usage.cpu_ns > (usual.duration_ns * 2) + MILLISECOND;
    let more = if is_more { ", which is more work too" } else { "" };
    format!(" (on the CPU for {}{more})", usage.cpu_ns)
}

fn without_figures(more_calls: bool) -> (CauseKind, String) {
    if more_calls {
        return (CauseKind::Work, "more work".to_owned());
    }
    (CauseKind::Unknown, "reason unknown (PROFMON_CAUSES=on measures every tick)".to_owned())
}

/// The lane's latest late ticks by headline, each group with the cause of its first tick. The
/// most harmful group comes first.
pub fn late_causes<'a>(
    lane: &'a Lane,
    usual: &Usual,
    model: &Model,
) -> Vec<(Cause, Vec<&'a Tick>)> {
    let mut groups = BTreeMap::new();
    for tick in &lane.late {
        let cause = Cause::of(tick, usual, model);
        groups.entry(cause.headline.clone()).or_insert((cause, Vec::new())).1.push(tick);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    // Summing squares ranks a few long stalls above many short ones, and like ones by their number.
    let harm = |tick: &&Tick| u128::from(lane.overrun_ns(tick, model.clock).0).pow(2).max(1);
    groups.sort_by_cached_key(|(_, ticks)| {
        std::cmp::Reverse(ticks.iter().map(harm).fold(0, u128::saturating_add))
    });
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Cycles;
    use crate::update::{Clock, Kind, Name, Node, SeriesId, Ticks, Tree, Update};

    /// `plan` calls `search` so often for 100 µs each, and then `load` for so long.
    fn tick(number: u64, searches: u64, load_us: u64, usage: Option<Usage>) -> Tick {
        let node = |name, depth, start_us: u64, us: u64| Node {
            name,
            depth,
            start: Cycles(start_us * 1000),
            cycles: Cycles(us * 1000),
            ..Node::default()
        };
        let total_us = searches * 100 + load_us;
        let mut nodes: Vec<_> = (0..searches).map(|call| node(2, 2, call * 100, 100)).collect();
        nodes.extend([node(3, 2, searches * 100, load_us), node(1, 1, 0, total_us)]);
        let tree = Tree::new(&nodes, Vec::new());
        Tick { number, cycles: Cycles(total_us * 1000), usage, tree, ..Tick::default() }
    }

    fn usage(cpu_us: u64, minor_faults: u32, waits: u32, preemptions: u32) -> Usage {
        Usage { cpu_ns: Nanos(cpu_us * 1000), minor_faults, waits, preemptions, ..Usage::default() }
    }

    fn cause(slow: &Tick) -> Cause {
        let id = SeriesId { kind: Kind::Tick, name: 0, thread: 1 };
        let usual = (1..9).map(|number| tick(number, 4, 600, Some(usage(1000, 0, 0, 0))));
        let names =
            ["plan", "search", "load"].map(|text| Name { text: text.into(), ..Name::default() });
        let mut model = Model::default();
        model.apply(&Update {
            clock: Some(Clock { ns_per_cycle: 1.0, ..Clock::default() }),
            names: (1..).zip(names).collect(),
            ticks: [(id, Ticks(usual.collect()))].into(),
            ..Update::default()
        });
        Cause::of(slow, &Usual::of(&model.lanes[&id], model.clock), &model)
    }

    #[test]
    fn the_sentence_names_the_deepest_scope_and_the_kind() {
        assert_eq!(
            cause(&tick(9, 4, 20_600, Some(usage(1100, 0, 1, 0)))).sentence,
            "20.0 ms over the usual 1.00 ms: 20.0 ms in plan › load, blocked (on the CPU for 1.10 ms)"
        );
    }

    #[test]
    fn the_sentence_owns_up_to_an_estimate_and_to_a_second_reason() {
        let ending = |usage| cause(&tick(9, 4, 20_600, Some(usage))).sentence;
        let estimate = |usage| Usage { is_estimated_excess: true, ..usage };
        assert!(ending(estimate(usage(30, 0, 1, 0))).ends_with("load, probably blocked"));
        assert!(ending(estimate(usage(30, 0, 0, 0))).contains("reason unknown (PROFMON_CAUSES=on"));
        let both = "preempted (on the CPU for 9.00 ms, which is more work too)";
        assert!(ending(usage(9000, 0, 0, 3)).ends_with(both));
    }

    #[test]
    fn more_calls_are_told_from_slower_calls() {
        let found = cause(&tick(9, 40, 600, None));
        assert_eq!((found.kind, found.path), (CauseKind::Work, vec![1, 2]));
        assert!(found.sentence.contains("search (40 calls instead of 4)"), "{}", found.sentence);
    }

    #[test]
    fn the_kind_follows_the_evidence_and_is_unknown_where_that_does_not_decide() {
        for (usage, kind) in [
            (Some(usage(9000, 3, 0, 1)), CauseKind::Work),
            (Some(usage(9000, 4000, 0, 0)), CauseKind::Faults),
            (Some(usage(1000, 0, 0, 2)), CauseKind::Preempted),
            (Some(usage(1000, 0, 1, 1)), CauseKind::Unknown),
            (Some(usage(1000, 0, 0, 0)), CauseKind::Unknown),
            (None, CauseKind::Unknown),
        ] {
            assert_eq!(cause(&tick(9, 4, 8600, usage)).kind, kind, "{usage:?}");
        }
    }
}
