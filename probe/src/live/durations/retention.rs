//! Keeps the ticks that someone will ask about, long after the ring has moved on.

use crate::live::state::local::Local;
use crate::live::state::tree::Branch;
use crate::segment::records::Tick;
use crate::segment::{Dropped, Lane, kept};
use std::ops::Range;

const HOUR_NS: u64 = 3_600_000_000_000;

pub fn turn_hour(lane: &Lane, since_start_ns: u64) {
    let hour = since_start_ns / HOUR_NS;
    if lane.pace.hour.get() != hour {
        lane.pace.hour.set(hour);
        lane.pace.hour_max.set(0);
    }
    update_notable(lane);
}

fn update_notable(lane: &Lane) {
    let pace = &lane.pace;
    let (_, least_slow) = least_slow(lane);
    pace.notable.set(pace.budget.get().min(pace.hour_max.get()).min(least_slow));
    if lane.recent.get() != 0 {
        pace.short.set(pace.notable.get().min(pace.unusual_margin.get()));
    }
}

/// The slot and the cycles of the quickest among the slowest.
fn least_slow(lane: &Lane) -> (usize, u64) {
    let slowest = lane.pace.slowest.iter().map(crate::segment::Word::get).enumerate();
    slowest.min_by_key(|&(_, cycles)| cycles).unwrap_or_default()
}

#[cold]
pub fn consider(local: &Local, lane: &Lane, tick: &Tick, branch: &Branch<'_>, unusual: bool) {
    let pace = &lane.pace;
    let keep_in = |slots: Range<usize>, turn: u64| {
        let slot = slots.start + (turn % slots.len() as u64) as usize;
        if write(local, lane, slot, tick, branch).is_none() {
            local.count_dropped(Dropped::Trees, 1);
        }
    };
    if tick.started_late {
        let periods =
            tick.gap as f64 * local.session().ns_per_cycle() / lane.period_ns.get() as f64;
        lane.late_starts.bump(1);
        lane.missed_periods.bump((periods.round() as u64).saturating_sub(1));
    }
    if tick.over_budget || tick.started_late {
        keep_in(kept::LATE, lane.late.get());
        lane.late.bump(1);
    } else if unusual {
        keep_in(kept::UNUSUAL, pace.unusual_count.get());
        pace.unusual_count.bump(1);
    }
    let (slot, cycles) = least_slow(lane);
    if tick.cycles > cycles {
        keep_in(kept::SLOWEST, slot as u64);
        pace.slowest[slot].set(tick.cycles);
    }
    if tick.cycles > pace.hour_max.get() {
        keep_in(kept::HOURLY, pace.hour.get());
        pace.hour_max.set(tick.cycles);
    }
    update_notable(lane);
}

/// A slot's ring is as small as its trees allow, and is replaced when one does not fit.
fn write(local: &Local, lane: &Lane, slot: usize, tick: &Tick, branch: &Branch<'_>) -> Option<()> {
    let (arena, slot, head) = (&local.session().arena, lane.kept.get(slot)?, tick.pack());
    let push = |offset| {
        arena.view.ring(offset).is_some_and(|ring| ring.push(&head, branch.nodes, branch.marks))
    };
    if push(slot.get()) {
        return Some(());
    }
    let words = head.len() + branch.nodes.len() + branch.marks.len() + 1;
    let offset = arena.ring(words.next_power_of_two() as u64)?;
    push(offset).then(|| slot.publish(offset))
}
