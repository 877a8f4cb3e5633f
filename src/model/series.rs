//! The durations of a scope, an interval or a lane, and their statistics.

use super::history::History;
use hdrhistogram::Histogram;
use profmon_probe::segment::buckets;
use profmon_units::{Cycles, SECOND, Time};
use profmon_update::{Buckets, LONGEST_SERIES_PAUSE, Merge, Slice, Timed, Totals};
use std::ops::Range;

const SLICES_OF_ALL: usize = 1 << 14;

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub whole: Slice,
    pub(super) slices: History<Slice, 64, { SECOND.0 }>,
}

impl Series {
    /// `series` is how many the model has.
    pub(super) fn add(&mut self, entry: Timed<Slice>, series: usize) {
        self.whole.merge(&entry.value);
        self.slices.push_within((SLICES_OF_ALL / series.max(1)).next_power_of_two(), entry);
    }

    fn mostly_within(&self, window: &Range<Time>) -> impl Iterator<Item = &Slice> {
        let entries = self.slices.within(window).iter();
        entries
            .filter(|entry| window.contains(&entry.start_ns.midpoint(entry.end_ns)))
            .map(|entry| &entry.value)
    }

    /// The sums in `window`, which is as sharp as the history of that age.
    pub fn totals_in(&self, window: &Range<Time>) -> Totals {
        let mut sum = Totals::default();
        self.mostly_within(window).for_each(|slice| sum.merge(&slice.totals));
        sum
    }

    pub fn slice_in(&self, window: &Range<Time>) -> Slice {
        let mut sum = Slice::default();
        self.mostly_within(window).for_each(|slice| sum.merge(slice));
        narrow_extremes(&mut sum);
        sum
    }

    /// The upper edge of the highest bucket in all that overlaps `window`.
    pub fn highest_in(&self, window: &Range<Time>) -> Option<Cycles> {
        let entries = self.slices.within(window).iter();
        entries.filter_map(|entry| Some(entry.value.buckets.ranges().last()?.1)).max()
    }

    /// Calls per second over the last few seconds before `now_ns`.
    pub fn rate(&self, now_ns: Time) -> Option<f64> {
        // Among many series, each is read only every few seconds.
        let is_awaited = |last: &&Timed<Slice>| {
            (2 * SECOND..2 * LONGEST_SERIES_PAUSE).contains(&last.duration_ns())
                && now_ns - last.end_ns <= last.duration_ns()
        };
        let now_ns =
            self.slices.entries().last().filter(is_awaited).map_or(now_ns, |last| last.end_ns);
        let entries = self.slices.within(&((now_ns - 3 * SECOND)..Time::MAX));
        let start_ns = entries.first().map_or(Time::ZERO, |first| first.start_ns);
        let count: f64 = entries.iter().map(|entry| entry.value.totals.count as f64).sum();
        (now_ns > start_ns).then(|| count / (now_ns - start_ns).as_secs_f64())
    }
}

/// Exact extremes are known for the whole run only. For a part of it, its buckets bound them.
pub(super) fn narrow_extremes(slice: &mut Slice) {
    if let (Some((low, ..)), Some((_, high, _))) =
        (slice.buckets.ranges().next(), slice.buckets.ranges().last())
    {
        slice.totals.min = slice.totals.min.max(low);
        slice.totals.max = slice.totals.max.min(high);
    }
}

/// They never decrease from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percentiles {
    pub min: Cycles,
    pub p50: Cycles,
    pub p90: Cycles,
    pub p99: Cycles,
    pub p999: Cycles,
    pub max: Cycles,
}

impl Percentiles {
    /// None if nothing was counted.
    pub fn of(slice: &Slice) -> Option<Self> {
        let histogram = histogram(&slice.buckets)?;
        let (min, max) = (slice.totals.min.min(slice.totals.max), slice.totals.max);
        let at = |quantile: f64| {
            // The histogram is finer than the buckets, so its answer lies in the right bucket.
            let value = histogram.value_at_quantile(quantile);
            let (low, high) = buckets::bounds(buckets::index(value));
            Cycles(low.midpoint(high)).clamp(min, max)
        };
        Some(Self { min, p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max })
    }
}

/// Each bucket's count at its middle.
fn histogram(buckets: &Buckets) -> Option<Histogram<u64>> {
    let ((lowest, ..), (_, highest, _)) = (buckets.ranges().next()?, buckets.ranges().last()?);
    // It need not tell apart less than this, which keeps it small.
    let step = (lowest.0 / 512).max(1);
    let mut histogram = Histogram::new_with_bounds(step, highest.0.max(2 * step), 2).ok()?;
    for (low, high, count) in buckets.ranges() {
        histogram.saturating_record_n(low.midpoint(high).0, count);
    }
    Some(histogram)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    fn percentiles(sorted: &[u64]) -> Percentiles {
        let mut counts = BTreeMap::new();
        for &value in sorted {
            *counts.entry(buckets::index(value)).or_insert(0) += 1;
        }
        let totals = Totals {
            min: Cycles(sorted[0]),
            max: Cycles(sorted[sorted.len() - 1]),
            ..Totals::default()
        };
        Percentiles::of(&Slice { totals, buckets: counts.into_iter().collect() }).unwrap()
    }

    #[test]
    fn extreme_values_stay_in_order() {
        let found = percentiles(&[0, 30 * 86_400 * 3 * SECOND.0, u64::MAX, u64::MAX]);
        assert!([found.min, found.p50, found.p90, found.p999, found.max].is_sorted());
        assert_eq!((found.min, found.max), (Cycles::ZERO, Cycles::MAX));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn percentiles_are_within_two_percent_of_a_sorted_list(
            values in prop::collection::vec((any::<u64>(), 0..64_u32), 1..300),
        ) {
            let mut sorted: Vec<u64> = values.iter().map(|(bits, shift)| bits >> shift).collect();
            sorted.sort_unstable();
            let found = percentiles(&sorted);
            for (quantile, found) in [(0.5, found.p50), (0.9, found.p90), (0.99, found.p99)] {
                let exact = sorted[(quantile * sorted.len() as f64).ceil() as usize - 1];
                prop_assert!(found.0.abs_diff(exact) as f64 <= exact as f64 * 0.02);
            }
        }
    }
}
