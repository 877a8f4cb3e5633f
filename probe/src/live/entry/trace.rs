//! What the layer for `tracing` gathers of a span, until the span closes.

use super::interval::record;
use crate::Name;
use crate::live::durations::kept_intervals::Details;
use crate::live::lifecycle::first_use;
use crate::live::names;
use crate::live::short_text::ShortText;
use crate::live::state::interval::{Fields, PollTimer, replace_shortest};
use crate::live::state::session::Session;
use crate::segment::CycleTime;
use crate::segment::request::{MOST_SPANS, Span, VALUE_BYTES};
use std::fmt::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The lock is only contended while several threads are in one span, and the registry of
/// `tracing-subscriber` takes one for that span too.
pub struct Trace {
    created: CycleTime,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    first_entry: Option<CycleTime>,
    timer: PollTimer,
    fields: Option<Box<Fields>>,
    /// Those that have closed, with all that was inside them.
    children: Vec<Span>,
    children_left_out: u32,
}

impl Trace {
    pub fn new() -> Self {
        let created = first_use::session().map(Session::cycles).unwrap_or_default();
        Self {
            created,
            gathered: Mutex::new(Gathered {
                timer: PollTimer::new(created),
                ..Gathered::default()
            }),
        }
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No two spans of a request are made in the same cycle, or a multiple of 2^32 cycles apart.
    fn id(&self) -> u32 {
        self.created.0 as u32
    }

    pub fn add_field(&self, name: &str, value: fmt::Arguments<'_>) {
        // The program's own formatting code runs outside the lock.
        let mut text = ShortText::<VALUE_BYTES>::new();
        let _ = text.write_fmt(value);
        self.gathered()
            .fields
            .get_or_insert_with(|| Box::new(Fields::EMPTY))
            .add(name, text.bytes());
    }

    pub fn enter(&self) {
        if let Some(local) = first_use::local() {
            let (now, mut gathered) = (local.session().cycles(), self.gathered());
            gathered.first_entry.get_or_insert(now);
            gathered.timer.enter(now, local.thread().index.get() as u32);
        }
    }

    pub fn exit(&self) {
        if let Some(local) = first_use::local() {
            self.gathered().timer.exit(local.session().cycles(), local.thread().index.get() as u32);
        }
    }

    pub fn close(&self, name: Name, parent: Option<&Self>) {
        let Some(local) = first_use::local_for_event() else { return };
        let (now, own) = (local.session().cycles(), std::mem::take(&mut *self.gathered()));
        let span = |start: CycleTime| Span {
            id: self.id(),
            polls: own.timer.polls,
            ..Span::plain(start, now - start)
        };
        // A span that was entered once is a scope already, and is a request only if fields tell it apart.
        if let Some(start) =
            own.first_entry.filter(|_| own.timer.polls.count > 1 || own.fields.is_some())
        {
            let fields = own.fields.as_ref().map_or(&[][..], |it| it.bytes());
            let details = Details {
                children: &own.children,
                children_left_out: own.children_left_out,
                fields,
            };
            record(local, name, span(start), 0, details);
        }
        let Some(parent) = parent else { return };
        let name = Some(name.0.cached_id())
            .filter(|&id| id != 0)
            .unwrap_or_else(|| names::id(local.session(), name));
        // Inside its parent, a span counts from its creation, which shows a task that had to queue.
        let as_child = Span { name, parent: parent.id(), ..span(self.created) };
        let mut outer = parent.gathered();
        outer.children_left_out = outer.children_left_out.saturating_add(own.children_left_out);
        if outer.children.is_empty() {
            outer.children = own.children;
            outer.children.reserve(16);
        } else {
            own.children.into_iter().for_each(|child| outer.add(child));
        }
        outer.add(as_child);
    }
}

impl Gathered {
    fn add(&mut self, child: Span) {
        if self.children.len() < MOST_SPANS - 1 {
            self.children.push(child);
        } else {
            self.children_left_out = self.children_left_out.saturating_add(1);
            replace_shortest(&mut self.children, child);
        }
    }
}
