//! Keeps the ticks that someone will ask about, long after the lane's ring has moved on.
//!
//! Some are kept for being recent, and newer ones replace them. Others are ranked by size, so a
//! flood of small outliers cannot push out a large one.

use crate::live::state::lane::LaneState;
use crate::live::state::local::Local;
use crate::live::state::tree::Branch;
use crate::segment::records::Tick;
use crate::segment::{Cycles, Nanos, Word, kept};
use std::ops::Range;

pub const HOUR_NS: u64 = 3_600_000_000_000;

pub fn turn_hour(lane: &LaneState, since_start_ns: Nanos) {
    let hour = since_start_ns.0 / HOUR_NS;
    if lane.retention.hour.get() != hour {
        lane.retention.hour.set(hour);
        lane.retention.hour_max.set(Cycles::ZERO);
    }
    update_thresholds(lane);
}

fn update_thresholds(lane: &LaneState) {
    let state = &lane.retention;
    let (_, least_slow) = smallest(&state.slowest);
    state.notable.set(lane.budget.get().min(state.hour_max.get()).min(least_slow));
    if lane.shared.recent.get() != 0 {
        state.short.set(state.notable.get().min(lane.unusual_margin.get()));
    }
    let (_, least_late) = smallest(&state.worst_starts);
    state.notable_lateness.set(least_late.min(lane.period.get() / 2));
}

/// The slot and the size of the smallest tick in a ranking.
pub fn smallest(sizes: &[Word<Cycles>]) -> (usize, Cycles) {
    sizes.iter().map(Word::get).enumerate().min_by_key(|&(_, size)| size).unwrap_or_default()
}

/// Keeps the tick if it is worth it. False if it is, and the segment has no room for it.
#[inline]
pub fn consider(local: &Local, lane: &LaneState, tick: &Tick, branch: &Branch<'_>) -> bool {
    let (usual, state) = (lane.usual.get(), &lane.retention);
    let is_unusual = usual != Cycles::ZERO && tick.cycles > usual * 3 + lane.unusual_margin.get();
    let is_notable = is_unusual
        || tick.cycles > state.notable.get()
        || tick.late_by.is_some_and(|late_by| late_by > state.notable_lateness.get());
    !is_notable || keep(local, lane, tick, branch, is_unusual)
}

#[cold]
fn keep(
    local: &Local,
    lane: &LaneState,
    tick: &Tick,
    branch: &Branch<'_>,
    is_unusual: bool,
) -> bool {
    let (state, late_by) = (&lane.retention, tick.late_by.unwrap_or_default());
    let is_late = tick.over_budget || tick.started_late;
    let in_turn = |slots: Range<usize>, turn: u64| {
        let slot = slots.start + (turn % slots.len() as u64) as usize;
        write(local, &lane.shared.kept[slot], tick, branch)
    };
    let by_size = |rings: &[Word], sizes: &[Word<Cycles>], size: Cycles| {
        let (slot, least) = smallest(sizes);
        size <= least || {
            sizes[slot].set(size);
            write(local, &rings[slot], tick, branch)
        }
    };
    // The rankings come first, since they matter most when room is short.
    let mut has_room = by_size(&lane.shared.kept[kept::SLOWEST], &state.slowest, tick.cycles);
    has_room &= by_size(&lane.starts.kept, &state.worst_starts, late_by);
    if is_late || is_unusual {
        let lost = (tick.cycles - lane.usual.get().min(lane.budget.get())).max(late_by);
        has_room &= by_size(&lane.outliers.kept, &state.outliers, lost);
    }
    if is_late {
        has_room &= in_turn(kept::LATE, lane.shared.late.get());
    } else if is_unusual {
        has_room &= in_turn(kept::UNUSUAL, state.unusual_count.get());
        state.unusual_count.bump(1);
    }
    if tick.cycles > state.hour_max.get() {
        has_room &= in_turn(kept::HOURLY, state.hour.get());
        state.hour_max.set(tick.cycles);
    }
    update_thresholds(lane);
    has_room
}

fn write(local: &Local, slot: &Word, tick: &Tick, branch: &Branch<'_>) -> bool {
    write_record(local, slot, [tick.pack().words(), branch.nodes, branch.marks])
}

/// A slot's ring is as small as its records allow, and is replaced when one does not fit.
pub fn write_record(local: &Local, slot: &Word, [head, body, tail]: [&[u64]; 3]) -> bool {
    let push = |&offset: &u64| {
        local.session().arena.view.ring(offset).is_some_and(|ring| ring.push(head, body, tail))
    };
    if push(&slot.get()) {
        return true;
    }
    let words = head.len() + body.len() + tail.len() + 1;
    let larger = local.session().arena.ring(words.next_power_of_two() as u64).filter(push);
    larger.map(|offset| slot.publish(offset)).is_some()
}
