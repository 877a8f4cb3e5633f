//! Findings about ticks, scopes and intervals that took too long.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use crate::cause::{Cause, late_causes};
use crate::lane::Lane;
use crate::merged::Usual;
use crate::stalls::{FEWEST_FOR_USUAL, NOTICEABLE_NS, Stalls};
use profmon_units::{MILLISECOND, Nanos};
use profmon_update::{Direction, Kind, NameId, SeriesId, Tick};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// Each rule names only this many of the worst series. Working out causes takes a while, and the
/// tables show the others.
const WORST_SERIES: usize = 3;
const OTHER_CAUSES: usize = 2;
/// An open tick that is only a little late shows on its lane. As a finding it would flicker.
const SHORTEST_HANG_NS: Nanos = MILLISECOND.times(200);

/// The scopes and intervals with the `explained` names are in other findings already.
pub fn findings(model: &Model, explained: &BTreeSet<NameId>) -> Vec<Finding> {
    let long = model.lanes.iter().filter_map(|(id, lane)| long_pass(*id, lane, model));
    stuck_lanes(model)
        .chain(late_lanes(model))
        .chain(stalled_series(model, explained))
        .chain(long)
        .collect()
}

pub fn stuck_lanes(model: &Model) -> impl Iterator<Item = Finding> {
    model.lanes.iter().filter_map(|(id, lane)| stuck(*id, lane, model))
}

fn stuck(id: SeriesId, lane: &Lane, model: &Model) -> Option<Finding> {
    let (fact, lasted_ns) = if let Some(silent_ns) = model.silent_for(id) {
        (
            Fact::Silent {
                silent_ns,
                period_ns: lane.deadlines.period_ns?,
                cause: Cause::of_overdue(id, model),
            },
            silent_ns,
        )
    } else {
        let running_ns = model.hung_for(id).filter(|&ns| ns > SHORTEST_HANG_NS)?;
        // An inferred tick has no scopes, and its own name is the sentence's subject.
        let open = model.open_tick(id)?.iter().filter(|_| lane.deadlines.inferred.is_none());
        let open = open.map(|scope| scope.name).collect();
        let may_be_over = model.open_tick(id)?.iter().any(|scope| scope.may_be_over);
        let cause = Cause::of_overdue(id, model);
        (Fact::Hung { running_ns, open, cause, may_be_over }, running_ns)
    };
    Some(Finding::new(Severity::Trouble, Subject::Series(id), fact).at(model.now_ns - lasted_ns))
}

fn late_lanes(model: &Model) -> impl Iterator<Item = Finding> {
    let with_worst_tick = model.lanes.iter().filter_map(|(id, lane)| {
        let ticks = lane.late.iter().map(|tick| (lane.overrun_ns(tick, model.clock), tick));
        Some((ticks.max_by_key(|(ns, _)| *ns)?, *id, lane))
    });
    let mut lanes: Vec<_> = with_worst_tick.collect();
    lanes.sort_by_key(|((worst_ns, _), ..)| Reverse(*worst_ns));
    lanes.into_iter().take(WORST_SERIES).filter_map(|((worst_ns, worst), id, lane)| {
        let causes = late_causes(lane, &Usual::of(lane, model.clock), model);
        let mut causes = causes.into_iter();
        let (cause, ticks) = causes.next()?;
        let is_observed = |ticks: &[&Tick]| ticks.iter().any(|it| it.observed.is_some());
        let observed = causes
            .find(|(_, others)| !is_observed(&ticks) && is_observed(others))
            .map(|(cause, others)| (cause.headline, others.len()));
        let (explained, examined) = (ticks.len() as u64, lane.late.len() as u64);
        let count = lane.deadlines.late.max(examined);
        let fact = Fact::LateTicks { count, worst_ns, cause, explained, examined, observed };
        let subject = Subject::Tick(id, worst.number);
        Some(Finding::new(Severity::Warning, subject, fact).at(worst.start_ns))
    })
}

