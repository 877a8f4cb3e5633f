//! The ticks of one name on one thread.

use super::history::History;
use crate::units::{MILLISECOND, Nanos, Time};
use crate::update::{Clock, Deadlines, Merge, Stretch, Tick, Timed};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// The usual tick is taken from this many of the latest, which a lane always keeps.
pub const TICKS_FOR_USUAL: usize = 128;
const SLOWEST_KEPT: usize = 8;
const LATE_KEPT: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Lane {
    pub deadlines: Deadlines,
    /// By ascending number, as is `late`.
    pub recent: VecDeque<Tick>,
    pub late: VecDeque<Tick>,
    /// The slowest first.
    pub slowest: Vec<Tick>,
    pub(super) timeline: History<Stretch, 1024, { MILLISECOND.times(20).0 }>,
    recent_bytes: usize,
}

/// How evenly the latest ticks started.
#[derive(Clone, Copy, Debug)]
pub struct Jitter {
    /// The median time from one start to the next.
    pub period_ns: Nanos,
    /// The distance from that median, at the 99th percentile.
    pub p99_ns: Nanos,
}

fn weight(tick: &Tick) -> usize {
    size_of::<Tick>() + tick.tree.size()
}

impl Lane {
    /// Keeps recent ticks in about `room_bytes`.
    pub(super) fn add(&mut self, tick: &Tick, clock: Clock, room_bytes: usize) {
        if self.recent.back().is_some_and(|last| last.number >= tick.number) {
            return;
        }
        self.deadlines.max_allocations = self.deadlines.max_allocations.max(tick.allocations);
        self.deadlines.max_allocated_bytes =
            self.deadlines.max_allocated_bytes.max(tick.allocated_bytes);
        let (start_ns, end_ns) = (tick.start_ns, tick.end_ns(clock));
        self.timeline.push(Timed { start_ns, end_ns, value: tick.into() });
        let rank = self.slowest.partition_point(|slower| slower.cycles >= tick.cycles);
        if rank < SLOWEST_KEPT {
            self.slowest.insert(rank, tick.clone());
            self.slowest.truncate(SLOWEST_KEPT);
        }
        if tick.is_late() {
            if self.late.len() == LATE_KEPT {
                self.late.pop_front();
            }
            self.late.push_back(tick.clone());
        }
        self.recent_bytes += weight(tick);
        while self.recent_bytes > room_bytes && self.recent.len() >= TICKS_FOR_USUAL {
            self.recent_bytes -= self.recent.pop_front().as_ref().map_or(0, weight);
        }
        self.recent.push_back(tick.clone());
    }

    pub fn latest(&self) -> impl Iterator<Item = &Tick> {
        self.recent.range(self.recent.len().saturating_sub(TICKS_FOR_USUAL)..)
    }

    /// Every tick that is kept whole, in no order and some of them twice.
    pub fn kept(&self) -> impl Iterator<Item = &Tick> {
        let worst = self.timeline.entries().iter().map(|entry| &entry.value.worst);
        worst.chain(&self.slowest).chain(&self.late).chain(&self.recent)
    }

    /// The slowest and the late ticks, and `recent` ones, by ascending number.
    pub(super) fn notable_and<'a>(&'a self, recent: impl Iterator<Item = &'a Tick>) -> Vec<Tick> {
        let ticks = self.slowest.iter().chain(&self.late).chain(recent);
        let by_number: BTreeMap<u64, &Tick> = ticks.map(|tick| (tick.number, tick)).collect();
        by_number.into_values().cloned().collect()
    }

    /// The ticks that ran during `window`, as far as they are known.
    pub fn stretch(&self, window: &Range<Time>, clock: Clock) -> Option<Stretch> {
        // Single ticks are looked at only where the timeline is too coarse.
        let entries = self.timeline.within(window);
        let is_coarse = entries.iter().any(|entry| entry.duration_ns() > window.end - window.start);
        let is_recent = self.recent.front().is_some_and(|first| first.start_ns <= window.start);
        if !(is_coarse && is_recent) {
            return self.timeline.merged(window);
        }
        self.recent_in(window, clock).map(Stretch::from).reduce(|mut sum, next| {
            sum.merge(&next);
            sum
        })
    }

    pub fn recent_in(&self, window: &Range<Time>, clock: Clock) -> impl Iterator<Item = &Tick> {
        let first = self.recent.partition_point(|tick| tick.end_ns(clock) < window.start);
        self.recent.range(first..).take_while(|tick| tick.start_ns < window.end)
    }

    pub fn jitter(&self) -> Option<Jitter> {
        let mut gaps: Vec<Nanos> = self.latest().map(|tick| tick.gap_ns).collect();
        gaps.retain(|&gap| gap > Nanos::ZERO);
        gaps.sort_unstable();
        let period_ns = *gaps.get(gaps.len() / 2)?;
        let mut distances: Vec<Nanos> = gaps.iter().map(|gap| gap.abs_diff(period_ns)).collect();
        distances.sort_unstable();
        let p99_ns = distances[(distances.len() * 99).div_ceil(100) - 1];
        Some(Jitter { period_ns, p99_ns })
    }
}
