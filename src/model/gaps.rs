//! The times at which nobody was reading: the monitor was stopped or starved, the machine slept, or
//! a part of the recording is damaged.
//!
//! The probe goes on counting meanwhile, so the totals after a gap are right. What is not known is
//! when inside the gap each thing happened.

use profmon_units::Time;
use std::ops::{Range, RangeInclusive};

/// Beyond this many, the shortest gap is forgotten.
const GAPS_KEPT: usize = 1024;

/// In the order of time, and none overlaps another.
#[derive(Clone, Debug, Default)]
pub struct Gaps(Vec<Range<Time>>);

impl Gaps {
    pub fn all(&self) -> &[Range<Time>] {
        &self.0
    }

    pub fn overlap(&self, window: &Range<Time>) -> bool {
        let next = self.0.partition_point(|gap| gap.end <= window.start);
        self.0.get(next).is_some_and(|gap| gap.start < window.end)
    }

    pub fn add(&mut self, mut gap: Range<Time>) {
        gap.start = gap.start.max(self.0.last().map_or(Time::ZERO, |last| last.end));
        if !gap.is_empty() {
            self.0.push(gap);
        }
        if self.0.len() > GAPS_KEPT {
            let shortest = (0..GAPS_KEPT).min_by_key(|&it| self.0[it].end - self.0[it].start);
            self.0.remove(shortest.unwrap_or(0));
        }
    }

    /// Keeps only what lies in `range`.
    pub fn clip(&mut self, range: &RangeInclusive<Time>) {
        self.0.retain_mut(|gap| {
            *gap = gap.start.max(*range.start())..gap.end.min(*range.end());
            gap.start < gap.end
        });
    }
}
