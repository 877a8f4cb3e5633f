//! An interval that is kept whole: by the probe, or by the observer, which times requests from sockets.

use super::{NameId, Observation, Party, Portion, ThreadId, WaitKind};
use crate::label::Label;
use profmon_units::{Nanos, Time};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The request's own span.
    pub root: Span,
    /// In the order of a waterfall: each span is followed by those inside it.
    pub spans: Vec<Span>,
    pub spans_left_out: u32,
    pub fields: Vec<(Label, Label)>,
    /// The time from its arrival on a socket to its first read.
    pub queued_ns: Option<Nanos>,
    /// It has no reply yet, so its duration is only its age.
    pub is_open: bool,
    /// What the observer saw of its whole time.
    pub observed: Option<Arc<Observation>>,
}

/// What the requests of one name have in common, if they are timed from sockets.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Traffic {
    pub direction: Direction,
    /// The address of the server, as `127.0.0.1:6379`. For served requests it is as `port 80`.
    pub peer: Label,
    /// None if the protocol is not known.
    pub protocol: Option<Label>,
    /// They ask the server to wait, as a long poll does, so a long time is no stall.
    pub is_blocking: bool,
    /// Set if they were found by polling. Only those that last this long are then seen.
    pub resolution_ns: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The process accepted the connection.
    #[default]
    Served,
    /// The process made the connection.
    Sent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub name: NameId,
    /// 0 for the request itself.
    pub depth: u8,
    pub start_ns: Time,
    pub duration_ns: Nanos,
    /// None if it is not known when the span ran.
    pub polls: Option<Polls>,
}

/// The stretches in which a span ran. For a span that is not async, there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Polls {
    pub count: u32,
    pub running_ns: Nanos,
    pub longest: OnThread,
    /// The longest time before or between them, with the thread that ran the span next.
    pub longest_wait: OnThread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OnThread {
    pub start_ns: Time,
    pub duration_ns: Nanos,
    pub thread: ThreadId,
}

impl Span {
    pub fn end_ns(&self) -> Time {
        self.start_ns + self.duration_ns
    }

    /// The part of the span that lies in this stretch of time. It may be empty.
    pub fn part_in(&self, stretch: OnThread) -> Range<Time> {
        self.start_ns.max(stretch.start_ns)..self.end_ns().min(stretch.end_ns())
    }

    pub fn longest_poll_ns(&self) -> Option<Nanos> {
        self.polls.map(|polls| polls.longest.duration_ns)
    }
}

impl OnThread {
    pub fn end_ns(&self) -> Time {
        self.start_ns + self.duration_ns
    }
}

impl Request {
    /// The root, and then the spans inside it.
    pub fn all_spans(&self) -> impl Iterator<Item = &Span> + Clone {
        [&self.root].into_iter().chain(&self.spans)
    }

    /// The spans directly inside the one with this index in `all_spans`, each with its own index.
    pub fn children(&self, parent: usize) -> impl Iterator<Item = (usize, &Span)> {
        let depth = self.all_spans().nth(parent).map_or(0, |span| span.depth);
        let inside = self
            .all_spans()
            .enumerate()
            .skip(parent + 1)
            .take_while(move |(_, it)| it.depth > depth);
        inside.filter(move |(_, span)| span.depth - 1 == depth)
    }

    /// As `route=/orders id=7`. A label stands without a name.
    pub fn fields_in_words(&self) -> String {
        let words = self.fields.iter().map(|(name, value)| match name.raw() {
            "label" => value.to_string(),
            _ => format!("{name}={value}"),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// The thread that it waited behind for most of its time, and the request that this served.
    pub fn ahead(&self) -> Option<&Party> {
        self.queue().filter(|it| it.duration_ns > self.root.duration_ns / 2)?.chain.first()
    }

    /// For how long it waited for a thread that was busy with other work, before or after its first read.
    pub fn time_in_queue(&self) -> Nanos {
        let portions = self.observed.iter().flat_map(|seen| &seen.portions);
        portions.filter(|it| it.wait_kind() == Some(WaitKind::Queue)).map(|it| it.duration_ns).sum()
    }

    fn queue(&self) -> Option<&Portion> {
        self.observed.as_ref()?.portions.iter().find(|it| it.wait_kind() == Some(WaitKind::Queue))
    }
}
