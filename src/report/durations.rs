//! Scopes and intervals in a report.

use super::requests::{RequestReport, SLOWEST_KEPT};
use profmon_model::{LongPoll, Model, Percentiles};
use profmon_units::{Cycles, Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{ALL_THREADS, Direction, Kind, SeriesId, ThreadId, Totals};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Durations {
    pub count: Option<u64>,
    pub total_ns: Option<Nanos>,
    pub mean_ns: Option<Nanos>,
    pub min_ns: Option<Nanos>,
    pub p50_ns: Option<Nanos>,
    pub p90_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub p999_ns: Option<Nanos>,
    pub max_ns: Option<Nanos>,
}

/// None for a range that has no totals.
fn totals(id: SeriesId, model: &Model) -> Option<Totals> {
    let totals = model.series.get(&id).map(|series| series.whole.totals);
    model.has_totals().then_some(totals.unwrap_or_default())
}

impl Durations {
    pub(super) fn of(id: SeriesId, model: &Model) -> Self {
        let Some(totals) = totals(id, model) else { return Self::default() };
        let percentiles = model.series.get(&id).and_then(|series| Percentiles::of(&series.whole));
        let at = |pick: fn(Percentiles) -> Cycles| percentiles.map(|it| model.clock.ns(pick(it)));
        let if_any = |cycles| (totals.count > 0).then(|| model.clock.ns(cycles));
        Self {
            count: Some(totals.count),
            total_ns: Some(model.clock.ns(totals.cycles)),
            mean_ns: model.clock.ns(totals.cycles).checked_div(totals.count),
            min_ns: if_any(totals.min),
            p50_ns: at(|it| it.p50),
            p90_ns: at(|it| it.p90),
            p99_ns: at(|it| it.p99),
            p999_ns: at(|it| it.p999),
            max_ns: if_any(totals.max),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct ScopeReport {
    pub name: Label,
    #[serde(flatten)]
    pub durations: Durations,
    pub self_ns: Option<Nanos>,
    pub allocations: Option<u64>,
    pub allocated_bytes: Option<u64>,
    pub place: Option<Label>,
}

impl ScopeReport {
    /// The one with the most time first.
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let report = |(id, _): (SeriesId, _)| {
            let totals = totals(id, model);
            let heap = totals.filter(|_| model.has_heap_in_scopes());
            Self {
                name: model.name(id.name),
                durations: Durations::of(id, model),
                self_ns: totals.map(|totals| model.clock.ns(totals.own_cycles)),
                allocations: heap.map(|totals| totals.allocations),
                allocated_bytes: heap.map(|totals| totals.allocated_bytes),
                place: model.names.get(&id.name).and_then(|name| name.place.clone()),
            }
        };
        let mut scopes: Vec<Self> = model.series_of(Kind::Scope).map(report).collect();
        scopes.sort_by_key(|scope| Reverse(scope.durations.total_ns));
        scopes
    }
}

#[derive(Debug, Serialize)]
pub struct IntervalReport {
    pub name: Label,
    #[serde(flatten)]
    pub durations: Durations,
    pub elements: Option<u64>,
    /// Over the intervals that had elements.
    pub cycles_per_1000_elements: Option<u64>,
    /// Whether it is timed from sockets. The next five are set only then.
    pub inferred: bool,
    pub direction: Option<Direction>,
    pub peer: Option<Label>,
    pub protocol: Option<Label>,
    /// Whether its requests ask the server to wait, so that a long one is no stall.
    pub blocking: Option<bool>,
    /// Set if it was polled. Only requests of about this length or more are then counted.
    pub resolution_ns: Option<Nanos>,
    pub slowest: Vec<RequestReport>,
}

impl IntervalReport {
    /// Takes in the slowest requests that another process of the same server had on its sockets.
    pub fn add_slowest_of(&mut self, worker: &Model) {
        let own =
            worker.traffic().find(|(name, _)| self.inferred && worker.name(*name) == self.name);
        self.slowest.extend(
            own.into_iter().flat_map(|(name, _)| RequestReport::slowest(name, &[], worker)),
        );
        self.slowest.sort_by_key(|it| (!it.open, Reverse(it.duration_ns)));
        self.slowest
            .truncate(SLOWEST_KEPT + usize::from(self.slowest.first().is_some_and(|it| it.open)));
    }

    pub(super) fn all(long_polls: &[LongPoll], model: &Model) -> Vec<Self> {
        let report = |id: SeriesId| {
            let traffic = model.traffic_of(id.name);
            let magnitudes = model.magnitudes.range((id.name, 0)..=(id.name, u8::MAX));
            let (cycles, elements) = magnitudes.fold((0_u128, 0_u128), |sum, (_, it)| {
                (sum.0 + u128::from(it.cycles.0), sum.1 + u128::from(it.elements))
            });
            let per_thousand = (cycles * 1000).checked_div(elements);
            Self {
                name: model.name(id.name),
                durations: Durations::of(id, model),
                elements: totals(id, model).map(|totals| totals.elements),
                inferred: traffic.is_some(),
                direction: traffic.map(|it| it.direction),
                peer: traffic.map(|it| it.peer.clone()),
                protocol: traffic.and_then(|it| it.protocol.clone()),
                blocking: traffic.map(|it| it.is_blocking),
                resolution_ns: traffic.and_then(|it| it.resolution_ns),
                slowest: RequestReport::slowest(id.name, long_polls, model),
                cycles_per_1000_elements: per_thousand.map(|it| it.min(u64::MAX.into()) as u64),
            }
        };
        // A name may have only a request that is still open.
        let open = model.observed.open_requests.iter().map(|request| request.root.name);
        let open = open.map(|name| SeriesId { kind: Kind::Interval, name, thread: ALL_THREADS });
        let ids: BTreeSet<SeriesId> =
            model.series_of(Kind::Interval).map(|it| it.0).chain(open).collect();
        let mut intervals: Vec<Self> = ids.into_iter().map(report).collect();
        intervals.sort_by_key(|interval| Reverse(interval.durations.total_ns));
        intervals
    }
}

/// One scope on one thread.
#[derive(Debug, Serialize)]
pub struct ThreadScope {
    pub name: Label,
    pub count: u64,
    pub mean_ns: Nanos,
    pub min_ns: Option<Nanos>,
    pub max_ns: Option<Nanos>,
    /// Over the ticks of all the thread's lanes.
    pub calls_per_tick: Option<f64>,
}

impl ThreadScope {
    pub(super) fn all(thread: ThreadId, model: &Model) -> Vec<Self> {
        let own = model.totals.iter().filter(|(id, it)| id.thread == thread && it.count > 0);
        let (lanes, mut scopes): (Vec<_>, Vec<_>) = own.partition(|(id, _)| id.kind == Kind::Tick);
        let ticks: f64 = lanes.iter().map(|(_, totals)| totals.count as f64).sum();
        // A thread's extremes are known for the whole run only.
        let is_from_start = model.part.as_ref().is_none_or(|part| part.from_ns == Time::ZERO);
        scopes.retain(|(id, _)| id.kind == Kind::Scope);
        scopes.sort_by_key(|(_, totals)| Reverse(totals.cycles));
        let report = |(id, totals): (&SeriesId, &Totals)| Self {
            name: model.name(id.name),
            count: totals.count,
            mean_ns: model.clock.ns(totals.cycles) / totals.count,
            min_ns: is_from_start.then(|| model.clock.ns(totals.min)),
            max_ns: is_from_start.then(|| model.clock.ns(totals.max)),
            calls_per_tick: (ticks > 0.0).then(|| totals.count as f64 / ticks),
        };
        scopes.into_iter().map(report).collect()
    }
}
