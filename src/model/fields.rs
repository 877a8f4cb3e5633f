//! What a model holds. `fold.rs` changes it, and `queries.rs` answers questions about it.

use super::censuses::Censuses;
use super::gaps::Gaps;
use super::lane::Lane;
use super::series::Series;
use super::sites::CallSites;
use super::standing::Standing;
use super::tracks::Tracks;
use super::{holdings, jitter, lone_scopes, long_names, profiles, requests, threads};
use profmon_units::{Nanos, Time};
use profmon_update::{
    Clock, Counter, Gauge, Heap, HeapCounts, Limit, Loss, Magnitude, Mark, Name, NameId, Observed,
    OsThread, Party, Process, RegionPoint, Resource, SeriesId, Stacks, StoppedBy, System, Thread,
    ThreadId, Timed, Totals,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// The time of the latest update.
    pub now_ns: Time,
    pub process: Process,
    pub clock: Clock,
    pub system: System,
    pub os_threads: Vec<OsThread>,
    pub thread_loads: threads::ThreadLoads,
    /// What each thread was doing when the observer last looked, by its id.
    pub doing: BTreeMap<u32, Party>,
    pub limits: BTreeMap<Resource, Limit>,
    pub names: BTreeMap<NameId, Name>,
    pub long_names: long_names::LongNames,
    pub threads: BTreeMap<ThreadId, Thread>,
    pub counters: BTreeMap<NameId, Counter>,
    pub gauges: BTreeMap<NameId, Gauge>,
    /// None if the target counts no heap.
    pub heap: Option<Heap>,
    pub sites: CallSites,
    pub holdings: holdings::HoldingsHistory,
    /// The sites that call `mmap`.
    pub mappings: CallSites,
    pub censuses: Censuses,
    pub requests: requests::Requests,
    pub stacks: Stacks,
    pub observed: Observed,
    pub cost: Option<profmon_update::Cost>,
    pub profiles: profiles::Profiles,
    pub lost: BTreeMap<Loss, u64>,
    /// For each thread by itself.
    pub totals: BTreeMap<SeriesId, Totals>,
    /// By `SeriesId::merged`.
    pub series: BTreeMap<SeriesId, Series>,
    pub magnitudes: BTreeMap<(NameId, u8), Magnitude>,
    pub lanes: BTreeMap<SeriesId, Lane>,
    pub jitters: BTreeMap<SeriesId, jitter::Jitters>,
    pub lone_scopes: lone_scopes::LoneScopes,
    pub marks: VecDeque<Mark>,
    pub region_points: VecDeque<RegionPoint>,
    pub tracks: Tracks,
    pub gaps: Gaps,
    /// The latest times at which the process was stopped, with the one that goes on now.
    pub stops: VecDeque<Timed<StoppedBy>>,
    /// In the order of their starts.
    pub pauses: Vec<Timed<profmon_update::Pause>>,
    /// Lanes keep only the few recent ticks that say what is usual.
    pub is_frugal: bool,
    /// These stay whole after they have ended, however many others end.
    pub needed_threads: BTreeSet<ThreadId>,
    /// If it was made from summaries, the longest time that one of them sums up.
    pub step_ns: Option<Nanos>,
    /// The time of the latest update with scopes, if that had more than `MANY_SERIES` series.
    pub many_scopes_read_ns: Option<Time>,
    /// The processes of its server, itself included. They are set by whoever has all their models.
    pub workers: Arc<[Standing]>,
    /// Set if the model covers only a part of the run.
    pub part: Option<Part>,
}

/// A part of the run, and the running totals at its start.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub from_ns: Time,
    pub has_totals: bool,
    /// Whether the part begins or ends inside a gap. Its totals then leave that gap out.
    pub has_gap_at_edge: bool,
    pub lost: BTreeMap<Loss, u64>,
    pub cpu_ns: Nanos,
    pub heap: HeapCounts,
    pub counters: BTreeMap<NameId, Counter>,
    /// None unless the threads were read just as the part began.
    pub os_threads: Option<BTreeMap<u32, OsThread>>,
}
