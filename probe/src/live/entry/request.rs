//! Intervals with a label or children, for programs that do not use `tracing`.

use super::interval::{end_interval, record};
use crate::Name;
use crate::live::durations::kept_intervals::Details;
use crate::live::durations::series;
use crate::live::lifecycle::first_use;
use crate::live::names;
use crate::live::short_text::ShortText;
use crate::live::state::interval::{Fields, PollTimer, replace_shortest};
use crate::live::state::request_pool::OpenRequest;
use crate::live::state::session::Session;
use crate::segment::request::{Span, VALUE_BYTES};
use crate::segment::{CycleTime, Dropped};
use std::fmt::{self, Write};

/// An interval's place in a request: from the lowest 16 bits up, the number of a slot in the pool,
/// the slot's generation, the interval's own id, and its parent's id. The request's own id is 0.
#[derive(Clone, Copy)]
pub struct Place(pub u64);

impl Place {
    /// In a request for which the pool had no room.
    const NOWHERE: Self = Self(u64::MAX);

    fn part(self, index: u32) -> u16 {
        (self.0 >> (16 * index)) as u16
    }

    /// None if the request has ended, or if its slot cannot be had now.
    fn with<T>(self, session: &Session, work: impl FnOnce(&mut OpenRequest) -> T) -> Option<T> {
        let is_own = |request: &OpenRequest| request.generation == self.part(1);
        session.tables.requests.with(self.part(0), |it| is_own(it).then(|| work(it)))?
    }
}

pub fn take_place() -> Place {
    let Some(local) = first_use::local_for_event() else { return Place(0) };
    let (session, thread) = (local.session(), local.thread().index.get() as u32);
    let place = session.tables.requests.take(session.started.ns.0 as u16).and_then(|number| {
        session.tables.requests.with(number, |request| {
            let now = session.cycles();
            request.timer = PollTimer::new(now);
            request.timer.enter(now, thread);
            (request.label, request.was_suspended) = (Fields::EMPTY, false);
            (request.children_begun, request.children_ended) = (0, 0);
            Place(u64::from(request.generation) << 16 | u64::from(number))
        })
    });
    place.unwrap_or_else(|| {
        local.count_dropped(Dropped::Requests, 1);
        Place::NOWHERE
    })
}

pub fn begin_child(parent: Place) -> Place {
    let id = first_use::session().and_then(|session| {
        parent.with(session, |request| {
            request.children_begun = request.children_begun.saturating_add(1);
            // The ids of a request with very many children repeat, but none is the request's own.
            u64::from((request.children_begun - 1) % u32::from(u16::MAX) + 1)
        })
    });
    id.map_or(Place::NOWHERE, |id| {
        Place(u64::from(parent.part(2)) << 48 | id << 32 | parent.0 & u64::from(u32::MAX))
    })
}

pub fn label_request(place: Place, text: fmt::Arguments<'_>) {
    let Some(session) =
        first_use::session().filter(|it| it.settings.keeps_labels && place.part(2) == 0)
    else {
        return;
    };
    let mut label = ShortText::<VALUE_BYTES>::new();
    let _ = label.write_fmt(text);
    place.with(session, |request| {
        request.label = Fields::EMPTY;
        request.label.add("label", label.bytes());
    });
}

/// The request's fiber stops running, or runs again.
#[cfg(feature = "__c")]
pub fn switch_request(place: Place, runs: bool) {
    let Some(local) = first_use::local() else { return };
    let (now, thread) = (local.session().cycles(), local.thread().index.get() as u32);
    place.with(local.session(), |request| {
        request.was_suspended = true;
        if runs { request.timer.enter(now, thread) } else { request.timer.exit(now, thread) }
    });
}

/// With a `start` of 0 it only gives the place back.
pub fn end_request(name: Name, start: u64, place: Place, elements: u64) {
    let Some(session) = first_use::session() else { return };
    let (now, local) = (session.cycles(), (start != 0).then(first_use::local_for_event).flatten());
    let own = local.map(|local| {
        (local, Span::plain(CycleTime(start), series::elapsed(local, CycleTime(start), now)))
    });
    if place.part(2) != 0 {
        let Some((local, own)) = own else { return };
        let span = Span {
            name: names::id(session, name),
            id: place.part(2).into(),
            parent: place.part(3).into(),
            ..own
        };
        place.with(session, |request| add_child(request, span));
        return record(local, name, own, elements, Details::default());
    }
    let end = |request: &mut OpenRequest| {
        request.generation = request.generation.wrapping_add(1);
        let Some((local, mut own)) = own else { return };
        if request.was_suspended {
            request.timer.exit(now, local.thread().index.get() as u32);
            own.polls = request.timer.polls;
        }
        let children = &request.children[..request.children_ended.min(request.children.len())];
        let children_left_out = request.children_begun.saturating_sub(children.len() as u32);
        record(
            local,
            name,
            own,
            elements,
            Details { children, children_left_out, fields: request.label.bytes() },
        );
    };
    let pool = &session.tables.requests;
    // The second attempt is for a holder that has let go just after the first.
    for _ in 0..2 {
        if place.with(session, end).is_some() {
            return pool.give_back(place.part(0));
        }
        if pool.abandon(place.part(0), place.part(1)) {
            session.arena.count_dropped(Dropped::Requests, 1);
            break;
        }
    }
    end_interval(name, start, elements);
}

fn add_child(request: &mut OpenRequest, span: Span) {
    match request.children.get_mut(request.children_ended) {
        Some(free) => (*free, request.children_ended) = (span, request.children_ended + 1),
        None => replace_shortest(&mut request.children, span),
    }
}