fn stalled_series(model: &Model, explained: &BTreeSet<NameId>) -> impl Iterator<Item = Finding> {
    // A slow scope on a thread that ticks is judged as a part of its tick.
    let ticking: BTreeSet<_> = model.lanes.keys().map(|id| id.thread).collect();
    let scopes = model.totals.keys().filter(|id| id.kind == Kind::Scope);
    let outside_ticks: BTreeSet<_> =
        scopes.filter(|id| !ticking.contains(&id.thread)).map(|id| id.name).collect();
    let has_no_limit = |id: &SeriesId| match id.kind {
        Kind::Tick => model
            .lanes
            .get(id)
            .is_some_and(|lane| lane.deadlines.budget_ns.or(lane.deadlines.period_ns).is_none()),
        Kind::Scope => outside_ticks.contains(&id.name),
        kind => kind == Kind::Interval && model.traffic_of(id.name).is_none(),
    };
    let series = model.series.iter().filter(|(id, _)| {
        model.has_totals()
            && has_no_limit(id)
            && (id.kind == Kind::Tick || !explained.contains(&id.name))
    });
    let mut stalled: Vec<(SeriesId, Stalls)> =
        series.filter_map(|(id, series)| Some((*id, Stalls::of(series, model.clock)?))).collect();
    stalled.sort_by_key(|(_, stalls)| Reverse(stalls.worst_ns - stalls.usual_ns));
    stalled.into_iter().take(WORST_SERIES).map(|(id, stalls)| stall_finding(id, stalls, model))
}

/// A server that is mostly idle may have made no passes but its stalls.
fn long_pass(id: SeriesId, lane: &Lane, model: &Model) -> Option<Finding> {
    lane.deadlines.inferred.filter(|_| lane.deadlines.budget_ns.is_none())?;
    let mut long = lane.slowest.iter().filter(|it| model.clock.ns(it.cycles) >= NOTICEABLE_NS);
    let (series, slowest) = (model.series.get(&id)?, long.clone().next()?);
    let tick = long.find(|it| it.observed.is_some()).unwrap_or(slowest);
    let duration_ns = model.clock.ns(tick.cycles);
    if Stalls::of(series, model.clock).is_some() {
        return None;
    }
    let cause = Cause::of(tick, &Usual::of(lane, model.clock), model);
    let fact = Fact::LongPass { duration_ns, cause };
    // In a server, it is a job that always takes long. Any harm that it does shows in the requests.
    let is_server = model.traffic().any(|(_, it)| it.direction == Direction::Served);
    let is_job = is_server && series.whole.totals.count >= FEWEST_FOR_USUAL;
    let severity = if is_job { Severity::Note } else { Severity::Warning };
    Some(Finding::new(severity, Subject::Tick(id, tick.number), fact).at(tick.start_ns))
}

fn stall_finding(id: SeriesId, stalls: Stalls, model: &Model) -> Finding {
    let mut explained = model.lanes.get(&id).into_iter().flat_map(|lane| {
        let usual = Usual::of(lane, model.clock);
        let ticks = lane.slowest.iter().filter(|it| model.clock.ns(it.cycles) >= stalls.above_ns);
        ticks.map(move |tick| (tick, Cause::of(tick, &usual, model)))
    });
    let worst_tick = explained.next();
    let mut named: BTreeSet<String> = worst_tick.iter().map(|it| it.1.headline.clone()).collect();
    let others = explained.filter(|(_, cause)| named.insert(cause.headline.clone()));
    let others = others.map(|(tick, cause)| (model.clock.ns(tick.cycles), cause.reason));
    let others = others.take(OTHER_CAUSES).collect();
    let (subject, time, cause) = if let Some((tick, cause)) = worst_tick {
        (Subject::Tick(id, tick.number), Some(tick.start_ns), Some(cause))
    } else {
        let kept = model.requests.of(id.name).first().filter(|_| id.kind == Kind::Interval);
        (Subject::Series(id), kept.map(|it| it.root.start_ns).or(stalls.worst_ended_near), None)
    };
    let severity = Severity::of_delay(stalls.worst_ns);
    Finding::new(severity, subject, Fact::Stalled { stalls, cause, others }).at(time)
}
