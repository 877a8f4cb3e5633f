//! Findings about requests that are timed from sockets.
//!
//! Nobody has said which of them are meant to be slow. So a long one is a finding only if others of
//! its name are quick, if it was queued, or if its thread was seen to be busy with it.

use super::finding::{Fact, Finding, Severity, SlowServed, Subject};
use crate::cause::{Cause, CauseDetail, CauseKind, is_below_a_lock, is_for_a_lock};
use crate::stalls::{NOTICEABLE_NS, Stalls};
use crate::{Model, Percentiles, Series};
use profmon_units::{Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Direction, NameId, Party, Request, Tick, Traffic};
use std::cmp::Reverse;
use std::collections::BTreeSet;

const WORST: usize = 3;
const SHORTEST_HANG_NS: Nanos = SECOND;
/// With this many of a name, and none of them quick, they are taken to be slow by design.
const FEWEST_FOR_A_HABIT: u64 = 5;
/// The same, where no thread was busy with them.
const FEWEST_FOR_LONG_POLLS: u64 = 2;
const TIMES_THE_QUICK: u64 = 5;

enum Judgement {
    Fine,
    /// It may be slow, or a long poll.
    Doubtful,
    Slow,
}

/// The requests that have had no reply for too long.
pub fn hangs(model: &Model) -> impl Iterator<Item = Finding> {
    let open = model.observed.open_requests.iter().filter(|_| model.is_running());
    let hung = open.filter(|it| matches!(judge(it, model), Judgement::Slow));
    without_victims(hung.collect(), model).into_iter().map(|it| finding(it, model))
}

/// The worst request of each of the worst names.
pub fn findings(model: &Model) -> Vec<Finding> {
    without_victims(slow(model), model).into_iter().map(|it| finding(it, model)).collect()
}

/// The slowest first.
pub fn slow(model: &Model) -> Vec<&Request> {
    let of_name = |(name, _): (NameId, _)| {
        let long = model
            .requests
            .of(name)
            .iter()
            .take_while(|it| Stalls::is_long_enough(it.root.duration_ns));
        long.take(WORST).find(|it| matches!(judge(it, model), Judgement::Slow))
    };
    let mut all: Vec<&Request> =
        model.traffic().filter(|_| model.has_totals()).filter_map(of_name).collect();
    all.sort_by_key(|it| Reverse(it.root.duration_ns));
    all
}

/// A sentence about a long request of which it is not known whether it is meant to be long.
pub fn doubt(model: &Model) -> Option<Label> {
    let ended = model.traffic().filter_map(|(name, _)| model.requests.of(name).first());
    let all = model.observed.open_requests.iter().chain(ended);
    let request = { all }.find(|it| matches!(judge(it, model), Judgement::Doubtful))?;
    let (name, lasted_ns) = (model.name(request.root.name), request.root.duration_ns);
    let verb = if request.is_open { "has had no reply for" } else { "took" };
    let sentence = match model.traffic_of(request.root.name)?.resolution_ns {
        Some(step_ns) => format!(
            "{name} {verb} {lasted_ns}, to within {step_ns}. Polling cannot tell a slow request from a long poll."
        ),
        None => format!(
            "{name} {verb} {lasted_ns}, and too few others have ended to tell it from a long poll."
        ),
    };
    Some(sentence.as_str().into())
}

impl Model {
    /// Whether a request that has ended is far slower than it should be.
    pub fn is_slow(&self, request: &Request) -> bool {
        matches!(judge(request, self), Judgement::Slow)
    }
}

