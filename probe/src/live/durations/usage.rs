//! Reads the thread's CPU time, page faults and context switches around a tick. They tell work from
//! waiting.
//!
//! A reading costs two system calls. A lane spends under 0.5% of its usual tick on readings, unless
//! the user asks for more. If it cannot afford two readings a tick, it takes the one at the start,
//! and the one at the end only for slow ticks and for enough others to learn what is usual. If it
//! cannot afford even one, `estimate` takes over.

use super::estimate;
use super::reading::{from_figures, reading, rise, store};
use crate::live::state::lane::{LaneState, LaneUsage};
use crate::live::state::local::Local;
use crate::live::system::settings::Causes;
use crate::segment::records::Usage;
use crate::segment::{CycleTime, Cycles};

/// Every tick gets a reading only if a usual tick lasts this many times as long as one reading.
/// That keeps the overhead under 0.5%, even when a reading with cold caches takes twice the time
/// that was measured.
const TICK_PER_READING: u64 = 500;
/// Of this many usual ticks, one also gets a reading at its end.
const USUAL_TICKS_PER_ENDING: u64 = 8;

#[inline]
pub fn is_affordable(lane: &LaneState) -> bool {
    lane.usual.get() >= lane.usage.affordable_from.get()
}

pub fn recalibrate(local: &Local, lane: &LaneState) {
    lane.usage.affordable_from.set(match local.session().settings.causes {
        Causes::On => Cycles::ZERO,
        Causes::WhereCheap if !local.prepared.get() => shortest_affordable(local, lane),
        _ => Cycles::MAX,
    });
}

fn shortest_affordable(local: &Local, lane: &LaneState) -> Cycles {
    if lane.usage.cost.get() == Cycles::ZERO {
        // The first reading has cold caches, and is far slower than the rest.
        for _ in 0..3 {
            timed_reading(local, &lane.usage);
        }
    }
    // A lane's first tick has no usual duration to go by, and is often the one to ask about.
    let is_first = lane.last_start.get() == CycleTime::ZERO;
    if is_first { Cycles::ZERO } else { lane.usage.cost.get() * TICK_PER_READING }
}

pub fn begin(local: &Local, lane: &LaneState) {
    if is_affordable(lane) {
        recalibrate(local, lane);
    }
    if is_affordable(lane) {
        store(&lane.usage.at_start, reading());
    }
}

/// Whether the figures were read at the open tick's start.
#[inline]
pub fn was_read(state: &LaneUsage) -> bool {
    state.at_start[0].get() != 0
}

#[inline]
pub fn end(local: &Local, lane: &LaneState, number: u64, cycles: Cycles) -> Option<Usage> {
    let (state, usual) = (&lane.usage, lane.usual.get());
    if !was_read(state) {
        return estimate::end(local, lane, number, cycles);
    }
    let is_slow = cycles > lane.budget.get().min(usual + usual / 4);
    let affords_both = cycles / 2 >= state.affordable_from.get();
    let usage = (is_slow || affords_both || number % USUAL_TICKS_PER_ENDING == 2)
        .then(|| since_begin(local, state));
    state.at_start[0].set(0);
    usage
}

#[inline(never)]
fn since_begin(local: &Local, state: &LaneUsage) -> Usage {
    from_figures(rise(&state.at_start, timed_reading(local, state)))
}

/// Remembers the cost of the quickest reading, since a preempted one says nothing about the next.
fn timed_reading(local: &Local, state: &LaneUsage) -> [u64; 5] {
    let before = local.session().cycles();
    let reading = reading();
    let cost = local.session().cycles().wrapping_since(before).max(Cycles(1));
    if state.cost.get() == Cycles::ZERO || cost < state.cost.get() {
        state.cost.set(cost);
    }
    reading
}
