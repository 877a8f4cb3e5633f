//! Ticks: their timing against budget and period, and their records.

use super::{estimate, retention, scope, series, usage};
use crate::live::state::heap::Allocated;
use crate::live::state::lane::LaneState;
use crate::live::state::local::Local;
use crate::live::state::scope_stack::{ScopeFrame, Top};
use crate::segment::records::{self, Allocations, Node};
use crate::segment::{BootTime, CycleTime, Cycles, Dropped, Lane, Nanos, Word};

/// A lane reads the system's clocks this often, so a jump of the counter misplaces few ticks.
const ANCHOR_LIFETIME_NS: Nanos = Nanos(10_000_000);
/// A tick is unusual if it takes three times the usual duration plus this. The margin keeps
/// ordinary interrupts from making the ticks of a fast loop unusual.
pub const UNUSUAL_MARGIN_NS: Nanos = Nanos(100_000);

/// The fast path. It records a tick that is too short to be unusual and has nothing else to tell,
/// since the probe's cost shows only in such ticks. It returns None for any other tick, which is
/// left to `close`. Lanes with a period have a copy of their own, so the others do not pay for it.
///
/// # Safety
/// The thread is marked as busy, so that no signal handler begins a tick meanwhile.
#[inline(always)]
pub unsafe fn record_short_tick<const HAS_PERIOD: bool>(
    local: &Local,
    lane: &LaneState,
    frame: &ScopeFrame,
    start: CycleTime,
    cycles: Cycles,
) -> Option<()> {
    if cycles >= lane.retention.short.get()
        || usage::was_read(&lane.usage)
        || scope::has_allocated(local, frame)
    {
        return None;
    }
    let (clock, gap) = (&lane.clock, start.wrapping_since(lane.last_start.get()));
    let since_anchor = start.wrapping_since(clock.anchor_cycles.get());
    let late_by = HAS_PERIOD.then(|| gap - lane.period.get());
    if since_anchor > clock.anchor_lifetime.get()
        || late_by.is_some_and(|late_by| late_by > lane.retention.notable_lateness.get())
    {
        return None;
    }
    // SAFETY: the caller promises that no tick begins.
    let nodes = unsafe { local.tree.plain_nodes()? };

    let words = records::Tick::WORDS + usize::from(HAS_PERIOD) + nodes.len();
    let room = local.segment.room(lane.shared.recent.get(), words)?;
    lane.last_start.set(start);
    follow_usual(&lane.usual, cycles);
    let since_anchor_ns = since_anchor.0.wrapping_mul(clock.ns_per_cycle.get()) >> 32;
    let tick = records::Tick {
        number: next_number(&lane.shared),
        start_ns: BootTime(clock.anchor_ns.get().0.wrapping_add(since_anchor_ns)),
        start_cycles: start,
        cycles,
        gap,
        late_by,
        wall_offset_ns: clock.wall_offset_ns.get(),
        nodes: (nodes.len() / Node::WORDS) as u16,
        depth: frame.depth as u8,
        ..records::Tick::default()
    };
    room.push(tick.pack().words(), nodes);
    if let Some(late_by) = late_by {
        count_lateness(local, lane, late_by);
    }
    local.tree.close();
    Some(())
}

/// Records any tick, and gives its frame back.
pub fn close(local: &'static Local, lane: &LaneState, top: Top, now: CycleTime) {
    local.exclusively(|| {
        local.tree.end_tick(top.frame().depth, |branch| {
            let mut tick = describe(local, lane, top.frame(), now);
            tick.nodes = (branch.nodes.len() / Node::WORDS) as u16;
            if branch.left_out > 0 {
                tick.scopes_left_out = u32::try_from(branch.left_out).unwrap_or(u32::MAX);
                local.count_dropped(Dropped::TreeScopes, branch.left_out);
            }
            let (head, ring) =
                (tick.pack(), local.session().arena.view.ring(lane.shared.recent.get()));
            let is_recent =
                ring.is_some_and(|ring| ring.push(head.words(), branch.nodes, branch.marks));
            count_deadlines(local, lane, &tick);
            let is_kept = retention::consider(local, lane, &tick, &branch);
            if !(is_recent && is_kept) {
                local.count_dropped(Dropped::Trees, 1);
            }
            if lane.usual.get() == Cycles::ZERO {
                lane.usual.set(tick.cycles);
            }
            follow_usual(&lane.usual, tick.cycles);
        });
    });
    scope::close(local, top, now);
}

#[inline]
fn next_number(lane: &Lane) -> u64 {
    lane.series.histogram.count.get().wrapping_add(1)
}

