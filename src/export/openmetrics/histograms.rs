//! Histograms in the buckets that every process shares, so that Prometheus can add them up.

use profmon_model::Model;
use profmon_units::{Cycles, Nanos};
use profmon_update::{Buckets, Kind, Merge, SeriesId};
use std::collections::BTreeMap;

const STEPS_NS: [u64; 6] = [100, 150, 200, 300, 500, 700];
/// From 100 ns to 10 s.
pub const BOUNDS: usize = 8 * STEPS_NS.len() + 1;

pub fn bound_ns(bucket: usize) -> Nanos {
    Nanos(STEPS_NS[bucket % STEPS_NS.len()]) * 10_u64.pow((bucket / STEPS_NS.len()) as u32)
}

#[derive(Clone)]
pub struct Histogram {
    /// Not cumulative. The last is for all above the bounds.
    pub counts: [u64; BOUNDS + 1],
    pub sum_ns: Nanos,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [0; BOUNDS + 1], sum_ns: Nanos::ZERO }
    }
}

impl Merge for Histogram {
    fn merge(&mut self, later: &Self) {
        for (count, more) in self.counts.iter_mut().zip(later.counts) {
            *count = count.saturating_add(more);
        }
        self.sum_ns += later.sum_ns;
    }
}

/// The buckets of one process. A duration stays in its first bucket while the clock's calibration
/// moves on, since Prometheus takes a count that falls for a restart.
#[derive(Default)]
pub struct Histograms(BTreeMap<SeriesId, Counted>);

#[derive(Default)]
struct Counted {
    buckets: Buckets,
    cycles: Cycles,
    histogram: Histogram,
}

impl Histograms {
    pub fn catch_up(&mut self, model: &Model) {
        // The model adds up the series of threads that have long ended.
        self.0.retain(|id, _| model.series.contains_key(id));
        for (id, series) in model.series.iter().filter(|(id, _)| id.kind != Kind::PerElement) {
            let (counted, whole) = (self.0.entry(*id).or_default(), &series.whole);
            let sum_ns = model.clock.ns(whole.totals.cycles - counted.cycles);
            let mut added = Histogram { sum_ns, ..Histogram::default() };
            let buckets = counted.buckets.raise_to(&whole.buckets.counts().collect::<Vec<_>>());
            for (low, high, count) in buckets.ranges() {
                let ns = model.clock.ns(low.midpoint(high));
                added.counts[(0..BOUNDS).take_while(|&it| bound_ns(it) < ns).count()] += count;
            }
            counted.histogram.merge(&added);
            counted.cycles = whole.totals.cycles;
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (SeriesId, &Histogram)> {
        self.0.iter().map(|(id, counted)| (*id, &counted.histogram))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_probe::segment::buckets;

    #[test]
    fn no_bucket_falls_when_the_calibration_moves() {
        let id = SeriesId { kind: Kind::Scope, name: 1, thread: 0 };
        let (mut model, mut histograms) = (Model::default(), Histograms::default());
        for (ns_per_cycle, count) in [(9.9, 5), (10.1, 7)] {
            model.clock.ns_per_cycle = ns_per_cycle;
            let whole = &mut model.series.entry(id).or_default().whole;
            whole.buckets = [(buckets::index(10), count)].into_iter().collect();
            histograms.catch_up(&model);
        }
        assert_eq!(histograms.0[&id].histogram.counts[..3], [5, 2, 0]);
        assert_eq!([0, 1, BOUNDS - 1].map(bound_ns), [100, 150, 10_000_000_000].map(Nanos));
    }
}
