//! Ends scopes and ticks in the cases that the fast paths leave out: out of order, in a panic, at
//! the end of a thread.

use super::scope::{SLOW, close, lane_of};
use super::tick;
use crate::live::state::local::Local;
use crate::live::state::tls;
use crate::segment::{CycleTime, Dropped};

/// Ends any scope or tick, after the ones inside it that were leaked or are out of order.
#[cold]
pub fn end_slowly(token: u64) {
    let Some(local) = tls::local() else { return };
    let (start, now) = (CycleTime(token & !SLOW), local.session().cycles());
    if std::thread::panicking() {
        local.stack.save_for_panic(local.thread(), now);
    }
    match local.stack.open_frames().position(|frame| frame.start() == start) {
        Some(0) => close_innermost(local, 1, now),
        Some(inside) => {
            local.count_dropped(Dropped::Misnested, inside as u64);
            close_innermost(local, inside + 1, now);
        }
        // It was opened before a fork, and is the parent's to count.
        None if start < local.session().started.cycles => {}
        None => local.count_dropped(Dropped::Misnested, 1),
    }
}

/// At a thread's end.
pub fn close_all(local: &'static Local) {
    let open = local.stack.open_frames().count();
    if open > 0 {
        local.count_dropped(Dropped::Misnested, open as u64);
        close_innermost(local, open, local.session().cycles());
    }
}

pub fn close_innermost(local: &'static Local, frames: usize, now: CycleTime) {
    for top in std::iter::from_fn(|| local.stack.top()).take(frames) {
        match lane_of(local, top.frame()) {
            Some(lane) => tick::close(local, lane, top, now),
            None => close(local, top, now),
        }
    }
}