#[inline]
fn describe(local: &Local, lane: &LaneState, frame: &ScopeFrame, now: CycleTime) -> records::Tick {
    let (clock, start, number) = (&lane.clock, frame.start(), next_number(&lane.shared));
    let cycles = now - start;
    // A thread that took over the lane of an ended thread starts afresh.
    let is_first = number == 1 || lane.last_start.get() < local.claimed_cycles.get();
    if is_first {
        estimate::forget(&lane.usage);
    }
    let usage = usage::end(local, lane, number, cycles);
    if now.wrapping_since(clock.anchor_cycles.get()) > clock.anchor_lifetime.get() {
        recalibrate(local, lane);
    }
    // The anchor may be newer than the start.
    let since_anchor = i128::from(start.wrapping_since(clock.anchor_cycles.get()).0 as i64);
    let since_anchor_ns = (since_anchor * i128::from(clock.ns_per_cycle.get() as i64)) >> 32;
    let gap = if is_first { Cycles::ZERO } else { start - lane.last_start.get() };
    let period = lane.period.get();
    let late_by = (period != Cycles::ZERO && !is_first).then(|| gap - period);
    lane.last_start.set(start);
    records::Tick {
        number,
        start_ns: BootTime(clock.anchor_ns.get().0.wrapping_add(since_anchor_ns as u64)),
        start_cycles: start,
        cycles,
        gap,
        late_by,
        wall_offset_ns: clock.wall_offset_ns.get(),
        allocations: allocations(local, &lane.shared, frame),
        usage,
        depth: frame.depth as u8,
        over_budget: cycles > lane.budget.get(),
        started_late: late_by.is_some_and(|late_by| late_by > period / 2),
        ..records::Tick::default()
    }
}

#[inline]
fn allocations(local: &Local, lane: &Lane, frame: &ScopeFrame) -> Allocations {
    let Allocated { blocks: count, bytes } = local.allocated.get().since(frame.allocated.get());
    if count == 0 {
        return Allocations::default();
    }

    lane.max_allocations.set(lane.max_allocations.get().max(count));
    lane.max_allocated.set(lane.max_allocated.get().max(bytes));
    Allocations::new(count, bytes)
}

#[inline]
fn count_deadlines(local: &Local, lane: &LaneState, tick: &records::Tick) {
    if let Some(late_by) = tick.late_by {
        count_lateness(local, lane, late_by);
    }
    if tick.started_late {
        let periods = tick.gap.as_f64() / lane.period.get().as_f64();
        lane.shared.late_starts.bump(1);
        lane.shared.missed_periods.bump((periods.round() as u64).saturating_sub(1));
    }
    if tick.over_budget || tick.started_late {
        lane.shared.late.bump(1);
    }
}

#[inline(always)]
fn count_lateness(local: &Local, lane: &LaneState, late_by: Cycles) {
    lane.starts.total.bump(late_by);
    series::record(local, &lane.starts.histogram, late_by);
}

/// Moves the usual duration an eighth towards this tick's, so that it settles at the median.
#[inline]
pub fn follow_usual(estimate: &Word<Cycles>, cycles: Cycles) {
    let usual = estimate.get().0;
    let step = usual / 8;
    estimate.set(Cycles(if cycles.0 > usual {
        usual.wrapping_add(step + 1)
    } else {
        usual - step
    }));
}

/// Renews the lane's anchor, and converts its limits to cycles at the latest rate.
#[cold]
pub fn recalibrate(local: &Local, lane: &LaneState) {
    let (session, clock) = (local.session(), &lane.clock);
    let anchor = session.anchor();
    let limit = |ns: Nanos| (ns != Nanos::ZERO).then(|| session.to_cycles(ns).max(Cycles(1)));
    lane.budget.set(limit(lane.shared.budget_ns.get()).unwrap_or(Cycles::MAX));
    lane.period.set(limit(lane.shared.period_ns.get()).unwrap_or(Cycles::ZERO));
    lane.unusual_margin.set(session.to_cycles(UNUSUAL_MARGIN_NS));
    clock.anchor_cycles.set(anchor.cycles);
    clock.anchor_ns.set(anchor.ns);
    clock.anchor_lifetime.set(session.to_cycles(ANCHOR_LIFETIME_NS).max(Cycles(1)));
    clock.ns_per_cycle.set((session.ns_per_cycle() * (1_u64 << 32) as f64) as u64);
    clock.wall_offset_ns.set(session.header().clock.wall_offset_ns.get());
    usage::recalibrate(local, lane);
    retention::turn_hour(lane, anchor.ns - session.started.ns);
}
