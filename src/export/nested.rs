//! A tick inside a tick is recorded twice: in its own lane, and as a scope in the outer tick's tree.
//! Exports show it once, as a tick.

use profmon_model::Model;
use profmon_units::{Nanos, Time};
use profmon_update::{Kind, Scope, SeriesId, Tick};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// An outer tick can be told from this many inner ones of each lane, which takes 4 MiB.
const TICKS_KEPT: usize = 1 << 18;

/// The times of the ticks that are exported, for the threads that have several lanes.
#[derive(Default)]
pub struct Nesting(BTreeMap<SeriesId, VecDeque<Range<Time>>>);

fn lanes_beside(lane: SeriesId, model: &Model) -> impl Iterator<Item = SeriesId> {
    model.lanes.keys().copied().filter(move |id| id.thread == lane.thread && *id != lane)
}

pub fn can_nest(lane: SeriesId, model: &Model) -> bool {
    lanes_beside(lane, model).next().is_some()
}

impl Nesting {
    pub fn add(&mut self, lane: SeriesId, ticks: &[Tick], model: &Model) {
        let times = self.0.entry(lane).or_default();
        times.extend(ticks.iter().map(|tick| tick.start_ns..tick.end_ns(model.clock)));
        times.drain(..times.len().saturating_sub(TICKS_KEPT));
    }

    /// The tick's scopes, without the inner ticks that are exported themselves and their scopes.
    pub fn own_scopes(&self, lane: SeriesId, tick: &Tick, model: &Model) -> Vec<Scope> {
        let mut scopes = tick.tree.scopes(model.clock);
        let mut skipped_depth = None;
        scopes.retain(|scope| {
            if skipped_depth.is_none_or(|depth| scope.depth <= depth) {
                skipped_depth = self.is_exported(scope, lane, tick).then_some(scope.depth);
            }
            skipped_depth.is_none()
        });
        scopes
    }

    fn is_exported(&self, scope: &Scope, outer: SeriesId, tick: &Tick) -> bool {
        let lane = SeriesId { kind: Kind::Tick, name: scope.name, thread: outer.thread };
        let Some(times) = self.0.get(&lane).filter(|_| lane != outer) else { return false };
        // The two copies start by different clocks, which drift apart as the outer tick goes on.
        let slack_ns = Nanos(1000) + scope.start_ns / 1000;
        let start_ns = tick.start_ns + scope.start_ns;
        let first = times.partition_point(|time| time.start < start_ns - slack_ns);
        let mut near = times.range(first..).take_while(|time| time.start <= start_ns + slack_ns);
        near.any(|time| (time.end - time.start).abs_diff(scope.duration_ns) <= slack_ns)
    }

    /// Moves a moment of `outer` out of any shorter tick on its thread, to that tick's nearer end.
    /// Trace viewers drop slices that overlap without one holding the other.
    pub fn outside_inner_ticks(&self, at_ns: Time, outer: SeriesId, length_ns: Nanos) -> Time {
        let beside = self.0.iter().filter(|(id, _)| id.thread == outer.thread && **id != outer);
        let around = beside.filter_map(|(_, times)| {
            let time = times.get(times.partition_point(|time| time.end <= at_ns))?;
            (time.start < at_ns && time.end - time.start < length_ns).then_some(time)
        });
        match around.max_by_key(|time| time.end - time.start) {
            Some(time) if at_ns - time.start < time.end - at_ns => time.start,
            Some(time) => time.end,
            None => at_ns,
        }
    }
}
