//! Gives the session and the calling thread's state, and makes them at first use.

use super::{start, thread};
use crate::live::state::local::Local;
use crate::live::state::session::{self, Session};
use crate::live::state::tls::{self, Refusal};
use crate::segment::Dropped;

/// The session, which the first use in a forked child creates.
#[inline]
pub fn session() -> Option<&'static Session> {
    session::existing().or_else(|| {
        if session::recording() {
            start::launch(session::FORKED);
        }
        session::existing()
    })
}

/// The calling thread's state, made at first use.
#[inline]
pub fn local() -> Option<&'static Local> {
    tls::local().or_else(attach)
}

#[cold]
fn attach() -> Option<&'static Local> {
    if tls::slot().is_inside_probe() || tls::slot().refused.get().is_some() {
        return None;
    }
    thread::attach(session()?)
}

/// As `local`, and counts the event that is lost if there is none.
pub fn local_for_event() -> Option<&'static Local> {
    local().or_else(|| {
        let no_room = tls::slot().refused.get() == Some(Refusal::NO_ROOM);
        let kind = if no_room { Dropped::Events } else { Dropped::Reentrant };
        session::existing()?.arena.count_dropped(kind, 1);
        None
    })
}
