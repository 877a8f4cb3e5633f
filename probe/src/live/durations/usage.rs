//! The system's figures for a tick, which tell work from waiting.
//!
//! A reading costs two system calls, and a lane spends under 0.5% of its usual tick on them, unless
//! the user asks for more. Where two readings a tick are too much, it still takes the one at the
//! start. The one at the end is then for slow ticks, and for enough others to tell what is usual.
//! Where even one is too much, `estimate` takes over.

use super::estimate;
use super::reading::{from_figures, reading, rise, store};
use crate::live::state::local::Local;
use crate::live::system::settings::Causes;
use crate::segment::Pace;
use crate::segment::records::Usage;

/// One reading and an eighth in 0.5% of a tick would give 225. But the cost that is known is that of
/// the quickest reading, and one that follows real work takes about twice as long.
const TICK_PER_READING: u64 = 500;
const USUAL_TICKS_PER_ENDING: u64 = 8;

#[inline]
pub fn is_affordable(pace: &Pace) -> bool {
    pace.usual.get() >= pace.usage_from.get()
}

pub fn recalibrate(local: &Local, pace: &Pace) {
    pace.usage_from.set(match local.session().settings.causes {
        Causes::On => 0,
        Causes::WhereCheap if !local.prepared.get() => shortest_affordable(local, pace),
        _ => u64::MAX,
    });
}

fn shortest_affordable(local: &Local, pace: &Pace) -> u64 {
    if pace.usage_cost.get() == 0 {
        // The first reading is cold, and far slower than the rest.
        for _ in 0..3 {
            timed_reading(local, pace);
        }
    }
    // A lane's first tick has no usual length to go by, and is often the one to ask about.
    let first = pace.last_start.get() == 0;
    if first { 0 } else { pace.usage_cost.get().saturating_mul(TICK_PER_READING) }
}

pub fn begin(local: &Local, pace: &Pace) {
    if is_affordable(pace) {
        recalibrate(local, pace);
    }
    if is_affordable(pace) {
        store(&pace.usage, reading());
    }
}

/// Whether the figures were read at the open tick's start.
#[inline]
pub fn was_read(pace: &Pace) -> bool {
    pace.usage[0].get() != 0
}

#[inline]
pub fn end(local: &Local, pace: &Pace, number: u64, cycles: u64) -> Option<Usage> {
    if !was_read(pace) {
        return estimate::end(local, pace, number, cycles);
    }
    let usual = pace.usual.get();
    let is_slow = cycles > pace.budget.get().min(usual.saturating_add(usual / 4));
    let affords_both = cycles / 2 >= pace.usage_from.get();
    let usage = (is_slow || affords_both || number % USUAL_TICKS_PER_ENDING == 2)
        .then(|| since_begin(local, pace));
    pace.usage[0].set(0);
    usage
}

#[inline(never)]
fn since_begin(local: &Local, pace: &Pace) -> Usage {
    from_figures(rise(&pace.usage, timed_reading(local, pace)))
}

/// Keeps the least that a reading has cost, since a preempted one says nothing about the next.
fn timed_reading(local: &Local, pace: &Pace) -> [u64; 5] {
    let before = local.session().cycles();
    let reading = reading();
    let cost = local.session().cycles().wrapping_sub(before).max(1);
    if pace.usage_cost.get() == 0 || cost < pace.usage_cost.get() {
        pace.usage_cost.set(cost);
    }
    reading
}
