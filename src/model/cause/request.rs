//! Why a request was slow, and which polls held a worker for long.

use super::kinds::Cause;
use super::observed;
use crate::{Model, Percentiles, Stalls};
use profmon_units::{MILLISECOND, Nanos};
use profmon_update::{ALL_THREADS, Activity, Kind, NameId, OnThread, Request, SeriesId, Span};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A request that a long poll has held up runs again within this time after that poll.
const RESUMED_WITHIN_NS: Nanos = MILLISECOND.times(10);

#[derive(Clone, Debug)]
pub struct RequestCause {
    /// The index in `Request::all_spans` of the deepest span that holds most of the excess.
    pub span: usize,
    /// As `412 ms over the usual 9 ms: 405 ms waiting in db.query`.
    pub sentence: String,
}

/// One poll of an async span, during which its thread could run no other task.
#[derive(Clone, Debug)]
pub struct LongPoll {
    /// The deepest span that holds most of it.
    pub name: NameId,
    pub poll: OnThread,
    /// The request that it was a part of.
    pub request: Request,
}

impl Model {
    /// The median of a span's name. An async span is an interval, and any other a scope.
    pub fn usual_span_ns(&self, name: NameId) -> Option<Nanos> {
        let of = |kind| self.series.get(&SeriesId { kind, name, thread: ALL_THREADS });
        let series = of(Kind::Interval)
            .or_else(|| of(Kind::Scope))
            .filter(|it| it.whole.totals.count > 2)?;
        Some(self.clock.ns(Percentiles::of(&series.whole)?.p50))
    }

    /// The longest first.
    pub fn long_polls(&self) -> Vec<LongPoll> {
        let mut found: Vec<LongPoll> = Vec::new();
        let mut requests: Vec<(OnThread, &Request)> =
            self.requests.all().filter_map(|it| Some((long_poll(it)?, it))).collect();
        requests.sort_by_key(|(poll, _)| Reverse(poll.duration_ns));
        for (poll, request) in requests {
            if found.iter().all(|known| !is_same(known.poll, poll)) {
                let holds_it = |span: &&Span| {
                    span.polls.is_some_and(|it| {
                        is_same(it.longest, poll) && it.longest.duration_ns > poll.duration_ns / 2
                    })
                };
                let name = request
                    .all_spans()
                    .filter(holds_it)
                    .max_by_key(|span| span.depth)
                    .unwrap_or(&request.root)
                    .name;
                found.push(LongPoll { name, poll, request: request.clone() });
            }
        }
        found
    }
}

/// Spans that are spawned as tasks have polls of their own, outside those of the root.
fn long_poll(request: &Request) -> Option<OnThread> {
    let polls = request.all_spans().filter_map(|span| span.polls).filter(|polls| polls.count > 1);
    polls
        .map(|it| it.longest)
        .max_by_key(|it| it.duration_ns)
        .filter(|it| Stalls::is_long_enough(it.duration_ns))
}

fn is_same(one: OnThread, other: OnThread) -> bool {
    let shared_ns = one.end_ns().min(other.end_ns()) - one.start_ns.max(other.start_ns);
    one.thread == other.thread && shared_ns > one.duration_ns.min(other.duration_ns) / 2
}

impl LongPoll {
    /// Whether the request waited through most of the poll, and then went on at once on its thread.
    fn has_delayed(&self, request: &Request) -> bool {
        let waits = request.all_spans().filter_map(|span| Some(span.polls?.longest_wait));
        { waits }.any(|wait| {
            let is_resumed = wait.end_ns() + MILLISECOND >= self.poll.end_ns()
                && wait.end_ns() <= self.poll.end_ns() + RESUMED_WITHIN_NS;
            is_resumed && is_same(wait, self.poll) && wait.duration_ns > self.poll.duration_ns / 2
        })
    }

    /// Those among the kept requests, the slowest first.
    pub fn delayed<'a>(&self, model: &'a Model) -> Vec<&'a Request> {
        let delayed =
            model.requests.all().filter(|it| **it != self.request && self.has_delayed(it));
        let mut delayed: Vec<&Request> =
            delayed.filter(|it| std::ptr::eq(model.requests.outermost(it), *it)).collect();
        delayed.sort_by_key(|it| Reverse(it.root.duration_ns));
        delayed
    }

    /// None unless a monitor observed it.
    pub fn cause(&self, model: &Model) -> Option<Cause> {
        let mut seen = model.requests.observation(self.poll)?.clone();
        // The observer looks closely only once a poll is long.
        seen.portions.retain(|portion| portion.activity != Activity::Unknown);
        observed::explain_whole(&seen, None, model)
    }
}

