//! Lanes that hang in a tick, or have stopped ticking.

use super::Model;
use crate::units::{MILLISECOND, Nanos, SECOND};
use crate::update::SeriesId;

impl Model {
    /// For how long the lane's open tick has run, if that is too long.
    pub fn hung_for(&self, id: SeriesId) -> Option<Nanos> {
        let thread = self.threads.get(&id.thread)?;
        let deadlines = self.lanes.get(&id)?.deadlines;
        let longest_ns =
            self.totals.get(&id).map_or(Nanos::ZERO, |totals| self.clock.ns(totals.max));
        let limit_ns = deadlines.budget_ns.or(deadlines.period_ns);
        let limit_ns = limit_ns.unwrap_or((2 * longest_ns).max(SECOND));
        let running_ns = self.now_ns - self.open_tick(id)?[0].start_ns;
        (self.is_running() && thread.panicked_at_ns.is_none() && running_ns > limit_ns)
            .then_some(running_ns)
    }

    /// For how long a lane with a period has not ticked, if that is too long.
    pub fn silent_for(&self, id: SeriesId) -> Option<Nanos> {
        let lane = self.lanes.get(&id)?;
        let silent_ns = self.now_ns - lane.recent.back()?.end_ns(self.clock);
        let is_alive = self.is_running() && self.threads.get(&id.thread)?.tid.is_some();
        let limit_ns = (2 * lane.deadlines.period_ns?).max(50 * MILLISECOND);
        (is_alive && self.part.is_none() && self.open_tick(id).is_none() && silent_ns > limit_ns)
            .then_some(silent_ns)
    }
}
