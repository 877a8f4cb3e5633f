//! Findings about requests: polls that held a worker, and requests that were far slower than usual.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use crate::cause::{LongPoll, RequestCause};
use crate::stalls::Stalls;
use profmon_update::{Kind, NameId, Request, SeriesId};
use std::collections::BTreeSet;

/// As for ticks, only the worst are named.
const WORST: usize = 3;

/// Also returns the names of the spans that these findings account for, and so need none of their own.
pub fn findings(model: &Model) -> (Vec<Finding>, BTreeSet<NameId>) {
    let (long_polls, mut explained) = (model.long_polls(), BTreeSet::new());
    let mut explain = |request: &Request| {
        let long = request.all_spans().filter(|it| it.duration_ns > request.root.duration_ns / 2);
        explained.extend(long.map(|span| span.name));
    };
    let (mut found, mut named) = (Vec::new(), BTreeSet::new());
    for worst in long_polls.iter().filter(|it| named.insert(it.name)).take(WORST) {
        explain(&worst.request);
        worst.delayed(model).into_iter().for_each(&mut explain);
        found.push(held_worker(worst, &long_polls, model));
    }
    let mut slow: Vec<_> = model
        .series_of(Kind::Interval)
        .filter(|(id, _)| model.traffic_of(id.name).is_none())
        .filter_map(|(id, _)| slowest(id, &long_polls, model))
        .collect();
    slow.sort_by_key(|(request, _)| std::cmp::Reverse(request.root.duration_ns));
    for (request, stalls) in slow.into_iter().take(WORST) {
        explain(request);
        let cause = RequestCause::of(request, &long_polls, model);
        let fact = Fact::SlowRequest { request: request.clone(), stalls, cause };
        found.push(
            Finding::new(Severity::of_delay(request.root.duration_ns), subject(request), fact)
                .at(request.root.start_ns),
        );
    }
    (found, explained)
}

fn subject(request: &Request) -> Subject {
    Subject::Request(request.root.name, request.root.start_ns)
}

fn held_worker(worst: &LongPoll, all: &[LongPoll], model: &Model) -> Finding {
    let count = all.iter().filter(|other| other.name == worst.name).count() as u64;
    let delayed = worst.delayed(model).into_iter().cloned().collect();
    let fact = Fact::LongPoll { worst: worst.clone(), count, cause: worst.cause(model), delayed };
    Finding::new(Severity::of_delay(worst.poll.duration_ns), subject(&worst.request), fact)
        .at(worst.poll.start_ns)
}

/// The interval's slowest request, if it is a stall that no long poll and no outer request accounts for.
fn slowest<'a>(
    id: SeriesId,
    long_polls: &[LongPoll],
    model: &'a Model,
) -> Option<(&'a Request, Stalls)> {
    let stalls = Stalls::of(model.series.get(&id).filter(|_| model.has_totals())?, model.clock)?;
    let request =
        model.requests.of(id.name).first().filter(|it| it.root.duration_ns >= stalls.above_ns)?;
    let has_detail =
        !request.spans.is_empty() || !request.fields.is_empty() || request.root.polls.is_some();
    let is_held = |it: &LongPoll| {
        it.poll.duration_ns > request.root.duration_ns / 2
            && (it.request == *request || it.delayed(model).contains(&request))
    };
    let is_own =
        std::ptr::eq(model.requests.outermost(request), request) && !long_polls.iter().any(is_held);
    (has_detail && is_own).then_some((request, stalls))
}
