//! How evenly a lane's ticks started, over any time in which a monitor was reading.

use super::history::History;
use super::lane::{Jitter, Lane, TICKS_FOR_USUAL};
use profmon_probe::segment::buckets;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Buckets, Tick, Timed};
use std::collections::BTreeMap;
use std::ops::Range;

/// Histograms, in nanoseconds, of how far each start was from the period that the lane had then.
#[derive(Clone, Debug, Default)]
pub struct Jitters(pub(super) History<Buckets, 32, { SECOND.0 }>);

impl Jitters {
    /// Counts `ticks`, which `lane` has just taken in.
    pub(super) fn add(&mut self, ticks: &[Tick], lane: &Lane, period: &Range<Time>) {
        let Some(Jitter { period_ns, .. }) = lane.jitter() else { return };
        // A screen keeps few usual ticks of many lanes, and only the outliers then follow a kept tick.
        let numbers =
            lane.latest().next().zip(lane.recent.back()).map_or(0, |(a, b)| b.number - a.number);
        if numbers >= 2 * lane.latest().count() as u64 - 2
            && ticks.len() < TICKS_FOR_USUAL
            && numbers > 0
        {
            return;
        }
        // Where ticks were missed, the probe has kept the worst of them, which are no fair sample.
        let follows = |index: usize| match index.checked_sub(1) {
            Some(before) => ticks[before].number == ticks[index].number.wrapping_sub(1),
            None => lane
                .recent
                .binary_search_by_key(&ticks[0].number.wrapping_sub(1), |it| it.number)
                .is_ok(),
        };
        let fair = (0..ticks.len()).filter(|&index| follows(index)).map(|index| &ticks[index]);
        let mut counts: BTreeMap<usize, u64> = BTreeMap::new();
        for tick in fair.filter(|tick| tick.gap_ns > Nanos::ZERO) {
            *counts.entry(buckets::index(tick.gap_ns.abs_diff(period_ns).0)).or_default() += 1;
        }
        let value = counts.into_iter().collect();
        self.0.push(Timed { start_ns: period.start, end_ns: period.end, value });
    }

    /// The 99th percentile in `window`. None if the latest ticks alone give a sharper figure.
    pub(super) fn p99_ns(&self, window: &Range<Time>) -> Option<Nanos> {
        let all = self.0.merged(window)?;
        let total: u64 = all.counts().map(|(_, count)| count).sum();
        let (rank, mut seen) = (total - total / 100, 0);
        let (index, _) = all.counts().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let (low, high) = buckets::bounds(index);
        (total >= TICKS_FOR_USUAL as u64).then_some(Nanos(low.midpoint(high)))
    }
}
