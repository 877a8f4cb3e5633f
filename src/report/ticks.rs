//! Lanes and their slowest ticks in a report.

use super::Durations;
use super::causes::{CauseReport, TimeSplit};
use profmon_model::{Cause, CauseDetail, CauseKind, Lane, Model, Usual, late_causes};
use profmon_units::{Nanos, Time, WallTime};
use profmon_update::label::Label;
use profmon_update::{Inference, Scope, SeriesId, Tick};
use serde::Serialize;
use std::cmp::Reverse;
use std::iter::Peekable;

#[derive(Debug, Serialize)]
pub struct LaneReport {
    pub name: Label,
    pub thread: Label,
    /// The program does not mark these ticks. profmon found them.
    pub inferred: bool,
    pub inferred_by: Option<Inference>,
    /// Not every tick was timed, so the count and the percentiles are estimates.
    pub sampled: bool,
    #[serde(flatten)]
    pub durations: Durations,
    pub budget_ns: Option<Nanos>,
    pub period_ns: Option<Nanos>,
    /// Ticks that were over their budget or started late.
    pub over_budget: Option<u64>,
    pub late_starts: Option<u64>,
    pub missed_periods: Option<u64>,
    /// The most that one tick allocated.
    pub max_allocations: Option<u64>,
    pub max_allocated_bytes: Option<u64>,
    /// How far ticks started from their median distance, at the 99th percentile.
    pub jitter_ns: Option<Nanos>,
    /// How long after they were due the ticks started. None without a period.
    pub late_by_p50_ns: Option<Nanos>,
    pub late_by_p99_ns: Option<Nanos>,
    pub late_by_p999_ns: Option<Nanos>,
    pub late_by_max_ns: Option<Nanos>,
    /// Of the late ticks that are kept, the largest group first.
    pub late_causes: Vec<LateCause>,
    pub slowest: Vec<TickReport>,
    /// The latest-starting first.
    pub worst_starts: Vec<TickReport>,
    pub latest: Option<TickReport>,
    /// What the thread is doing now, if its tick hangs or is long overdue.
    pub overdue: Option<CauseReport>,
}

#[derive(Debug, Serialize)]
pub struct LateCause {
    pub kind: CauseKind,
    pub detail: Option<CauseDetail>,
    pub scope: Option<Label>,
    pub headline: String,
    pub ticks: usize,
}

#[derive(Debug, Serialize)]
pub struct TickReport {
    pub number: u64,
    pub time: WallTime,
    pub duration_ns: Nanos,
    pub late: bool,
    pub late_by_ns: Option<Nanos>,
    pub allocations: Option<u64>,
    pub allocated_bytes: Option<u64>,
    pub cause: CauseReport,
    /// Why it started late, if it did.
    pub start_cause: Option<CauseReport>,
    pub time_split: Option<TimeSplit>,
    pub scopes: Vec<ScopeTree>,
    pub scopes_left_out: u32,
    pub marks: Vec<Label>,
}

#[derive(Debug, Serialize)]
pub struct ScopeTree {
    pub name: Label,
    /// Since the tick's start.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub scopes: Vec<ScopeTree>,
}

impl LaneReport {
    pub(super) fn all(model: &Model) -> Vec<Self> {
        model.lanes.iter().map(|(id, lane)| Self::of(*id, lane, model)).collect()
    }

    fn of(id: SeriesId, lane: &Lane, model: &Model) -> Self {
        let usual = Usual::of(lane, model.clock);
        let deadlines = Some(lane.deadlines).filter(|_| model.has_totals());
        let heap = deadlines.filter(|_| model.has_heap_in_scopes());
        let late_by = Durations::of(id.late_by(), model);
        let report = |tick| TickReport::of(tick, &usual, model);
        let mut causes = late_causes(lane, &usual, model);
        causes.sort_by_cached_key(|(cause, ticks)| (Reverse(ticks.len()), cause.headline.clone()));
        Self {
            name: model.name(id.name),
            thread: model.thread_name(id.thread),
            inferred: lane.deadlines.inferred.is_some(),
            inferred_by: lane.deadlines.inferred,
            sampled: lane.deadlines.is_sampled,
            durations: Durations::of(id, model),
            budget_ns: lane.deadlines.budget_ns,
            period_ns: lane.deadlines.period_ns,
            over_budget: deadlines.map(|deadlines| deadlines.late),
            late_starts: deadlines.map(|deadlines| deadlines.late_starts),
            missed_periods: deadlines.map(|deadlines| deadlines.missed_periods),
            max_allocations: heap.map(|deadlines| deadlines.max_allocations),
            max_allocated_bytes: heap.map(|deadlines| deadlines.max_allocated_bytes),
            jitter_ns: model.jitter(id, &(Time::ZERO..Time::MAX)).map(|jitter| jitter.p99_ns),
            late_by_p50_ns: late_by.p50_ns,
            late_by_p99_ns: late_by.p99_ns,
            late_by_p999_ns: late_by.p999_ns,
            late_by_max_ns: late_by.max_ns,
            late_causes: causes
                .into_iter()
                .map(|(cause, ticks)| LateCause {
                    kind: cause.kind,
                    detail: cause.detail,
                    scope: cause.blamed().map(|name| model.name(name)),
                    headline: cause.headline,
                    ticks: ticks.len(),
                })
                .collect(),
            slowest: lane.slowest.iter().map(report).collect(),
            worst_starts: lane.worst_starts.iter().map(report).collect(),
            latest: lane.recent.back().map(report),
            overdue: Cause::of_overdue(id, model).map(|cause| CauseReport::of(cause, model)),
        }
    }
}

impl TickReport {
    fn of(tick: &Tick, usual: &Usual, model: &Model) -> Self {
        let counts_heap = model.has_heap_in_scopes();
        Self {
            number: tick.number,
            time: tick.time_of_day(),
            duration_ns: model.clock.ns(tick.cycles),
            late: tick.is_late(),
            late_by_ns: tick.late_by_ns(model.clock),
            allocations: counts_heap.then_some(tick.allocations),
            allocated_bytes: counts_heap.then_some(tick.allocated_bytes),
            cause: CauseReport::of(Cause::of(tick, usual, model), model),
            start_cause: Cause::of_start(tick, model).map(|cause| CauseReport::of(cause, model)),
            time_split: tick.observed.as_deref().map(TimeSplit::of),
            scopes: nest(&mut tick.tree.scopes(model.clock).into_iter().peekable(), 0, model),
            scopes_left_out: tick.scopes_left_out,
            marks: tick.tree.marks().into_iter().map(|(_, text)| text).collect(),
        }
    }
}

fn nest(
    scopes: &mut Peekable<impl Iterator<Item = Scope>>,
    depth: usize,
    model: &Model,
) -> Vec<ScopeTree> {
    let mut trees = Vec::new();
    while let Some(Scope { name, start_ns, duration_ns, .. }) =
        scopes.next_if(|it| it.depth == depth)
    {
        let inside = nest(scopes, depth + 1, model);
        trees.push(ScopeTree { name: model.name(name), start_ns, duration_ns, scopes: inside });
    }
    trees
}