fn judge(request: &Request, model: &Model) -> Judgement {
    let (name, duration_ns) = (request.root.name, request.root.duration_ns);
    let Some(traffic) = model.traffic_of(name).filter(|it| !it.is_blocking) else {
        return Judgement::Fine;
    };
    if request.is_open && duration_ns < SHORTEST_HANG_NS {
        return Judgement::Fine;
    }
    // Polling sees only the long ones, so it knows no usual time.
    let series = model.interval(name).filter(|_| traffic.resolution_ns.is_none());
    let count = series.map_or(0, |series| series.whole.totals.count);
    let usual_ns =
        series.and_then(|it| Percentiles::of(&it.whole)).map(|it| model.clock.ns(it.p50));
    let is_stall = count >= FEWEST_FOR_A_HABIT
        && usual_ns.is_some_and(|it| duration_ns >= Stalls::limit_for(it));
    if traffic.direction == Direction::Sent {
        // A worker waits for its next job on a connection that it has made itself.
        let is_known = traffic.protocol.as_ref().is_some_and(|it| it.raw() != "tls");
        let is_slow =
            is_stall && is_known && !request.is_open && !is_sent_for_another(request, model);
        return if is_slow { Judgement::Slow } else { Judgement::Fine };
    }
    if is_stall
        || request.time_in_queue() + time_on_locks(request, model)
            >= NOTICEABLE_NS.max(duration_ns / 2)
    {
        return Judgement::Slow;
    }
    if duration_ns < NOTICEABLE_NS
        || traffic.resolution_ns.is_some() && has_long_polls(traffic, model)
    {
        return Judgement::Fine;
    }
    let is_habit = !series.is_some_and(|series| has_quick_ones(series, duration_ns, model));
    if is_habit && count >= FEWEST_FOR_A_HABIT && !keeps_a_loop_busy(request, model) {
        Judgement::Fine
    } else if !may_be_long_poll(traffic)
        || model.why_slow(request).is_some_and(|cause| is_held_up(&cause, traffic, model))
    {
        Judgement::Slow
    } else if count < FEWEST_FOR_LONG_POLLS || !is_habit && count < FEWEST_FOR_A_HABIT {
        Judgement::Doubtful
    } else {
        Judgement::Fine
    }
}

/// In the protocols of databases, every request that is meant to wait says so.
fn may_be_long_poll(traffic: &Traffic) -> bool {
    traffic.protocol.as_ref().is_none_or(|it| ["http", "tls"].contains(&it.raw()))
}

/// Whether it computed for most of one of a loop's slowest passes. It then held up all other work of that
/// loop, however usual its duration is.
fn keeps_a_loop_busy(request: &Request, model: &Model) -> bool {
    let root = &request.root;
    let is_its_pass = |tick: &Tick| {
        let shared_ns =
            tick.end_ns(model.clock).min(root.end_ns()) - tick.start_ns.max(root.start_ns);
        shared_ns > root.duration_ns.max(model.clock.ns(tick.cycles)) / 2
    };
    model.lanes.values().flat_map(|lane| &lane.slowest).any(is_its_pass)
        && model.why_slow(request).is_some_and(|cause| cause.kind == CauseKind::Work)
}

/// No request is meant to wait for a lock, however many others do.
fn time_on_locks(request: &Request, model: &Model) -> Nanos {
    let portions = request.observed.iter().flat_map(|seen| &seen.portions);
    let locked = portions
        .filter(|it| it.wait.as_ref().is_some_and(|wait| is_for_a_lock(wait, it.stack, model)));
    locked.map(|it| it.duration_ns).sum()
}

/// Whether a tenth of the series or more is far quicker than this.
fn has_quick_ones(series: &Series, duration_ns: Nanos, model: &Model) -> bool {
    let ranges = series.whole.buckets.ranges();
    let quick =
        ranges.take_while(|(_, high, _)| model.clock.ns(*high) * TIMES_THE_QUICK < duration_ns);
    quick.map(|(.., count)| count).sum::<u64>() >= series.whole.totals.count.div_ceil(10).max(1)
}

/// Whether the cause is one that a long poll does not have.
fn is_held_up(cause: &Cause, traffic: &Traffic, model: &Model) -> bool {
    let stack = cause.wait.as_ref().and_then(|wait| wait.stack);
    match cause.detail {
        Some(CauseDetail::Condition) => false,
        // Unknown bytes that get no reply may be no request, and the thread may be waiting for more.
        Some(CauseDetail::Network | CauseDetail::Poll) => {
            traffic.protocol.is_some() || is_below_a_lock(stack, model)
        }
        None => !matches!(cause.kind, CauseKind::Blocked | CauseKind::Unknown),
        Some(_) => true,
    }
}

