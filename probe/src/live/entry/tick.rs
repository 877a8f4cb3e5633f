//! Begins and ends ticks.

use super::scope::end_with;
use crate::Name;
use crate::live::durations::tick::{recalibrate, record_short_tick};
use crate::live::durations::{ending, scope, series, usage};
use crate::live::lifecycle::first_use;
use crate::live::state::local::Local;
use crate::live::state::{session, tls};
use crate::segment::{List, clock};

#[inline]
pub fn begin_tick(name: Name, budget_ns: u64, period_ns: u64) -> u64 {
    if !session::recording() {
        return 0;
    }
    match tls::slot().local.get() {
        Some(local) => begin(local, name, budget_ns, period_ns),
        None => begin_slowly(name, budget_ns, period_ns),
    }
}

#[inline(never)]
fn begin(local: &Local, name: Name, budget_ns: u64, period_ns: u64) -> u64 {
    if let Some(lane) = local.lanes.of(name.0.cached_id()).get()
        && (lane.budget_ns.get(), lane.period_ns.get()) == (budget_ns, period_ns)
        && !usage::is_affordable(&lane.pace)
        && local.stack.has_fast_room()
        && !local.is_busy()
    {
        local.tree.begin_tick();
        return scope::open_quickly(local, &lane.series);
    }
    begin_slowly(name, budget_ns, period_ns)
}

#[inline(never)]
fn begin_slowly(name: Name, budget_ns: u64, period_ns: u64) -> u64 {
    let Some(local) = first_use::local_for_event() else { return 0 };
    let lane = local.exclusively(|| {
        let lane = series::of_name(local, &local.lanes, name, List::Lanes, |lane| {
            lane.recent.set(local.session().arena.lane_ring().unwrap_or(0));
            &lane.series
        })?;
        let limits_changed = (lane.budget_ns.get(), lane.period_ns.get()) != (budget_ns, period_ns);
        if limits_changed || lane.pace.anchor_lifetime.get() == 0 {
            lane.budget_ns.set(budget_ns);
            lane.period_ns.set(period_ns);
            recalibrate(local, lane);
        }
        usage::begin(local, &lane.pace);
        Some(lane)
    });
    let token = lane.flatten().map_or(0, |lane| scope::open(local, &lane.series));
    if token != 0 {
        local.tree.begin_tick();
    }
    token
}

#[inline]
pub fn end_tick(token: u64) {
    end_with(token, end);
}

#[inline(never)]
fn end(local: &Local, token: u64) {
    let now = clock::counter();
    let Some(top) = local.stack.top_if(token) else { return ending::end_slowly(token) };
    if local.is_busy() {
        return ending::close_innermost(local, 1, now);
    }
    local.set_busy(true);
    let recorded = record_short_tick(local, top.frame(), token, now);
    local.set_busy(false);
    match recorded {
        Some(()) => scope::end_top(local, top, token, now.wrapping_sub(token)),
        None => ending::close_innermost(local, 1, now),
    }
}
