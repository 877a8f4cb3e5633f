//! The ticks of one name on one thread.

use super::history::History;
use profmon_units::{Cycles, MILLISECOND, Nanos, Time};
use profmon_update::{Clock, Deadlines, Merge, Stretch, Tick, Timed};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// The usual tick is taken from this many of the latest, which a lane always keeps.
pub const TICKS_FOR_USUAL: usize = 128;
/// The length of the rankings of the slowest ticks and of the worst starts.
const RANKED: usize = 8;
const STRETCHES_OF_ALL: usize = 1 << 15;
const LATE_KEPT: usize = 256;
/// This many of the kept late ticks are chosen by their overrun, and the rest for being the latest.
const LATE_KEPT_BY_SIZE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Lane {
    pub deadlines: Deadlines,
    /// By ascending number, as is `late`.
    pub recent: VecDeque<Tick>,
    pub late: VecDeque<Tick>,
    /// The slowest first.
    pub slowest: Vec<Tick>,
    /// The ticks that started after they were due, the latest-starting first.
    pub worst_starts: Vec<Tick>,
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
    let observed = tick.observed.iter().chain(&tick.observed_start);
    size_of::<Tick>() + tick.tree.size() + observed.map(|it| it.size()).sum::<usize>()
}

/// Puts the tick into a ranking that has the largest first, if it is large enough.
fn rank(ranking: &mut Vec<Tick>, tick: &Tick, size: fn(&Tick) -> Option<Cycles>) {
    let place = ranking.partition_point(|larger| size(larger) >= size(tick));
    if place < RANKED {
        ranking.insert(place, tick.clone());
        ranking.truncate(RANKED);
    }
}

impl Lane {
    /// Keeps recent ticks in about `room_bytes`. `lanes` is how many the model has.
    pub(super) fn add(&mut self, tick: &Tick, clock: Clock, room_bytes: usize, lanes: usize) {
        if self.recent.back().is_some_and(|last| last.number >= tick.number) {
            return;
        }
        let mut tick = tick.clone();
        if tick.started_late && tick.late_by.is_none() {
            // Version 1 of both formats has only the gap.
            tick.late_by =
                self.deadlines.period_ns.map(|period| clock.cycles(tick.gap_ns - period));
        }
        self.deadlines.max_allocations = self.deadlines.max_allocations.max(tick.allocations);
        self.deadlines.max_allocated_bytes =
            self.deadlines.max_allocated_bytes.max(tick.allocated_bytes);
        let (start_ns, end_ns) = (tick.start_ns, tick.end_ns(clock));
        self.timeline.push_within(
            STRETCHES_OF_ALL / lanes.max(1).next_power_of_two(),
            Timed { start_ns, end_ns, value: Stretch::from(&tick) },
        );
        rank(&mut self.slowest, &tick, |tick| Some(tick.cycles));
        if tick.late_by > Some(Cycles::ZERO) {
            rank(&mut self.worst_starts, &tick, |tick| tick.late_by);
        }
        if tick.is_late() {
            self.keep_late(&tick, clock);
        }
        self.recent_bytes += weight(&tick);
        while self.recent_bytes > room_bytes && self.recent.len() >= TICKS_FOR_USUAL {
            self.recent_bytes -= self.recent.pop_front().as_ref().map_or(0, weight);
        }
        self.recent.push_back(tick);
    }

    /// Makes room by dropping the smallest of the oldest, so a flood of slightly late ticks cannot
    /// push out a few that were very late.
    fn keep_late(&mut self, tick: &Tick, clock: Clock) {
        if self.late.len() == LATE_KEPT {
            let oldest = self.late.range(..=LATE_KEPT_BY_SIZE).enumerate();
            let smallest = oldest.min_by_key(|(_, tick)| self.overrun_ns(tick, clock));
            self.late.remove(smallest.map_or(0, |(index, _)| index));
        }
        self.late.push_back(tick.clone());
    }

    /// How far a late tick was over its budget or how late it started, whichever is more.
    pub fn overrun_ns(&self, tick: &Tick, clock: Clock) -> Nanos {
        let limit_ns = self.deadlines.budget_ns.or(self.deadlines.period_ns);
        let over_ns = limit_ns.map(|limit_ns| clock.ns(tick.cycles) - limit_ns);
        over_ns.max(tick.late_by_ns(clock).filter(|_| tick.started_late)).unwrap_or_default()
    }

    /// The slowest tick or the worst late start, whichever lost more time.
    pub fn worst(&self) -> Option<&Tick> {
        let slowest = self.slowest.first()?;
        let Some(start) = self.worst_starts.first().filter(|tick| tick.started_late) else {
            return Some(slowest);
        };
        let mut durations: Vec<Cycles> = self.latest().map(|tick| tick.cycles).collect();
        durations.sort_unstable();
        let usual = durations.get(durations.len() / 2).copied().unwrap_or_default();
        let (excess, late_by) = (slowest.cycles - usual, start.late_by.unwrap_or_default());
        // A long tick makes the next one late, and is then the tick to look at.
        let is_cause = start.number.wrapping_sub(slowest.number) == 1 && excess >= late_by / 2;
        Some(if excess >= late_by || is_cause { slowest } else { start })
    }

    pub fn latest(&self) -> impl Iterator<Item = &Tick> {
        self.recent.range(self.recent.len().saturating_sub(TICKS_FOR_USUAL)..)
    }

    /// Every tick that is kept whole, in no order and some of them twice.
    pub fn kept(&self) -> impl Iterator<Item = &Tick> {
        let worst = self.timeline.entries().iter().map(|entry| &entry.value.worst);
        worst.chain(self.notable()).chain(&self.recent)
    }

    fn notable(&self) -> impl Iterator<Item = &Tick> {
        self.slowest.iter().chain(&self.worst_starts).chain(&self.late)
    }

    /// The slowest ticks, the worst starts, the late ticks and `recent` ones, by ascending number.
    pub(super) fn notable_and<'a>(&'a self, recent: impl Iterator<Item = &'a Tick>) -> Vec<Tick> {
        let ticks = self.notable().chain(recent);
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