/// Whether requests that wait by design are known on the same port, or are usual in its protocol.
fn has_long_polls(polled: &Traffic, model: &Model) -> bool {
    let mut named =
        model.traffic().filter(|(_, it)| it.peer == polled.peer && it.resolution_ns.is_none());
    named.any(|(name, it)| {
        let totals = model.interval(name).map(|series| series.whole.totals).unwrap_or_default();
        it.is_blocking
            || it.protocol.as_ref().is_some_and(|it| it.raw() == "redis")
            || totals.count >= FEWEST_FOR_LONG_POLLS && model.clock.ns(totals.min) >= NOTICEABLE_NS
    })
}

fn is_sent_for_another(sent: &Request, model: &Model) -> bool {
    let key = (sent.root.name, sent.root.start_ns);
    let server = parties(sent).next().map(|it| it.pid);
    // A served request may also have waited for the thread that sent this one.
    let has_waited = |other: &Request| {
        let shared_ns = other.root.end_ns().min(sent.root.end_ns())
            - other.root.start_ns.max(sent.root.start_ns);
        other.queued_ns.is_some()
            && shared_ns > sent.root.duration_ns / 2
            && parties(other).any(|it| Some(it.pid) == server)
    };
    let is_parent =
        |other: &Request| other.spans.iter().any(|span| (span.name, span.start_ns) == key);
    model.requests.all().any(|other| is_parent(other) || has_waited(other))
}

/// The threads that a request has waited for.
fn parties(request: &Request) -> impl Iterator<Item = &Party> {
    request.observed.iter().flat_map(|seen| &seen.portions).flat_map(|portion| &portion.chain)
}

/// The kept request that this one was queued behind.
fn culprit<'a>(victim: &Request, model: &'a Model) -> Option<&'a Request> {
    let ahead = victim.ahead()?;
    let (text, (_, phase)) =
        (ahead.request.as_ref()?, ahead.timed_phases().max_by_key(|(_, it)| it.end - it.start)?);
    let (name, _) = model.traffic().find(|(name, _)| model.name(*name) == *text)?;
    let (at_ns, open) = (phase.start.midpoint(phase.end), &model.observed.open_requests);
    let all = model.requests.of(name).iter().chain(open.iter().filter(|it| it.root.name == name));
    // It had been read by then, unlike the others that were queued with it.
    { all }.find(|it| {
        (it.root.start_ns + it.queued_ns.unwrap_or_default()..it.root.end_ns()).contains(&at_ns)
            && it.ahead().is_none()
    })
}

/// Puts in place of each request the one that it was queued behind, and keeps the worst names.
fn without_victims<'a>(requests: Vec<&'a Request>, model: &'a Model) -> Vec<&'a Request> {
    let mut names = BTreeSet::new();
    let culprits = requests.into_iter().map(|it| culprit(it, model).unwrap_or(it));
    culprits.filter(|it| names.insert(it.root.name)).take(WORST).collect()
}

impl Model {
    /// The kept and the open requests that were queued behind this one, the slowest first.
    pub fn delayed_by(&self, request: &Request) -> Vec<&Request> {
        let root = &request.root;
        let all = self.requests.all().chain(&self.observed.open_requests);
        let meanwhile =
            all.filter(|it| it.root.start_ns < root.end_ns() && it.root.end_ns() > root.start_ns);
        let mut delayed: Vec<&Request> = meanwhile
            .filter(|it| culprit(it, self).is_some_and(|it| it.root.start_ns == root.start_ns))
            .collect();
        delayed.sort_by_key(|it| Reverse(it.root.duration_ns));
        delayed
    }
}

fn finding(request: &Request, model: &Model) -> Finding {
    let root = &request.root;
    let is_polled = model.traffic_of(root.name).is_some_and(|it| it.resolution_ns.is_some());
    let series = model.interval(root.name).filter(|_| !is_polled);
    let fact = Fact::SlowServed(Box::new(SlowServed {
        request: request.clone(),
        stalls: series.and_then(|series| Stalls::of(series, model.clock)),
        cause: model.why_slow(request),
        delayed: model.delayed_by(request).into_iter().map(|it| it.root).collect(),
    }));
    let severity =
        if request.is_open { Severity::Trouble } else { Severity::of_delay(root.duration_ns) };
    Finding::new(severity, Subject::Request(root.name, root.start_ns), fact).at(root.start_ns)
}
