//! The system's figures for a slow tick in a lane that cannot afford a reading for each.
//!
//! The lane takes a reading after every so many ticks, and so learns what a usual tick and the gap
//! before it add to the figures. A slow tick pays for a reading of its own. What the figures have
//! risen by since the one before, less what is usual for that many ticks, is put down to it.

use super::reading;
use crate::live::state::local::Local;
use crate::segment::Pace;
use crate::segment::records::Usage;

/// A rare reading is colder than a frequent one, so it gets twice the time to hide in.
const COLD: u64 = 2;
/// Beside more CPU time than this many of the slow tick, its own is lost in the noise.
const MOST_USUAL_CPU: f64 = 8.0;

#[inline]
pub fn end(local: &Local, pace: &Pace, number: u64, cycles: u64) -> Option<Usage> {
    let (usual, affordable) = (pace.usual.get(), pace.usage_from.get());
    let ticks = number.wrapping_sub(pace.baseline_number.get());
    let is_slow = cycles >= affordable && cycles > pace.budget.get().min(usual.saturating_mul(2));
    let is_due = ticks.saturating_mul(usual) / COLD >= affordable;
    if is_slow || is_due { read(local, pace, number, is_slow.then_some(cycles)) } else { None }
}

#[cold]
fn read(local: &Local, pace: &Pace, number: u64, slow_cycles: Option<u64>) -> Option<Usage> {
    if local.prepared.get() {
        return None;
    }
    let (now, ticks) = (reading::reading(), number.wrapping_sub(pace.baseline_number.get()));
    let (rise, has_baseline) = (reading::rise(&pace.baseline, now), pace.baseline[0].get() != 0);
    reading::store(&pace.baseline, now);
    pace.baseline_number.set(number);
    if !has_baseline {
        return None;
    }
    let Some(cycles) = slow_cycles else {
        reading::store(&pace.usual_rise, rise);
        pace.usual_rise_ticks.set(ticks);
        return None;
    };
    let share = ticks as f64 / Some(pace.usual_rise_ticks.get()).filter(|&it| it > 0)? as f64;
    let usual = pace.usual_rise.each_ref().map(|rise| (rise.get() as f64 * share).round() as u64);
    let excess =
        reading::from_figures(std::array::from_fn(|at| rise[at].saturating_sub(usual[at])));
    let tick_ns = cycles as f64 * local.session().ns_per_cycle();
    // More CPU time than the tick has room for was spent between the ticks.
    let is_telling =
        usual[0] as f64 <= tick_ns * MOST_USUAL_CPU && excess.cpu_ns as f64 <= tick_ns * 1.5;
    // Preemptions come at random, so none is usual.
    let preemptions = reading::from_figures(rise).preemptions;
    is_telling.then_some(Usage { preemptions, is_estimated_excess: true, ..excess })
}

/// For a lane that another thread has taken over.
pub fn forget(pace: &Pace) {
    pace.baseline[0].set(0);
    pace.usual_rise_ticks.set(0);
}
