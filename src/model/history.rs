//! History of bounded size. The older it is the coarser, and it never loses an extreme.

use crate::update::{Merge, Span};
use std::ops::Range;

/// At most `CAPACITY` spans in order, none overlapping. Values within the same `FINEST_NS` merge.
#[derive(Clone, Debug)]
pub struct History<T, const CAPACITY: usize, const FINEST_NS: u64>(Vec<Span<T>>);

impl<T, const CAPACITY: usize, const FINEST_NS: u64> Default for History<T, CAPACITY, FINEST_NS> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Merge, const CAPACITY: usize, const FINEST_NS: u64> History<T, CAPACITY, FINEST_NS> {
    pub fn push(&mut self, mut span: Span<T>) {
        span.start_ns = span.start_ns.max(self.0.last().map_or(0, |last| last.end_ns));
        span.end_ns = span.end_ns.max(span.start_ns);
        if let Some(last) = self.0.last_mut()
            && (fit_one_cell(last, &span, FINEST_NS)
                || last.end_ns == span.start_ns && last.value.is_continued_by(&span.value))
        {
            return absorb(last, &span);
        }
        if self.0.len() == CAPACITY {
            self.coarsen(span.end_ns);
        }
        self.0.push(span);
    }

    /// Merges on a grid whose cells widen with age, so the same boundaries survive each time.
    fn coarsen(&mut self, now_ns: u64) {
        let mut width_per_age = 1.0 / CAPACITY as f64;
        while self.0.len() > CAPACITY * 3 / 4 {
            self.0.dedup_by(|later, earlier| {
                let width = ((now_ns - later.end_ns) as f64 + 1.0) * width_per_age;
                let width = (width as u64).checked_next_power_of_two().unwrap_or(u64::MAX);
                let merges = fit_one_cell(earlier, later, width);
                if merges {
                    absorb(earlier, later);
                }
                merges
            });
            width_per_age *= 1.25;
        }
    }

    pub fn spans(&self) -> &[Span<T>] {
        &self.0
    }

    /// The spans that overlap `window`.
    pub fn within(&self, window: &Range<u64>) -> &[Span<T>] {
        let first = self
            .0
            .partition_point(|span| span.end_ns <= window.start && span.start_ns < window.start);
        let count = self.0[first..].partition_point(|span| span.start_ns < window.end);
        &self.0[first..first + count]
    }

    /// All that overlaps `window`, as one value.
    pub fn merged(&self, window: &Range<u64>) -> Option<T>
    where
        T: Clone,
    {
        let (first, rest) = self.within(window).split_first()?;
        let mut value = first.value.clone();
        for span in rest {
            value.merge(&span.value);
        }
        Some(value)
    }
}

fn fit_one_cell<T>(earlier: &Span<T>, later: &Span<T>, width_ns: u64) -> bool {
    earlier.start_ns / width_ns >= later.end_ns.saturating_sub(1) / width_ns
}

fn absorb<T: Merge>(earlier: &mut Span<T>, later: &Span<T>) {
    earlier.value.merge(&later.value);
    earlier.end_ns = later.end_ns;
}

impl<T: Merge, const CAPACITY: usize, const FINEST_NS: u64> FromIterator<Span<T>>
    for History<T, CAPACITY, FINEST_NS>
{
    fn from_iter<I: IntoIterator<Item = Span<T>>>(spans: I) -> Self {
        let mut history = Self::default();
        spans.into_iter().for_each(|span| history.push(span));
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::SECOND;
    use crate::update::Level;

    #[test]
    fn an_old_spike_keeps_its_height_and_its_place_while_the_present_stays_sharp() {
        let value = |second| if second == 50_000 { 99.0 } else { (second % 7) as f64 };
        let span = |second| Span {
            start_ns: second * SECOND,
            end_ns: (second + 1) * SECOND,
            value: Level::flat(value(second)),
        };
        let history: History<Level, 256, 1> = (0..100_000).map(span).collect();
        assert!(history.spans().len() <= 256);
        let high = |from, to| history.merged(&(from * SECOND..to * SECOND)).unwrap().high as u64;
        assert_eq!([high(0, 44_000), high(50_000, 50_001), high(56_000, 100_000)], [6, 99, 6]);
        assert_eq!(history.within(&(99_992 * SECOND..u64::MAX)).len(), 8);
    }
}
