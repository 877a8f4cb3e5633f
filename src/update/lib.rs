//! What changed in one process. Sources make updates, and everything else is made from them.
//!
//! `stored/schema.rs` says how each of these types is stored. A new field needs a line
//! there, and its default has to mean "not known", because older recordings lack it.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod buckets;
mod census;
mod changes;
mod heap;
mod ids;
pub mod label;
mod observation;
mod observed;
mod process;
mod profile;
mod request;
mod runtime;
mod series;
mod stack_table;
mod stacks;
pub mod stored;
mod summary;
mod threads;
mod tick;
mod timed;
mod tree;

pub use buckets::Buckets;
pub use census::{Census, Holding, Owner, OwnerKey, OwnerKind, Resident};
pub use changes::Changes;
pub use heap::{Heap, HeapCounts, HeapFlaw, Holdings, Mapped, RegionPoint, SiteCounts, SiteId};
pub use ids::{ALL_THREADS, NameId, TaskId, ThreadId};
pub use observation::{
    Activity, Competitor, Convoy, DiskUser, EvidenceKind, Observation, Party, Permission, Portion,
    Role, Standstill, THREADS_NAMED, Wait, WaitKind, threads_in_words,
};
pub use observed::{Cost, Dependant, Observed, helpers_time};
pub use process::{
    Clock, ClockKind, Crash, Killed, LoneScope, Loss, OpenScope, Process, State, Stop, StoppedBy,
    System, Thread,
};
pub use profile::{Profile, ProfileKey, Spent};
pub use request::{Direction, OnThread, Polls, Request, Span, Traffic};
pub use runtime::{FiberGroup, Fibers, Pause};
pub use series::{
    Deadlines, Inference, Kind, LONGEST_SERIES_PAUSE, MANY_SERIES, Magnitude, SeriesId, Slice,
    Totals,
};
pub use stack_table::StackTable;

pub use stacks::{Address, Frame, Module, ModuleId, Stack, StackId, Stacks};
pub use threads::{Limit, OsThread, Resource, ThreadLoad};
pub use tick::{Stretch, Tick, Ticks, Usage};
pub use timed::{Level, Merge, Timed, Track};
pub use tree::{Node, Scope, Tree};

use crate::label::Label;
use profmon_units::Time;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// `totals`, `buckets`, `magnitudes` and `deadlines` add to what came before. Events are new ones. The
/// rest replaces what came before, and is left out while it stays the same.
#[derive(Clone, Debug, Default)]
pub struct Update {
    pub at_ns: Time,
    /// It sums up several updates, so the long time since the one before is no gap.
    pub is_summary: bool,
    pub process: Option<Process>,
    pub clock: Option<Clock>,
    pub system: Option<System>,
    pub os_threads: Option<Vec<OsThread>>,
    /// What threads were doing when the observer last looked, by their ids.
    pub doing: BTreeMap<u32, Party>,
    pub limits: Option<BTreeMap<Resource, Limit>>,
    pub names: BTreeMap<NameId, Name>,
    pub threads: BTreeMap<ThreadId, Thread>,
    pub counters: BTreeMap<NameId, Counter>,
    pub gauges: BTreeMap<NameId, Gauge>,
    pub heap: Option<Heap>,
    pub observed: Option<Observed>,
    pub sites: BTreeMap<SiteId, SiteCounts>,
    /// The sites that call `mmap`. No id is in both.
    pub mapping_sites: BTreeMap<SiteId, SiteCounts>,
    pub stacks: Stacks,
    pub lost: BTreeMap<Loss, u64>,

    pub totals: BTreeMap<SeriesId, Totals>,
    /// By `SeriesId::merged`.
    pub buckets: BTreeMap<SeriesId, Buckets>,
    /// By interval, and by the power of two below the cycles per 1000 elements.
    pub magnitudes: BTreeMap<(NameId, u8), Magnitude>,
    pub deadlines: BTreeMap<SeriesId, Deadlines>,
    /// It adds to what came before.
    pub profile: Profile,

