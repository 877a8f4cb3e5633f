//! The totals and histograms of scopes, intervals and lanes, as what was added since the last read.

use super::blocks::{Blocks, Listed};
use profmon_probe::segment::{Histogram, IntervalBlock, Lane, LateStarts, List, Series};
use profmon_units::{BootTime, Cycles, MILLISECOND, Nanos};
use profmon_update::{
    Buckets, Kind, LONGEST_SERIES_PAUSE, MANY_SERIES, Magnitude, Merge, SeriesId, Totals,
};
use std::collections::BTreeMap;

const USUAL_BUCKETS: usize = 512;

#[derive(Default)]
pub struct AllSeries {
    scopes: Listed<Counted>,
    /// The durations of each lane's ticks, and how late they started.
    lanes: Listed<(Counted, Counted)>,
    intervals: Listed<CountedInterval>,
    /// Until then, a sparing reader leaves the scopes alone.
    scopes_due: BootTime,
}

/// What earlier updates have said.
#[derive(Default)]
struct Counted {
    totals: Totals,
    buckets: Buckets,
}

#[derive(Default)]
struct CountedInterval {
    durations: Counted,
    per_element: Counted,
    magnitudes: BTreeMap<u8, Magnitude>,
}

impl AllSeries {
    pub fn read(&mut self, blocks: &mut Blocks<'_>) {
        let (now, out) = (BootTime::now(), &blocks.out);
        if now >= self.scopes_due || !out.fidelity.is_sparing || out.is_last() {
            for (series, counted) in blocks.list::<Series, _>(List::Scopes, &mut self.scopes) {
                counted.follow(blocks, Kind::Scope, series);
            }
            let changed = blocks.out.update.totals.len();
            let pause = if changed > MANY_SERIES {
                (MILLISECOND * changed as u64).min(LONGEST_SERIES_PAUSE)
            } else {
                Nanos::ZERO
            };
            self.scopes_due = now + pause;
        }
        for (lane, (durations, lateness)) in blocks.list::<Lane, _>(List::Lanes, &mut self.lanes) {
            durations.follow(blocks, Kind::Tick, &lane.series);
            if let Some(starts) = blocks.view().extension::<LateStarts>(lane)
                && lateness.is_behind(&starts.histogram)
            {
                let id = blocks.series_id(Kind::LateBy, &lane.series);
                let sums = || Totals { cycles: starts.total.get().into(), ..Totals::default() };
                lateness.catch_up(blocks, id, &starts.histogram, sums);
            }
        }
        for (block, counted) in
            blocks.list::<IntervalBlock, _>(List::Intervals, &mut self.intervals)
        {
            if counted.durations.is_behind(&block.series.histogram) {
                counted.catch_up(blocks, block);
            }
        }
    }
}

fn sums(series: &Series) -> impl FnOnce() -> Totals {
    || Totals {
        cycles: series.total.get().into(),
        own_cycles: series.own.get().into(),
        allocations: series.allocations.get(),
        allocated_bytes: series.allocated.get(),
        ..Totals::default()
    }
}

impl Counted {
    fn follow(&mut self, blocks: &mut Blocks<'_>, kind: Kind, series: &Series) {
        if self.is_behind(&series.histogram) {
            let id = blocks.series_id(kind, series);
            self.catch_up(blocks, id, &series.histogram, sums(series));
        }
    }

    fn is_behind(&self, histogram: &Histogram) -> bool {
        histogram.count.get() > self.totals.count
    }

    fn catch_up(
        &mut self,
        blocks: &mut Blocks<'_>,
        id: SeriesId,
        histogram: &Histogram,
        sums: impl FnOnce() -> Totals,
    ) {
        // The count is written last and read first, so the rest covers at least that many.
        let mut counts = Vec::with_capacity(USUAL_BUCKETS);
        let count = blocks.view().bucket_counts(histogram, &mut counts);
        if !blocks.may_read(counts.len()) {
            return;
        }
        let buckets = self.buckets.raise_to(&counts);
        let (min, max) = (Cycles::from(histogram.min.get()), Cycles::from(histogram.max.get()));
        let sums = sums();
        // The probe's sum wraps, which only a duration of centuries can make it do.
        let cycles = sums.cycles.max(max);
        let added = Totals { count, min: min.min(max), max, cycles, ..sums }.since(self.totals);
        if added.count > 0 {
            self.totals.merge(&added);
            blocks.out.update.totals.entry(id).or_default().merge(&added);
        }
        blocks.out.update.buckets.entry(id.merged()).or_default().merge(&buckets);
    }
}

impl CountedInterval {
    fn catch_up(&mut self, blocks: &mut Blocks<'_>, block: &IntervalBlock) {
        let id = blocks.series_id(Kind::Interval, &block.series);
        let sums = || Totals { elements: block.elements.get(), ..sums(&block.series)() };
        self.durations.catch_up(blocks, id, &block.series.histogram, sums);
        if !self.per_element.is_behind(&block.per_element) {
            return;
        }
        let per_element = SeriesId { kind: Kind::PerElement, ..id };
        self.per_element.catch_up(blocks, per_element, &block.per_element, Totals::default);
        for (power, now) in (0..).zip(&block.magnitudes).filter(|(_, now)| now.count.get() > 0) {
            let before = self.magnitudes.entry(power).or_default();
            let added = Magnitude {
                count: now.count.get().saturating_sub(before.count),
                cycles: Cycles::from(now.cycles.get()) - before.cycles,
                elements: now.elements.get().saturating_sub(before.elements),
            };
            if added != Magnitude::default() {
                before.merge(&added);
                blocks.out.update.magnitudes.entry((id.name, power)).or_default().merge(&added);
            }
        }
    }
}