impl RequestCause {
    /// `long_polls` are the model's.
    pub fn of(request: &Request, long_polls: &[LongPoll], model: &Model) -> Self {
        let (root, usual_ns) = (&request.root, model.usual_span_ns(request.root.name));
        let whole_ns = root.duration_ns - usual_ns.unwrap_or_default();
        if let Some(cause) = model.why_slow(request) {
            let usual = usual_ns.map(|ns| format!(", against the usual {ns}")).unwrap_or_default();
            return Self {
                span: 0,
                sentence: format!("{}{usual}: {}", root.duration_ns, cause.sentence),
            };
        }
        let start = match usual_ns {
            Some(usual_ns) if whole_ns <= usual_ns / 10 => {
                return Self { span: 0, sentence: format!("no longer than the usual {usual_ns}") };
            }
            Some(usual_ns) => format!("{whole_ns} over the usual {usual_ns}"),
            None => format!("{whole_ns}, with too few others to compare"),
        };
        let (mut span, mut excess_ns, mut calls) = (0, whole_ns, 1);
        while let Some(child) =
            heaviest_child(request, span, model).filter(|it| it.1 > excess_ns / 2)
        {
            (span, excess_ns, calls) = (child.0, child.1.min(excess_ns), child.2);
        }
        let culprit = request.all_spans().nth(span).unwrap_or(root);
        let name = model.name(culprit.name);
        let place = match (calls, request.children(span).next()) {
            (2.., _) => format!("{calls} calls of `{name}`"),
            (_, Some(_)) => format!("`{name}`, but in no one span inside it"),
            (_, None) => format!("`{name}`"),
        };
        let (activity, part_ns) = match culprit.polls {
            None => activity_by_root(culprit, root, excess_ns),
            Some(polls) if polls.running_ns > culprit.duration_ns / 2 => (" running", excess_ns),
            Some(_) if calls > 1 => (" waiting", excess_ns),
            Some(polls) => (" waiting", excess_ns.min(culprit.duration_ns - polls.running_ns)),
        };
        let blocker =
            long_polls.iter().find(|it| it.request != *request && it.has_delayed(request));
        let blocker =
            blocker.map(|it| format!(", while `{}` held its worker", model.name(it.name)));
        let has_place = span > 0 || !request.spans.is_empty() || culprit.polls.is_some();
        let sentence = if has_place {
            format!("{start}: {part_ns}{activity} in {place}{}", blocker.unwrap_or_default())
        } else {
            start
        };
        Self { span, sentence }
    }
}

/// Without `tracing` only the whole request has polls. Its longest poll or wait may explain a child.
fn activity_by_root(child: &Span, root: &Span, excess_ns: Nanos) -> (&'static str, Nanos) {
    let known = root
        .polls
        .into_iter()
        .flat_map(|it| [(" running", it.longest), (" waiting", it.longest_wait)]);
    known
        .map(|(activity, stretch)| (activity, child.part_in(stretch)))
        .map(|(activity, time)| (activity, excess_ns.min(time.end - time.start)))
        .find(|(_, ns)| *ns > excess_ns / 2)
        .unwrap_or(("", excess_ns))
}

/// Of the children with the name that has the most time above its usual: the index of the longest,
/// that time, and how many they are.
fn heaviest_child(
    request: &Request,
    parent: usize,
    model: &Model,
) -> Option<(usize, Nanos, usize)> {
    let mut by_name: BTreeMap<NameId, Vec<(usize, &Span)>> = BTreeMap::new();
    request.children(parent).for_each(|child| by_name.entry(child.1.name).or_default().push(child));
    let weigh = |(name, calls): (NameId, Vec<(usize, &Span)>)| {
        // Calls that run at the same time count once.
        let (mut covered_ns, mut until_ns) = (Nanos::ZERO, profmon_units::Time::ZERO);
        for (_, span) in &calls {
            covered_ns += span.end_ns() - span.start_ns.max(until_ns);
            until_ns = until_ns.max(span.end_ns());
        }
        let &(index, longest) = calls.iter().max_by_key(|(_, span)| span.duration_ns)?;
        let (count, ns) = if longest.duration_ns > covered_ns / 2 {
            (1, longest.duration_ns)
        } else {
            (calls.len(), covered_ns)
        };
        Some((index, ns - model.usual_span_ns(name).unwrap_or_default(), count))
    };
    by_name.into_iter().filter_map(weigh).max_by_key(|(_, excess_ns, _)| *excess_ns)
}
