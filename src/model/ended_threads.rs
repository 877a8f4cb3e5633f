//! Bounds the model of a process whose threads come and go. Of the threads that have ended, the
//! latest and those with the worst ticks stay whole. The others are added up as one thread.

use super::fields::Model;
use profmon_units::{Cycles, Time};
use profmon_update::{Merge, SeriesId, Thread, ThreadId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// No source counts this far.
const SUM: ThreadId = ThreadId::MAX;
const SUM_NAME: &str = "(ended threads)";
/// Once twice this many have ended, this many stay whole.
const KEPT: usize = 256;
const KEPT_IF_FRUGAL: usize = 32;

/// What decides whether a thread stays whole.
#[derive(Clone, Copy, Default)]
struct Merits {
    last_tick_ns: Time,
    /// Whether its worst tick was late, and how much time that lost.
    worst: (bool, Cycles),
}

/// Takes out the entries of the `gone` threads, each under the id of the sum that it belongs to.
fn take<V>(all: &mut BTreeMap<SeriesId, V>, gone: &BTreeSet<ThreadId>) -> Vec<(SeriesId, V)> {
    let ids: Vec<SeriesId> = all.keys().copied().filter(|id| gone.contains(&id.thread)).collect();
    let take = |id| Some((SeriesId { thread: SUM, ..id }, all.remove(&id)?));
    ids.into_iter().filter_map(take).collect()
}

impl Model {
    pub(super) fn add_up_ended_threads(&mut self) {
        let gone = self.surplus_threads();
        if gone.is_empty() {
            return;
        }
        self.threads.retain(|id, _| !gone.contains(id));
        self.threads.insert(SUM, Thread { name: SUM_NAME.into(), ..Thread::default() });
        for (id, totals) in take(&mut self.totals, &gone) {
            self.totals.entry(id).or_default().merge(&totals);
        }
        for (id, series) in take(&mut self.series, &gone) {
            self.series.entry(id).or_default().whole.merge(&series.whole);
        }
        for (id, lane) in take(&mut self.lanes, &gone) {
            self.lanes.entry(id).or_default().deadlines.merge(&lane.deadlines);
        }
        self.jitters.retain(|id, _| !gone.contains(&id.thread));
    }

    fn surplus_threads(&self) -> BTreeSet<ThreadId> {
        let kept = if self.is_frugal { KEPT_IF_FRUGAL } else { KEPT };
        // At the end of the process all threads end, and each may tell how.
        if self.threads.len() < 2 * kept || !self.is_running() {
            return BTreeSet::new();
        }
        // Only a probe's threads count allocations, and the probe itself bounds their number.
        let has_ended = |(id, thread): &(&ThreadId, &Thread)| {
            thread.tid.is_none()
                && thread.heap.allocations == 0
                && **id != SUM
                && !self.needed_threads.contains(id)
        };
        let ended = self.threads.iter().filter(has_ended).map(|(id, _)| (*id, Merits::default()));
        let mut ended: BTreeMap<ThreadId, Merits> = ended.collect();
        if ended.len() < 2 * kept {
            return BTreeSet::new();
        }
        for (id, lane) in &self.lanes {
            let Some(merits) = ended.get_mut(&id.thread) else { continue };
            let last_tick_ns = lane.recent.back().map(|tick| tick.start_ns).unwrap_or_default();
            let worst = lane.worst().map(|tick| (tick.is_late(), tick.stall())).unwrap_or_default();
            merits.last_tick_ns = merits.last_tick_ns.max(last_tick_ns);
            merits.worst = merits.worst.max(worst);
        }
        let mut ended = Vec::from_iter(ended);
        ended.sort_by_key(|(id, merits)| Reverse((merits.last_tick_ns, *id)));
        let older = &mut ended[kept / 2..];
        older.sort_by_key(|(_, merits)| Reverse(merits.worst));
        older[kept / 2..].iter().map(|(id, _)| *id).collect()
    }
}
