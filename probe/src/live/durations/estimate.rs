//! Estimates the CPU time, page faults and context switches of a slow tick in a fast loop.
//!
//! Measuring every tick of such a loop would cost too much. The probe measures once per batch of
//! ticks, and so learns what a usual tick and the gap before it add to the figures. It also measures
//! right after a slow tick. What the figures rose by, beyond the usual, is ascribed to that tick.
//!
//! A loop that has fallen behind often skips its next sleep. That missing wait would cancel out the
//! extra wait of a later tick in the batch, so the pause after a slow tick gets a batch of its own.

use super::reading;
use crate::live::state::lane::{LaneState, LaneUsage};
use crate::live::state::local::Local;
use crate::segment::Cycles;
use crate::segment::records::Usage;

/// A rare reading finds colder caches than a frequent one, so a batch lasts this many times longer.
const COLD: u64 = 2;
/// If the batch's usual ticks used more CPU time than this many times the slow tick's duration,
/// their noise hides the slow tick's share.
const MOST_USUAL_CPU: f64 = 8.0;

#[inline]
pub fn end(local: &Local, lane: &LaneState, number: u64, cycles: Cycles) -> Option<Usage> {
    let (state, usual) = (&lane.usage, lane.usual.get());
    let affordable = state.affordable_from.get();
    let ticks = number.wrapping_sub(state.baseline_number.get());
    let is_slow = cycles >= affordable && cycles > lane.budget.get().min(usual * 2);
    let is_due = usual * ticks / COLD >= affordable || state.follows_slow_tick.get() != 0;
    if is_slow || is_due { read(local, state, number, is_slow.then_some(cycles)) } else { None }
}

#[cold]
fn read(
    local: &Local,
    state: &LaneUsage,
    number: u64,
    slow_cycles: Option<Cycles>,
) -> Option<Usage> {
    if local.prepared.get() {
        return None;
    }
    let (now, ticks) = (reading::reading(), number.wrapping_sub(state.baseline_number.get()));
    let (rise, has_baseline) = (reading::rise(&state.baseline, now), state.baseline[0].get() != 0);
    reading::store(&state.baseline, now);
    state.baseline_number.set(number);
    let follows_slow_tick = state.follows_slow_tick.get() != 0;
    state.follows_slow_tick.set(slow_cycles.is_some().into());
    if !has_baseline {
        return None;
    }
    let Some(cycles) = slow_cycles else {
        if !follows_slow_tick {
            reading::store(&state.usual_rise, rise);
            state.usual_rise_ticks.set(ticks);
        }
        return None;
    };
    let share = ticks as f64 / Some(state.usual_rise_ticks.get()).filter(|&it| it > 0)? as f64;
    let usual = state.usual_rise.each_ref().map(|rise| (rise.get() as f64 * share).round() as u64);
    let excess =
        reading::from_figures(std::array::from_fn(|at| rise[at].saturating_sub(usual[at])));
    let tick_ns = cycles.as_f64() * local.session().ns_per_cycle();
    // More CPU time than the tick has room for was spent between the ticks.
    let is_telling =
        usual[0] as f64 <= tick_ns * MOST_USUAL_CPU && excess.cpu_ns.as_f64() <= tick_ns * 1.5;
    // Preemptions come at random, so none is usual.
    let preemptions = reading::from_figures(rise).preemptions;
    // The tick lost its time off the CPU, and a skipped sleep may hide that it was blocked.
    let is_off_cpu = excess.cpu_ns.as_f64() < tick_ns / 2.0;
    let may_hide_a_wait = follows_slow_tick && usual[3] > 0 && excess.waits == 0 && is_off_cpu;
    (is_telling && !may_hide_a_wait).then_some(Usage {
        preemptions,
        is_estimated_excess: true,
        ..excess
    })
}

/// For a lane that another thread has taken over.
pub fn forget(state: &LaneUsage) {
    state.baseline[0].set(0);
    state.usual_rise_ticks.set(0);
}
