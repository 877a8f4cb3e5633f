//! History of bounded size. The older it is the coarser, and it never loses an extreme.

use profmon_units::{Nanos, Time};
use profmon_update::{Merge, Timed};
use std::ops::Range;

/// At most `CAPACITY` entries in order, none overlapping. Values within the same `FINEST_NS` merge.
#[derive(Clone, Debug)]
pub struct History<T, const CAPACITY: usize, const FINEST_NS: u64>(Vec<Timed<T>>);

impl<T, const CAPACITY: usize, const FINEST_NS: u64> Default for History<T, CAPACITY, FINEST_NS> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Merge, const CAPACITY: usize, const FINEST_NS: u64> History<T, CAPACITY, FINEST_NS> {
    pub fn push(&mut self, entry: Timed<T>) {
        self.push_within(CAPACITY, entry);
    }

    /// For one of many histories that share their memory. `room` is a number of entries.
    pub fn push_within(&mut self, room: usize, mut entry: Timed<T>) {
        let room = room.clamp(CAPACITY / 8, CAPACITY);
        entry.start_ns = entry.start_ns.max(self.0.last().map_or(Time::ZERO, |last| last.end_ns));
        entry.end_ns = entry.end_ns.max(entry.start_ns);
        if let Some(last) = self.0.last_mut()
            && (fit_one_cell(last, &entry, Nanos(FINEST_NS))
                || last.end_ns == entry.start_ns && last.value.is_continued_by(&entry.value))
        {
            return absorb(last, &entry);
        }
        if self.0.len() >= room {
            self.coarsen(room, entry.end_ns);
        }
        self.0.push(entry);
    }

    /// Merges on a grid whose steps widen with age, so the same boundaries survive each time.
    fn coarsen(&mut self, room: usize, now_ns: Time) {
        let mut width_per_age = 1.0 / room as f64;
        while self.0.len() > room * 3 / 4 {
            self.0.dedup_by(|later, earlier| {
                let width = ((now_ns - later.end_ns).as_f64() + 1.0) * width_per_age;
                let width = (width as u64).checked_next_power_of_two().unwrap_or(u64::MAX);
                let merges = fit_one_cell(earlier, later, Nanos(width));
                if merges {
                    absorb(earlier, later);
                }
                merges
            });
            width_per_age *= 1.25;
        }
    }

    pub fn entries(&self) -> &[Timed<T>] {
        &self.0
    }

    /// The entries that overlap `window`.
    pub fn within(&self, window: &Range<Time>) -> &[Timed<T>] {
        let first = self
            .0
            .partition_point(|entry| entry.end_ns <= window.start && entry.start_ns < window.start);
        let count = self.0[first..].partition_point(|entry| entry.start_ns < window.end);
        &self.0[first..first + count]
    }

    /// All that overlaps `window`, as one value.
    pub fn merged(&self, window: &Range<Time>) -> Option<T>
    where
        T: Clone,
    {
        let (first, rest) = self.within(window).split_first()?;
        let mut value = first.value.clone();
        for entry in rest {
            value.merge(&entry.value);
        }
        Some(value)
    }
}

fn fit_one_cell<T>(earlier: &Timed<T>, later: &Timed<T>, width_ns: Nanos) -> bool {
    earlier.start_ns.0 / width_ns.0 >= later.end_ns.0.saturating_sub(1) / width_ns.0
}

fn absorb<T: Merge>(earlier: &mut Timed<T>, later: &Timed<T>) {
    earlier.value.merge(&later.value);
    earlier.end_ns = later.end_ns;
}

impl<T: Merge, const CAPACITY: usize, const FINEST_NS: u64> FromIterator<Timed<T>>
    for History<T, CAPACITY, FINEST_NS>
{
    fn from_iter<I: IntoIterator<Item = Timed<T>>>(entries: I) -> Self {
        let mut history = Self::default();
        entries.into_iter().for_each(|entry| history.push(entry));
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_units::SECOND;
    use profmon_update::Level;

    #[test]
    fn an_old_spike_keeps_its_height_and_its_place_while_the_present_stays_sharp() {
        let at = |second: u64| Time::ZERO + second * SECOND;
        let value = |second| if second == 50_000 { 99.0 } else { (second % 7) as f64 };
        let entry = |second| Timed {
            start_ns: at(second),
            end_ns: at(second + 1),
            value: Level::flat(value(second)),
        };
        let history: History<Level, 256, 1> = (0..100_000).map(entry).collect();
        assert!(history.entries().len() <= 256);
        let high = |from, to| history.merged(&(at(from)..at(to))).unwrap().high as u64;
        assert_eq!([high(0, 44_000), high(50_000, 50_001), high(56_000, 100_000)], [6, 99, 6]);
        assert_eq!(history.within(&(at(99_992)..Time::MAX)).len(), 8);
    }
}
