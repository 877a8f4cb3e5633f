//! The totals of scopes, intervals and ticks. Durations are in cycles.

use super::{ALL_THREADS, Buckets, Merge, NameId, ThreadId};
use profmon_units::{Cycles, Nanos};
use serde::{Deserialize, Serialize};

/// If more series than this change in one update, a screen reads the scopes less often: up to this long apart.
pub const MANY_SERIES: usize = 1000;
pub const LONGEST_SERIES_PAUSE: Nanos = profmon_units::SECOND.times(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    #[default]
    Tick,
    Scope,
    Interval,
    /// An interval's cycles per 1000 elements.
    PerElement,
    /// How late the ticks of a lane with a period started.
    LateBy,
}

impl Kind {
    /// Whether the values are how long something took, and not a figure derived from that.
    pub fn is_duration(self) -> bool {
        matches!(self, Self::Tick | Self::Scope | Self::Interval)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Tick | Self::LateBy => "tick",
            Self::Scope => "scope",
            Self::Interval | Self::PerElement => "interval",
        }
    }
}

/// One name's durations on one thread. Of the kind `Tick`, it is a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesId {
    pub kind: Kind,
    pub name: NameId,
    pub thread: ThreadId,
}

impl SeriesId {
    /// The series whose histogram this one counts in: lanes stay apart, the rest share by name.
    pub fn merged(self) -> Self {
        if self.is_of_lane() { self } else { Self { thread: ALL_THREADS, ..self } }
    }

    pub fn is_of_lane(self) -> bool {
        matches!(self.kind, Kind::Tick | Kind::LateBy)
    }

    /// The series of how late this lane's ticks started.
    pub fn late_by(self) -> Self {
        Self { kind: Kind::LateBy, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub count: u64,
    pub cycles: Cycles,
    pub own_cycles: Cycles,
    /// Of the whole run, as is `max`.
    pub min: Cycles,
    pub max: Cycles,
    pub elements: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

impl Totals {
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            count: with(self.count, other.count),
            cycles: Cycles(with(self.cycles.0, other.cycles.0)),
            own_cycles: Cycles(with(self.own_cycles.0, other.own_cycles.0)),
            elements: with(self.elements, other.elements),
            allocations: with(self.allocations, other.allocations),
            allocated_bytes: with(self.allocated_bytes, other.allocated_bytes),
            ..self
        }
    }
}

impl Merge for Totals {
    fn merge(&mut self, later: &Self) {
        let min = [*self, *later].iter().filter(|part| part.count > 0).map(|part| part.min).min();
        let sum = self.combine(*later, u64::saturating_add);
        *self = Self { min: min.unwrap_or(Cycles::ZERO), max: self.max.max(later.max), ..sum };
    }
}

/// A series over some stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    pub totals: Totals,
    pub buckets: Buckets,
}

impl Merge for Slice {
    fn merge(&mut self, later: &Self) {
        self.totals.merge(&later.totals);
        self.buckets.merge(&later.buckets);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Magnitude {
    pub count: u64,
    pub cycles: Cycles,
    pub elements: u64,
}

impl Merge for Magnitude {
    fn merge(&mut self, later: &Self) {
        self.count = self.count.saturating_add(later.count);
        self.cycles += later.cycles;
        self.elements = self.elements.saturating_add(later.elements);
    }
}

/// How the ticks of a lane are timed, if the program does not mark them itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inference {
    /// By reading the thread's state in `/proc` every few milliseconds.
    #[default]
    Polling,
    Breakpoints,
    Tracepoints,
}

impl Inference {
    pub fn word(self) -> &'static str {
        match self {
            Self::Polling => "polling",
            Self::Breakpoints => "breakpoints",
            Self::Tracepoints => "tracepoints",
        }
    }
}

/// A lane's limits, and how it kept them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadlines {
    pub budget_ns: Option<Nanos>,
    pub period_ns: Option<Nanos>,
    /// Ticks that were over budget or started late.
    pub late: u64,
    pub late_starts: u64,
    pub missed_periods: u64,
    /// The most that one tick allocated. In an update, 0 unless it has risen.
    pub max_allocations: u64,
    pub max_allocated_bytes: u64,
    /// None for a lane that the program marks.
    pub inferred: Option<Inference>,
    /// Not every tick was timed, so the count and the histogram of the short ones are estimates.
    pub is_sampled: bool,
}

impl Deadlines {
    pub fn since(self, earlier: Self) -> Self {
        let if_risen = |now: u64, before: u64| if now > before { now } else { 0 };
        Self {
            late: self.late.saturating_sub(earlier.late),
            late_starts: self.late_starts.saturating_sub(earlier.late_starts),
            missed_periods: self.missed_periods.saturating_sub(earlier.missed_periods),
            max_allocations: if_risen(self.max_allocations, earlier.max_allocations),
            max_allocated_bytes: if_risen(self.max_allocated_bytes, earlier.max_allocated_bytes),
            ..self
        }
    }
}

impl Merge for Deadlines {
    fn merge(&mut self, later: &Self) {
        *self = Self {
            late: self.late.saturating_add(later.late),
            late_starts: self.late_starts.saturating_add(later.late_starts),
            missed_periods: self.missed_periods.saturating_add(later.missed_periods),
            max_allocations: self.max_allocations.max(later.max_allocations),
            max_allocated_bytes: self.max_allocated_bytes.max(later.max_allocated_bytes),
            ..*later
        };
    }
}
