//! Starts, resets and finishes memory regions.

use crate::Name;
use crate::live::heap::counts;
use crate::live::heap::region::{fresh, read};
use crate::live::lifecycle::first_use;
use crate::live::names;
use crate::live::state::heap::Region;
use crate::live::state::local::Local;
use crate::live::state::{session, tls};
use crate::segment::{Dropped, Word};
use std::cell::Cell;

static TOKENS: Word = Word::new();
/// A token holds its process's pid from this bit up, so a forked child can tell its parent's tokens.
const TOKEN_PID_SHIFT: u32 = 40;

#[inline]
pub fn start_region(name: Name) -> u64 {
    if session::recording() { start(name) } else { 0 }
}

fn start(name: Name) -> u64 {
    let Some(local) = first_use::local_for_event() else { return 0 };
    let Some(place) = local.regions.find(0) else {
        local.count_dropped(Dropped::Regions, 1);
        return 0;
    };
    local.regions.open.set(local.regions.open.get() + 1);
    counts::publish_balance(local);
    let token = u64::from(local.session().name.pid) << TOKEN_PID_SHIFT | TOKENS.add(1);
    place.set(fresh(local, token, names::id(local.session(), name).into()));
    token
}

pub fn reset_region(token: u64) {
    if let Some((local, place)) = last_point(token) {
        place.set(fresh(local, token, place.get().name));
    }
}

pub fn finish_region(token: u64) {
    if let Some((local, place)) = last_point(token) {
        place.set(Region::default());
        local.regions.open.set(local.regions.open.get() - 1);
        counts::publish_balance(local);
    }
}

fn last_point(token: u64) -> Option<(&'static Local, &'static Cell<Region>)> {
    let local = tls::local().filter(|_| token != 0)?;
    let Some(place) = local.regions.find(token) else {
        if token >> TOKEN_PID_SHIFT == u64::from(local.session().name.pid) {
            local.count_dropped(Dropped::Misnested, 1);
        }
        return None;
    };
    read(local, place, true);
    Some((local, place))
}
