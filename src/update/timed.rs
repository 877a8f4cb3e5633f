//! Values that hold for a stretch of time.

use super::NameId;
use profmon_units::{Nanos, Time};
use std::ops::RangeInclusive;

/// Folds two values into one that keeps their sums and their extremes.
pub trait Merge {
    fn merge(&mut self, later: &Self);

    /// Whether merging would lose nothing, however long the two lasted.
    fn is_continued_by(&self, _later: &Self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Timed<T> {
    pub start_ns: Time,
    pub end_ns: Time,
    pub value: T,
}

impl<T> Timed<T> {
    pub fn duration_ns(&self) -> Nanos {
        self.end_ns - self.start_ns
    }
}

pub(super) fn clip<T>(entries: &mut Vec<Timed<T>>, range: &RangeInclusive<Time>) {
    entries.retain_mut(|entry| {
        entry.start_ns = entry.start_ns.max(*range.start());
        entry.end_ns = entry.end_ns.min(*range.end());
        entry.start_ns <= entry.end_ns
    });
}

/// The lowest and highest value of a figure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub low: f64,
    pub high: f64,
}

impl Level {
    pub fn flat(value: f64) -> Self {
        Self { low: value, high: value }
    }
}

impl Merge for Level {
    fn merge(&mut self, later: &Self) {
        *self = Self { low: self.low.min(later.low), high: self.high.max(later.high) };
    }

    fn is_continued_by(&self, later: &Self) -> bool {
        self == later
    }
}

/// A figure that has a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Heap,
    Resident,
    /// Nanoseconds of CPU time per second.
    Cpu,
    /// Per second.
    Allocations,
    /// Per second.
    Counter(NameId),
    Gauge(NameId),
    Region(NameId),
    RuntimeHeap,
}
