//! Why a tick was slow or started late: in which scope and function, and what the thread did there.

mod collections;
mod functions;
mod kinds;
mod observed;
mod request;
mod scope;
mod served;
mod usage;
mod waits;

pub use functions::Place;
pub use kinds::{Cause, CauseDetail, CauseKind};
pub use request::{LongPoll, RequestCause};
pub use waits::{
    activity_and_place, describe_activity, describe_wait, is_below_a_lock, is_for_a_lock, wait_noun,
};

use super::{Branch, Lane, Model, Usual};
use observed::{Baseline, Surplus};
use profmon_units::Bytes;
use profmon_update::{Activity, NameId, Observation, SeriesId, Tick};
use std::collections::BTreeMap;
use std::fmt::Write;

impl Cause {
    /// Why the tick was slow, or why it started late if that is what was wrong with it.
    pub fn of(tick: &Tick, usual: &Usual, model: &Model) -> Self {
        let excess_ns = model.clock.ns(tick.cycles) - usual.duration_ns;
        if let Some(start) =
            Self::of_start(tick, model).filter(|_| Self::is_about_start(tick, usual, model))
        {
            return start;
        }
        if (usual.ticks < 2 || excess_ns <= usual.duration_ns / 10)
            && let Some(cause) = Self::of_whole(tick, model)
        {
            return cause;
        }
        if usual.ticks < 2 {
            return Self::unknown("unexplained", "no other tick to compare it with".into());
        }
        if excess_ns <= usual.duration_ns / 10 {
            return Self::unknown(
                "as long as usual",
                format!("no longer than the usual {}", usual.duration_ns),
            );
        }

        let culprit = scope::culprit(&Branch::all_of(tick, model.clock), usual, excess_ns);
        let path = culprit.as_ref().map(|it| it.branch.path.clone()).unwrap_or_default();
        let observed = tick.observed.as_deref().and_then(|observation| {
            let faults = tick.usage.map_or(0, |it| {
                it.minor_faults.saturating_sub(usual.usage.map_or(0, |it| it.minor_faults))
            });
            let cpu_ns = tick
                .measured_usage()
                .zip(usual.usage)
                .map(|(own, usual)| own.cpu_ns - usual.cpu_ns);
            observed::explain(
                observation,
                &Baseline::of(usual),
                Surplus { faults: faults.into(), cpu_ns },
                scope_name(&path, model).as_deref(),
                model,
            )
        });
        let cause = observed.unwrap_or_else(|| {
            let usage::Verdict { kind, detail, evidence } =
                usage::explain(tick.usage, usual, culprit.as_ref(), excess_ns);
            Self {
                kind,
                detail,
                ..Self::unknown(&kind.headline(scope_name(&path, model).as_deref()), evidence)
            }
        });
        let place = scope::place(culprit.as_ref(), excess_ns, model);
        let mut sentence = format!("{excess_ns} over the usual {}: ", usual.duration_ns);
        // A function says more than the absence of a scope.
        if culprit.is_some()
            || cause.place.is_none() && (tick.observed.is_none() || !usual.branches.is_empty())
        {
            let _ = write!(sentence, "{place}, ");
        }
        sentence += &cause.sentence;
        if tick.allocated_bytes > usual.allocated_bytes.saturating_mul(2).saturating_add(64 << 10) {
            let _ = write!(sentence, ", allocated {}", Bytes(tick.allocated_bytes));
        }
        Self { path, sentence, ..cause }
    }

    /// Where all the time went, for a long tick that has no shorter ones to be compared with.
    fn of_whole(tick: &Tick, model: &Model) -> Option<Self> {
        let observation = tick.observed.as_deref().filter(|it| !it.is_baseline)?;
        let cause = observed::explain_whole(observation, None, model)?;
        let duration_ns = model.clock.ns(tick.cycles);
        let sentence =
            format!("{duration_ns}, with no shorter tick to compare: {}", cause.sentence);
        Some(Self { sentence, ..cause })
    }

    /// Whether the tick's late start matters more than its length.
    fn is_about_start(tick: &Tick, usual: &Usual, model: &Model) -> bool {
        let excess_ns = model.clock.ns(tick.cycles) - usual.duration_ns;
        tick.started_late && !tick.over_budget && excess_ns < tick.gap_ns / 2
    }

    /// Why the tick started late. None if it did not.
    pub fn of_start(tick: &Tick, model: &Model) -> Option<Self> {
        tick.started_late.then_some(())?;
        let (Some(observation), Some(late_by_ns)) =
            (tick.observed_start.as_deref(), tick.late_by_ns(model.clock))
        else {
            let late = tick.late_by_ns(model.clock).map(|ns| format!(" {ns}")).unwrap_or_default();
            let sentence =
                format!("started{late} late, {} after the start of the tick before", tick.gap_ns);
            return Some(Self::unknown("started late", sentence));
        };
        let late = format!("started {late_by_ns} late");
        // The observation begins when the tick was due, or when the one before it ended.
        if observation.duration_ns() < late_by_ns / 2 {
            let cause = Self::unknown(
                "started late after a long tick",
                format!("{late}: the tick before ran too long"),
            );
            return Some(Self { detail: Some(CauseDetail::Overrun), ..cause });
        }
        Some(match observed::explain_whole(observation, None, model) {
            Some(cause) => {
                let (headline, sentence) = (
                    format!("started late, {}", cause.headline),
                    format!("{late}: {}", cause.sentence),
                );
                Self { headline, sentence, ..cause }
            }
            None => Self::unknown("started late", late),
        })
    }

    /// What the lane's thread has been doing since its open tick began, or since it last ticked.
    pub fn of_overdue(lane: SeriesId, model: &Model) -> Option<Self> {
        let path: Vec<NameId> =
            model.open_tick(lane).into_iter().flatten().skip(1).map(|it| it.name).collect();
        // The observer may have come when the thread was hanging already.
        let mut seen: Observation = model.overdue(lane)?.clone();
        seen.portions.retain(|portion| portion.activity != Activity::Unknown);
        let cause = observed::explain_whole(&seen, scope_name(&path, model).as_deref(), model)?;
        Some(Self { path, ..cause })
    }
}

impl Model {
    /// What the observer sees of the lane's thread, if its tick is overdue now.
    pub fn overdue(&self, lane: SeriesId) -> Option<&Observation> {
        self.observed.overdue.get(&lane.thread)
    }
}

fn scope_name(path: &[NameId], model: &Model) -> Option<String> {
    path.last().map(|&name| model.name(name).to_string())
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
    use profmon_units::{Cycles, Nanos};
    use profmon_update::{Clock, Kind, Name, Node, SeriesId, Ticks, Tree, Update, Usage};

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
