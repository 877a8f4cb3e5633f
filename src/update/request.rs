//! An interval that the probe has kept whole. With children or fields, it is a request.

use super::{NameId, ThreadId};
use crate::label::Label;
use crate::units::{Nanos, Time};
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The request's own span.
    pub root: Span,
    /// In the order of a waterfall: each span is followed by those inside it.
    pub spans: Vec<Span>,
    pub spans_left_out: u32,
    pub fields: Vec<(Label, Label)>,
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
}
