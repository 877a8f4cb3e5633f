//! The recent history of one row: its rates, and whether its memory grows steadily.

use super::process::Activity;
use super::snapshot::{Growth, Rates};
use profmon_units::{BootTime, Nanos, SECOND};
use std::collections::VecDeque;

const INTERVALS_KEPT: usize = 8;
const INTERVALS_OF_RATES: usize = 3;
/// A share of fewer samples would be mostly chance.
const FEWEST_SAMPLES: u32 = 6;
const MEMORY_KEPT_FOR: Nanos = SECOND.times(300);
/// A program fills its caches while it starts, and that is no leak.
const START: Nanos = SECOND.times(10);
const SHORTEST_GROWTH: Nanos = SECOND.times(6);
const LEAST_GROWTH_BYTES: u64 = 4 << 20;

/// The time between two scans.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub length: Nanos,
    pub activity: Activity,
    /// How often the threads were sampled, and how often one of them was waiting for the disk.
    pub disk_samples: [u32; 2],
    /// Whether it may have waited for the disk, and there was no time to sample it.
    pub is_unsampled: bool,
}

#[derive(Default)]
pub struct Trend {
    intervals: VecDeque<Interval>,
    /// Its anonymous bytes, from each time on.
    memory: VecDeque<(BootTime, u64)>,
}

impl Trend {
    pub fn add(&mut self, interval: Interval) {
        self.intervals.drain(..usize::from(self.intervals.len() == INTERVALS_KEPT));
        self.intervals.push_back(interval);
    }

    pub fn add_memory(&mut self, bytes: u64, started: BootTime, now: BootTime) {
        if now - started >= START && self.memory.back().is_none_or(|it| it.1 != bytes) {
            self.memory.push_back((now, bytes));
        }
        while self.memory.get(1).is_some_and(|it| now - it.0 > MEMORY_KEPT_FOR) {
            self.memory.pop_front();
        }
    }

    pub fn cpu_history(&self) -> Vec<f64> {
        self.intervals.iter().map(|it| it.activity.cpu.share_of(it.length)).collect()
    }

    pub fn rates(&self) -> Rates {
        let recent = self.intervals.iter().rev().take(INTERVALS_OF_RATES);
        let span: Nanos = recent.clone().map(|it| it.length).sum();
        let rate = |of: &dyn Fn(&Interval) -> Option<f64>| {
            let sum: f64 = recent.clone().map(of).sum::<Option<f64>>()?;
            (span > Nanos::ZERO).then(|| sum / span.as_secs_f64())
        };
        let transferred = |index: usize| rate(&|it| Some(it.activity.transferred?[index] as f64));
        let waited_for_disk = |it: &Interval| {
            let [samples, waits] = it.disk_samples;
            let share = f64::from(waits) / f64::from(samples.max(FEWEST_SAMPLES));
            (!it.is_unsampled).then(|| share * it.length.as_secs_f64())
        };
        Rates {
            cpu: rate(&|it| Some(it.activity.cpu.as_secs_f64())),
            cpu_wait: rate(&|it| Some(it.activity.cpu_wait.min(it.length).as_secs_f64())),
            disk_wait: rate(&waited_for_disk),
            read: transferred(0),
            written: transferred(1),
            major_faults: rate(&|it| Some(it.activity.major_faults as f64)).unwrap_or(0.0),
            span,
        }
    }

    /// Over the longest recent time in which it was steady.
    pub fn growth(&self, now: BootTime) -> Option<Growth> {
        let longest =
            (now - self.memory.front().filter(|_| self.memory.len() > 3)?.0).min(MEMORY_KEPT_FOR);
        let spans = std::iter::successors(Some(longest), |span| Some(*span / 2));
        // Over a short time, the rise between two garbage collections would pass for a leak.
        let shortest = SHORTEST_GROWTH.max(longest / 8);
        spans.take_while(|span| *span >= shortest).find_map(|span| self.growth_in(span, now))
    }

    /// The lowest level has to rise from each quarter of the time to the next.
    fn growth_in(&self, during: Nanos, now: BootTime) -> Option<Growth> {
        let index_at =
            |at: BootTime| self.memory.partition_point(|it| it.0 <= at).saturating_sub(1);
        let edges = [4, 3, 2, 1, 0].map(|quarters| index_at(now - during * quarters / 4));
        let lowest = |pair: &[usize]| self.memory.range(pair[0]..=pair[1]).map(|it| it.1).min();
        let lows: Vec<u64> = edges.windows(2).filter_map(lowest).collect();
        let (first, last) = (self.memory[edges[0]].1, self.memory.back()?.1);
        let bytes =
            last.checked_sub(first).filter(|it| *it >= LEAST_GROWTH_BYTES.max(first / 100))?;
        let is_steady = lows.windows(2).all(|pair| pair[1] >= pair[0] + bytes / 12);
        is_steady.then_some(Growth { bytes, during })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mebibytes` gives the memory at each second of a minute.
    fn growth(age: u64, mebibytes: impl Fn(u64) -> u64) -> Option<(u64, u64)> {
        let (mut trend, at) = (Trend::default(), |second| BootTime::ZERO + SECOND * (age + second));
        (0..=60).for_each(|it| trend.add_memory(mebibytes(it) << 20, BootTime::ZERO, at(it)));
        trend.growth(at(60)).map(|it| (it.bytes >> 20, it.during.0 / SECOND.0))
    }

    #[test]
    fn only_a_steady_rise_after_the_start_is_growth() {
        assert_eq!(growth(100, |second| 50 + second), Some((60, 60)));
        assert_eq!(growth(100, |second| 50 + second.saturating_sub(30)), Some((30, 30)));
        assert_eq!(growth(100, |second| 50 + second + second % 4 * 3), Some((60, 60)));
        assert_eq!(growth(100, |second| if second < 50 { 50 } else { 500 }), None);
        assert_eq!(growth(100, |second| 50 + second % 5 * 20), None);
        assert_eq!(growth(0, |second| 50 + second.min(9) * 20), None);
    }
}
