//! The requests that are kept, in a report.

use super::causes::{CauseReport, TimeSplit};
use profmon_model::{LongPoll, Model, RequestCause};
use profmon_units::{Nanos, WallTime, counted};
use profmon_update::label::Label;
use profmon_update::{Activity, NameId, Request, Span};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Write;

pub(super) const SLOWEST_KEPT: usize = 8;
const LONG_POLLS_KEPT: usize = 8;
const SLOWEST_SHOWN: usize = 2;

#[derive(Debug, Serialize)]
pub struct RequestReport {
    pub name: Label,
    pub time: WallTime,
    pub duration_ns: Nanos,
    pub running_ns: Option<Nanos>,
    pub longest_poll_ns: Option<Nanos>,
    /// From its arrival on a socket to its first read.
    pub queued_ns: Option<Nanos>,
    /// It has no reply yet, so `duration_ns` is its age.
    pub open: bool,
    /// For a request on a socket. Its time in a queue counts as blocked.
    pub time_split: Option<TimeSplit>,
    pub cause: Option<CauseReport>,
    pub fields: BTreeMap<Label, Label>,
    pub sentence: String,
    pub children: Vec<SpanReport>,
    pub children_left_out: u32,
    #[serde(skip)]
    fields_in_words: String,
}

#[derive(Debug, Serialize)]
pub struct SpanReport {
    pub name: Label,
    /// Since the request's start.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub running_ns: Option<Nanos>,
    pub longest_poll_ns: Option<Nanos>,
    pub children: Vec<SpanReport>,
}

#[derive(Debug, Serialize)]
pub struct LongPollReport {
    pub name: Label,
    pub time: WallTime,
    pub duration_ns: Nanos,
    pub thread: Label,
    /// None unless a monitor observed it.
    pub cause: Option<CauseReport>,
    pub request: RequestReport,
    /// Those among the kept requests.
    pub delayed: Vec<RequestReport>,
}

fn children(request: &Request, parent: usize, model: &Model) -> Vec<SpanReport> {
    let report = |(index, span): (usize, &Span)| SpanReport {
        name: model.name(span.name),
        start_ns: span.start_ns - request.root.start_ns,
        duration_ns: span.duration_ns,
        running_ns: span.polls.map(|polls| polls.running_ns),
        longest_poll_ns: span.longest_poll_ns(),
        children: children(request, index, model),
    };
    request.children(parent).map(report).collect()
}

impl RequestReport {
    /// One that has no reply yet comes first.
    pub(super) fn slowest(name: NameId, long_polls: &[LongPoll], model: &Model) -> Vec<Self> {
        let kept = model.requests.of(name).iter().take(SLOWEST_KEPT);
        let all = model.open_request(name).into_iter().chain(kept);
        all.map(|it| Self::of(it, long_polls, model)).collect()
    }

    fn of(request: &Request, long_polls: &[LongPoll], model: &Model) -> Self {
        let root = &request.root;
        Self {
            name: model.name(root.name),
            time: model.clock.wall_time(root.start_ns),
            duration_ns: root.duration_ns,
            running_ns: (root.polls.map(|polls| polls.running_ns))
                .or(request.observed.as_ref().map(|seen| seen.time_in(Activity::Running))),
            queued_ns: request.queued_ns,
            open: request.is_open,
            time_split: request.observed.as_deref().map(TimeSplit::of),
            cause: model.why_slow(request).map(|cause| CauseReport::of(cause, model)),
            longest_poll_ns: root.longest_poll_ns(),
            fields: request.fields.iter().cloned().collect(),
            sentence: RequestCause::of(request, long_polls, model).sentence,
            children: children(request, 0, model),
            children_left_out: request.spans_left_out,
            fields_in_words: request.fields_in_words(),
        }
    }

    fn has_detail(&self) -> bool {
        let is_on_socket = self.queued_ns.is_some();
        self.time_split.is_some()
            || !(is_on_socket || self.children.is_empty() && self.fields.is_empty())
    }

    /// It is empty for intervals that have neither children nor fields.
    pub(super) fn text(slowest: &[Self]) -> String {
        let mut text = String::new();
        for it in slowest.iter().take(SLOWEST_SHOWN).filter(|it| it.has_detail()) {
            let _ = writeln!(
                text,
                "{}{} at {}  {}\n  {}",
                it.duration_ns,
                if it.open { " and no reply yet," } else { "" },
                it.time,
                it.fields_in_words,
                it.sentence
            );
            let queued = it.queued_ns.map(|ns| format!("; read after {ns}")).unwrap_or_default();
            let split = it.time_split.iter().map(|split| split.line() + &queued);
            for line in
                split.chain(it.cause.iter().flat_map(|cause| cause.lines().into_iter().skip(1)))
            {
                let _ = writeln!(text, "  {line}");
            }
            waterfall(&it.children, 1, &mut text);
            if it.children_left_out > 0 {
                let _ = writeln!(
                    text,
                    "  and {}",
                    counted(it.children_left_out.into(), "shorter span")
                );
            }
        }
        text
    }
}

fn waterfall(spans: &[SpanReport], depth: usize, text: &mut String) {
    for span in spans {
        let running = span.running_ns.map(|ns| format!(", running {ns}")).unwrap_or_default();
        let _ = writeln!(
            text,
            "{}{} {} from {}{running}",
            "  ".repeat(depth),
            span.name,
            span.duration_ns,
            span.start_ns
        );
        waterfall(&span.children, depth + 1, text);
    }
}

impl LongPollReport {
    pub(super) fn all(long_polls: &[LongPoll], model: &Model) -> Vec<Self> {
        let request = |request| RequestReport::of(request, long_polls, model);
        let reports = long_polls.iter().take(LONG_POLLS_KEPT).map(|it| Self {
            name: model.name(it.name),
            time: model.clock.wall_time(it.poll.start_ns),
            duration_ns: it.poll.duration_ns,
            thread: model.thread_name(it.poll.thread),
            cause: it.cause(model).map(|cause| CauseReport::of(cause, model)),
            request: request(&it.request),
            delayed: it.delayed(model).into_iter().take(SLOWEST_KEPT).map(request).collect(),
        });
        reports.collect()
    }
}
