//! The durations of a scope, an interval or a lane, and their statistics.

use super::history::History;
use crate::units::SECOND;
use crate::update::{Cells, Merge, Slice, Span, Totals};
use hdrhistogram::Histogram;
use profmon_probe::segment::cells;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub whole: Slice,
    pub(super) slices: History<Slice, 64, SECOND>,
}

impl Series {
    pub(super) fn add(&mut self, span: Span<Slice>) {
        self.whole.merge(&span.value);
        self.slices.push(span);
    }

    fn mostly_within(&self, window: &Range<u64>) -> impl Iterator<Item = &Slice> {
        let spans = self.slices.within(window).iter();
        spans
            .filter(|span| window.contains(&span.start_ns.midpoint(span.end_ns)))
            .map(|span| &span.value)
    }

    /// The sums in `window`, which is as sharp as the history of that age.
    pub fn totals_in(&self, window: &Range<u64>) -> Totals {
        let mut sum = Totals::default();
        self.mostly_within(window).for_each(|slice| sum.merge(&slice.totals));
        sum
    }

    pub fn slice_in(&self, window: &Range<u64>) -> Slice {
        let mut sum = Slice::default();
        self.mostly_within(window).for_each(|slice| sum.merge(slice));
        narrow_extremes(&mut sum);
        sum
    }

    /// Calls per second over the last few seconds before `now_ns`.
    pub fn rate(&self, now_ns: u64) -> Option<f64> {
        let spans = self.slices.within(&(now_ns.saturating_sub(3 * SECOND)..u64::MAX));
        let start_ns = spans.first().map_or(0, |first| first.start_ns);
        let count: f64 = spans.iter().map(|span| span.value.totals.count as f64).sum();
        (now_ns > start_ns).then(|| count * SECOND as f64 / (now_ns - start_ns) as f64)
    }
}

/// Exact extremes are known for the whole run only. For a part of it, its cells bound them.
pub(super) fn narrow_extremes(slice: &mut Slice) {
    if let (Some((low, ..)), Some((_, high, _))) =
        (slice.cells.ranges().next(), slice.cells.ranges().last())
    {
        slice.totals.min = slice.totals.min.max(low);
        slice.totals.max = slice.totals.max.min(high);
    }
}

/// In cycles. They never decrease from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percentiles {
    pub min: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub p999: u64,
    pub max: u64,
}

impl Percentiles {
    /// None if nothing was counted.
    pub fn of(slice: &Slice) -> Option<Self> {
        let histogram = histogram(&slice.cells)?;
        let (min, max) = (slice.totals.min.min(slice.totals.max), slice.totals.max);
        let at = |quantile: f64| {
            // The histogram is finer than the cells, so its answer lies in the right cell.
            let value = histogram.value_at_quantile(quantile);
            let (low, high) = cells::bounds(cells::index(value));
            low.midpoint(high).clamp(min, max)
        };
        Some(Self { min, p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max })
    }
}

/// Each cell's count at its middle.
fn histogram(cells: &Cells) -> Option<Histogram<u64>> {
    let ((lowest, ..), (_, highest, _)) = (cells.ranges().next()?, cells.ranges().last()?);
    // It need not tell apart less than this, which keeps it small.
    let step = (lowest / 512).max(1);
    let mut histogram = Histogram::new_with_bounds(step, highest.max(2 * step), 2).ok()?;
    for (low, high, count) in cells.ranges() {
        histogram.saturating_record_n(low.midpoint(high), count);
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
            *counts.entry(cells::index(value)).or_insert(0) += 1;
        }
        let totals = Totals { min: sorted[0], max: sorted[sorted.len() - 1], ..Totals::default() };
        Percentiles::of(&Slice { totals, cells: counts.into_iter().collect() }).unwrap()
    }

    #[test]
    fn extreme_values_stay_in_order() {
        let found = percentiles(&[0, 30 * 86_400 * 3 * SECOND, u64::MAX, u64::MAX]);
        assert!([found.min, found.p50, found.p90, found.p999, found.max].is_sorted());
        assert_eq!((found.min, found.max), (0, u64::MAX));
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
                prop_assert!(found.abs_diff(exact) as f64 <= exact as f64 * 0.02);
            }
        }
    }
}