    pub ticks: BTreeMap<SeriesId, Ticks>,
    /// Those of one thread are in the order that they ended.
    pub lone_scopes: Vec<LoneScope>,
    /// What the observer saw of long scopes outside ticks.
    pub observed_scopes: Vec<(ThreadId, Observation)>,
    pub requests: Vec<Request>,
    pub marks: Vec<Mark>,
    pub heap_history: Vec<Timed<Level>>,
    pub region_points: Vec<RegionPoint>,
    /// One replaces an earlier one with the same start, which was not over yet.
    pub pauses: Vec<Timed<Pause>>,
    /// The oldest first.
    pub censuses: Vec<Census>,
    /// Each update has this for as long as a census is being taken.
    pub census_percent: Option<u8>,
    pub cost: Option<Cost>,

    /// Only in a snapshot, the update that holds a whole model.
    pub past: Option<Past>,
}

/// The history that a model has folded from earlier updates.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub tracks: BTreeMap<Track, Vec<Timed<Level>>>,
    pub timelines: BTreeMap<SeriesId, Vec<Timed<Stretch>>>,
    pub slices: BTreeMap<SeriesId, Vec<Timed<Slice>>>,
    pub jitters: BTreeMap<SeriesId, Vec<Timed<Buckets>>>,
    /// The start and end of each time at which nobody was reading.
    pub gaps: Vec<(Time, Time)>,
    pub stops: Vec<Timed<StoppedBy>>,
    pub thread_loads: BTreeMap<u32, Vec<Timed<ThreadLoad>>>,
    pub profiles: Vec<Timed<Profile>>,
    pub holdings: Vec<Timed<Holdings>>,
}

#[derive(Clone, Debug, Default)]
pub struct Name {
    pub text: Label,
    /// The first call site, as `src/parse.rs:41`.
    pub place: Option<Label>,
    /// For a span or a `#[profile]` function: the module or type that holds it, as `shop::users`.
    pub path: Option<Label>,
    /// Set for requests that are timed from sockets.
    pub traffic: Option<Traffic>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Count,
    Bytes,
    BusyNanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counter {
    pub unit: Unit,
    pub total: u64,
}

impl Counter {
    /// The total stops at the top, so from then on nothing is known of what is added.
    pub fn is_at_top(self) -> bool {
        self.total == u64::MAX
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauge {
    pub unit: Unit,
    pub value: GaugeValue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GaugeValue {
    Integer(i64),
    Float(f64),
}

impl Default for GaugeValue {
    fn default() -> Self {
        Self::Integer(0)
    }
}

impl GaugeValue {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Mark {
    pub at_ns: Time,
    pub thread: ThreadId,
    pub text: Label,
}

impl Update {
    /// An update that does not say how its process is means that nothing has changed.
    pub fn is_running(&self) -> bool {
        self.process.as_ref().is_none_or(|process| process.state == State::Running)
    }

    /// Drops the events and the history outside `range`.
    pub fn keep_events_in(&mut self, range: &RangeInclusive<Time>) {
        for ticks in self.ticks.values_mut() {
            ticks.0.retain(|tick| range.contains(&tick.start_ns));
        }
        self.lone_scopes.retain(|scope| range.contains(&scope.start_ns));
        self.observed_scopes.retain(|(_, seen)| range.contains(&seen.start_ns));
        self.requests.retain(|request| range.contains(&request.root.start_ns));
        self.marks.retain(|mark| range.contains(&mark.at_ns));
        self.region_points.retain(|point| range.contains(&point.at_ns));
        self.pauses.retain(|it| it.start_ns <= *range.end() && it.end_ns >= *range.start());
        timed::clip(&mut self.heap_history, range);
        if let Some(past) = &mut self.past {
            past.tracks.values_mut().for_each(|entries| timed::clip(entries, range));
            past.timelines.values_mut().for_each(|entries| timed::clip(entries, range));
            timed::clip(&mut past.stops, range);
            past.slices.values_mut().for_each(|entries| timed::clip(entries, range));
        }
    }

    /// The events alone, with the names and stacks that they need.
    pub fn into_events(self, at_ns: Time) -> Self {
        Self {
            at_ns,
            is_summary: self.is_summary,
            names: self.names,
            stacks: self.stacks,
            ticks: self.ticks,
            lone_scopes: self.lone_scopes,
            observed_scopes: self.observed_scopes,
            requests: self.requests,
            marks: self.marks,
            heap_history: self.heap_history,
            region_points: self.region_points,
            pauses: self.pauses,
            ..Self::default()
        }
    }
}
