//! Ticks: their timing against budget and period, and their records.

use super::{estimate, retention, scope, usage};
use crate::live::state::local::Local;
use crate::segment::records::{self, Allocations, Node};
use crate::segment::{Dropped, Frame, Lane, Pace};

/// A lane reads the system's clocks this often, so a jump of the counter misplaces few ticks.
const ANCHOR_LIFETIME_NS: u64 = 10_000_000;
/// A tick is unusual from three times the usual one plus this, which interrupts do not reach.
const UNUSUAL_MARGIN_NS: u64 = 100_000;

/// Records a tick that is too short to be unusual and has nothing else to tell. Only in those does
/// the probe's cost show. None for any other tick, which is left to `close`.
#[inline(always)]
pub fn record_short_tick(local: &Local, frame: &Frame, start: u64, now: u64) -> Option<()> {
    let lane = scope::lane_of(frame)?;
    let (pace, cycles) = (&lane.pace, now.wrapping_sub(start));
    if cycles >= pace.short.get() || usage::was_read(pace) || scope::has_allocated(local, frame) {
        return None;
    }
    let gap = start.wrapping_sub(pace.last_start.get());
    let since_anchor = start.wrapping_sub(pace.anchor_cycles.get());
    if gap > pace.late_gap.get() || since_anchor > pace.anchor_lifetime.get() {
        return None;
    }
    // SAFETY: while the thread is busy no tick begins, and in a lane without a ring none is short.
    let (nodes, ring) = unsafe { (local.tree.plain_nodes()?, local.ring(lane.recent.get())) };
    let room = ring.room(records::Tick::WORDS + nodes.len())?;
    pace.last_start.set(start);
    follow_usual(pace, cycles);
    let since_anchor_ns = since_anchor.wrapping_mul(pace.ns_per_cycle.get()) >> 32;
    let tick = records::Tick {
        number: lane.series.histogram.count.get() + 1,
        start_ns: pace.anchor_ns.get().wrapping_add(since_anchor_ns),
        start_cycles: start,
        cycles,
        gap,
        wall_offset_ns: pace.wall_offset_ns.get(),
        nodes: (nodes.len() / Node::WORDS) as u16,
        depth: frame.depth.get() as u8,
        ..records::Tick::default()
    };
    room.push(&tick.pack(), nodes);
    local.tree.close();
    Some(())
}

pub fn close(local: &Local, lane: &Lane, frame: &Frame, now: u64) {
    local.exclusively(|| {
        local.tree.end_tick(frame.depth.get(), |branch| {
            let mut tick = describe(local, lane, frame, now);
            tick.nodes = (branch.nodes.len() / Node::WORDS) as u16;
            if branch.left_out > 0 {
                tick.scopes_left_out = u32::try_from(branch.left_out).unwrap_or(u32::MAX);
                local.count_dropped(Dropped::TreeScopes, branch.left_out);
            }
            let head = tick.pack();
            let ring = local.session().arena.view.ring(lane.recent.get());
            if !ring.is_some_and(|ring| ring.push(&head, branch.nodes, branch.marks)) {
                local.count_dropped(Dropped::Trees, 1);
            }
            let unusual = is_unusual(&lane.pace, tick.cycles);
            follow_usual(&lane.pace, tick.cycles);
            if unusual || tick.started_late || tick.cycles > lane.pace.notable.get() {
                retention::consider(local, lane, &tick, &branch, unusual);
            }
        });
    });
    scope::close(local, frame, now);
}

#[inline]
fn describe(local: &Local, lane: &Lane, frame: &Frame, now: u64) -> records::Tick {
    let (pace, start) = (&lane.pace, frame.start.get());
    let (number, cycles) = (lane.series.histogram.count.get() + 1, now.saturating_sub(start));
    // A thread that took over an ended one's lane is not measured against that one's last tick.
    let is_first = number == 1 || pace.last_start.get() < local.claimed_cycles.get();
    if is_first {
        estimate::forget(pace);
    }
    let usage = usage::end(local, pace, number, cycles);
    if now.wrapping_sub(pace.anchor_cycles.get()) > pace.anchor_lifetime.get() {
        recalibrate(local, lane);
    }
    let since_anchor = i128::from(start.wrapping_sub(pace.anchor_cycles.get()) as i64);
    let since_anchor_ns = (since_anchor * i128::from(pace.ns_per_cycle.get() as i64)) >> 32;
    let gap = if is_first { 0 } else { start.saturating_sub(pace.last_start.get()) };
    pace.last_start.set(start);
    records::Tick {
        number,
        start_ns: pace.anchor_ns.get().wrapping_add(since_anchor_ns as u64),
        start_cycles: start,
        cycles,
        gap,
        wall_offset_ns: pace.wall_offset_ns.get(),
        allocations: allocations(local, lane, frame),
        usage,
        depth: frame.depth.get() as u8,
        over_budget: cycles > pace.budget.get(),
        started_late: gap > pace.late_gap.get(),
        ..records::Tick::default()
    }
}

#[inline]
fn allocations(local: &Local, lane: &Lane, frame: &Frame) -> Allocations {
    let heap = &local.thread().heap;
    let count = heap.allocations.get().wrapping_sub(frame.allocations.get());
    if count == 0 {
        return Allocations::default();
    }
    let bytes = heap.allocated.get().wrapping_sub(frame.allocated.get());
    lane.max_allocations.set(lane.max_allocations.get().max(count));
    lane.max_allocated.set(lane.max_allocated.get().max(bytes));
    Allocations::new(count, bytes)
}

fn is_unusual(pace: &Pace, cycles: u64) -> bool {
    let usual = pace.usual.get();
    usual != 0 && cycles > usual.saturating_mul(3).saturating_add(pace.unusual_margin.get())
}

/// Moves the usual length a step towards this tick's, so that it settles at the median.
#[inline]
fn follow_usual(pace: &Pace, cycles: u64) {
    let usual = match pace.usual.get() {
        0 => cycles,
        usual => usual,
    };
    let step = usual / 8;
    pace.usual.set(if cycles > usual { usual.wrapping_add(step + 1) } else { usual - step });
}

/// Converts the lane's limits to cycles at the latest rate.
#[cold]
pub fn recalibrate(local: &Local, lane: &Lane) {
    let (session, pace) = (local.session(), &lane.pace);
    let anchor = session.anchor();
    let limit = |ns: u64| if ns == 0 { u64::MAX } else { session.to_cycles(ns) };
    let period = lane.period_ns.get();
    pace.budget.set(limit(lane.budget_ns.get()));
    pace.late_gap.set(limit(period.saturating_add(period / 2)));
    pace.unusual_margin.set(session.to_cycles(UNUSUAL_MARGIN_NS));
    pace.anchor_cycles.set(anchor.cycles);
    pace.anchor_ns.set(anchor.ns);
    pace.anchor_lifetime.set(session.to_cycles(ANCHOR_LIFETIME_NS).max(1));
    pace.ns_per_cycle.set((session.ns_per_cycle() * (1_u64 << 32) as f64) as u64);
    pace.wall_offset_ns.set(session.header().clock.wall_offset_ns.get());
    usage::recalibrate(local, pace);
    retention::turn_hour(lane, anchor.ns.saturating_sub(session.started.ns));
}
