//! Begins and ends ticks.

use super::scope::end_with;
use crate::Name;
use crate::live::durations::scope::Kind;
use crate::live::durations::tick::{recalibrate, record_short_tick};
use crate::live::durations::{ending, scope, series, usage};
use crate::live::lifecycle::first_use;
use crate::live::state::lane::LaneState;
use crate::live::state::local::Local;
use crate::live::state::scope_stack::{ScopeFrame, Vacancy};
use crate::live::state::{session, tls};
use crate::segment::{CycleTime, Cycles, List, Nanos, clock};
use std::num::NonZeroU64;

#[inline]
pub fn begin_tick(name: Name, budget_ns: u64, period_ns: u64) -> u64 {
    if !session::recording() {
        return 0;
    }
    let (budget_ns, period_ns) = (Nanos(budget_ns), Nanos(period_ns));
    match tls::slot().local.get() {
        Some(local) => begin(local, name, budget_ns, period_ns),
        None => begin_slowly(name, budget_ns, period_ns),
    }
}

#[inline(never)]
fn begin(local: &'static Local, name: Name, budget_ns: Nanos, period_ns: Nanos) -> u64 {
    let id = name.0.cached_id();
    if let Some(lane) = local.lanes.of(id).get()
        && !local.is_ending(id)
        && (lane.shared.budget_ns.get(), lane.shared.period_ns.get()) == (budget_ns, period_ns)
        && !usage::is_affordable(lane)
        && let Some(vacancy) = local.stack.quick_vacancy()
        && !local.is_busy()
    {
        if local.tree.has_open_tick() {
            return begin_inner(local, lane, vacancy);
        }
        local.tree.begin_tick();
        return scope::open_quickly(local, vacancy, &lane.shared.series, Kind::Tick);
    }
    begin_slowly(name, budget_ns, period_ns)
}

/// A tick inside another takes a call, for which `begin` would otherwise always save registers.
#[inline(never)]
fn begin_inner(local: &'static Local, lane: &'static LaneState, vacancy: Vacancy) -> u64 {
    local.tree.begin_tick();
    scope::open_quickly(local, vacancy, &lane.shared.series, Kind::Tick)
}

#[inline(never)]
fn begin_slowly(name: Name, budget_ns: Nanos, period_ns: Nanos) -> u64 {
    let Some(local) = first_use::local_for_event() else { return 0 };
    let lane = local.exclusively(|| {
        let lane = series::of_name(local, &local.lanes, name, List::Lanes, |lane| {
            lane.shared.recent.set(local.session().arena.lane_ring().unwrap_or(0));
            &lane.shared.series
        })?;
        let limits_changed =
            (lane.shared.budget_ns.get(), lane.shared.period_ns.get()) != (budget_ns, period_ns);
        if limits_changed || lane.clock.anchor_lifetime.get() == Cycles::ZERO {
            lane.shared.budget_ns.set(budget_ns);
            lane.shared.period_ns.set(period_ns);
            recalibrate(local, lane);
        }
        usage::begin(local, lane);
        Some(lane)
    });
    let token =
        lane.flatten().map_or(0, |lane| scope::open(local, &lane.shared.series, Kind::Tick));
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
fn end(local: &'static Local, token: NonZeroU64) {
    let now = clock::counter();
    let Some(top) = local.stack.top_if(token) else { return ending::end_slowly(token.get()) };
    match scope::lane_of(local, top.frame()).filter(|_| !local.is_busy()) {
        Some(lane) if lane.period.get() == Cycles::ZERO => {
            end_in::<false>(local, token, now, lane, top.frame())
        }
        Some(lane) => end_in::<true>(local, token, now, lane, top.frame()),
        None => ending::close_innermost(local, 1, now),
    }
}

/// The thread must not be busy.
#[inline(never)]
fn end_in<const HAS_PERIOD: bool>(
    local: &'static Local,
    token: NonZeroU64,
    now: CycleTime,
    lane: &LaneState,
    frame: &ScopeFrame,
) {
    let start = CycleTime(token.get());
    let cycles = now.wrapping_since(start);
    local.set_busy(true);
    // SAFETY: the thread is marked as busy.
    let recorded = unsafe { record_short_tick::<HAS_PERIOD>(local, lane, frame, start, cycles) };
    local.set_busy(false);
    match recorded {
        Some(()) => end_scope_of_tick(local, token, cycles),
        None => ending::close_innermost(local, 1, start.wrapping_add(cycles)),
    }
}

/// It is a function of its own, so that the tick's record is written with registers to spare.
#[inline(never)]
fn end_scope_of_tick(local: &'static Local, token: NonZeroU64, cycles: Cycles) {
    if let Some(top) = local.stack.top_if(token) {
        scope::end_without_allocations::<false>(local, top, CycleTime(token.get()), cycles);
    }
}
