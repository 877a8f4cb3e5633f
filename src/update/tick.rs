//! Single ticks.

use super::observation::Observation;
use super::{Clock, Merge, Tree};
use profmon_units::{Cycles, Nanos, Time, WallTime};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tick {
    /// From 1, in its lane.
    pub number: u64,
    pub start_ns: Time,
    /// Since the start of the tick before; 0 for the first.
    pub gap_ns: Nanos,
    /// As `Clock::wall_offset_us` was during this tick.
    pub wall_offset_us: i64,
    pub over_budget: bool,
    /// It started more than half a period late.
    pub started_late: bool,
    /// How far the gap exceeded the lane's period. None without a period, and for the first tick.
    pub late_by: Option<Cycles>,
    pub scopes_left_out: u32,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub usage: Option<Usage>,
    pub cycles: Cycles,
    pub tree: Tree,
    /// What the observer saw of a slow tick, and of a few usual ones.
    pub observed: Option<Arc<Observation>>,
    /// What it saw of the time by which the tick started late.
    pub observed_start: Option<Arc<Observation>>,
}

/// What the operating system counted for the thread during a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub minor_faults: u32,
    pub major_faults: u32,
    pub waits: u32,
    pub preemptions: u32,
    /// In a lane of quick ticks, the figures are estimates of what a slow one used beyond the usual.
    pub is_estimated_excess: bool,
    /// The pause after this tick is kept out of later estimates, so it may be unlike the others.
    pub is_pause_isolated: bool,
    pub cpu_ns: Nanos,
}

impl Tick {
    pub fn measured_usage(&self) -> Option<Usage> {
        self.usage.filter(|usage| !usage.is_estimated_excess)
    }

    pub fn is_late(&self) -> bool {
        self.over_budget || self.started_late
    }

    pub fn late_by_ns(&self, clock: Clock) -> Option<Nanos> {
        self.late_by.map(|cycles| clock.ns(cycles))
    }

    /// The tick's duration, or the delay of a late start if that is longer.
    pub fn stall(&self) -> Cycles {
        self.late_by.filter(|_| self.started_late).unwrap_or_default().max(self.cycles)
    }

    pub fn end_ns(&self, clock: Clock) -> Time {
        self.start_ns + clock.ns(self.cycles)
    }

    pub fn time_of_day(&self) -> WallTime {
        let clock = Clock { wall_offset_us: self.wall_offset_us, ..Clock::default() };
        clock.wall_time(self.start_ns)
    }
}

/// A lane's ticks, by ascending number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ticks(pub Vec<Tick>);

/// Ticks that follow each other, of which the worst is kept whole.
#[derive(Clone, Debug, Default)]
pub struct Stretch {
    pub late: u64,
    pub longest_cycles: Cycles,
    /// The late tick with the longest stall, or else the longest tick.
    pub worst: Tick,
}

impl From<&Tick> for Stretch {
    fn from(tick: &Tick) -> Self {
        Self { late: tick.is_late().into(), longest_cycles: tick.cycles, worst: tick.clone() }
    }
}

impl Merge for Stretch {
    fn merge(&mut self, later: &Self) {
        self.late = self.late.saturating_add(later.late);
        self.longest_cycles = self.longest_cycles.max(later.longest_cycles);
        let badness = |tick: &Tick| (tick.is_late(), tick.stall());
        if badness(&later.worst) > badness(&self.worst) {
            self.worst = later.worst.clone();
        }
    }
}
