//! What is known of one process, folded from its updates into bounded memory.

mod allocator_frames;
mod cause;
mod findings;
mod functions;
mod gaps;
mod growth;
mod heap;
mod heap_functions;
mod history;
mod holdings;
mod jitter;
mod lane;
mod lone_scopes;
mod long_names;
mod merged;
mod profiles;
mod requests;
mod series;
mod sites;
mod snapshot;
mod stack;
mod stalls;
mod threads;
mod tracks;

pub use cause::{
    Cause, CauseDetail, CauseKind, LongPoll, Place, RequestCause, describe_activity, late_causes,
};
pub use findings::{Fact, Finding, Severity, Subject, findings, hangs};
pub use functions::{CallPath, Function, Functions};
pub use gaps::Gaps;
pub use growth::Growth;
pub use heap::is_far_larger;
pub use heap_functions::HeapFunctions;
pub use lane::{Jitter, Lane};
pub use merged::{Branch, Usual};
pub use series::{Percentiles, Series};
pub use sites::{CallSites, Site};
pub use snapshot::Detail;
pub use stack::{NO_STACK, Step, telling};
pub use stalls::{NOTICEABLE_NS, Stalls};
pub use tracks::Tracks;

use crate::label::Label;
use crate::units::{Nanos, Time};
use crate::update::{
    Clock, Counter, Deadlines, Gauge, Heap, HeapCounts, Kind, LONGEST_SERIES_PAUSE, Limit, Loss,
    MANY_SERIES, Magnitude, Mark, Merge, Name, NameId, Node, Observed, OpenScope, OsThread, Party,
    Process, RegionPoint, Resource, SeriesId, SiteId, Slice, StackId, Stacks, State, Stop,
    StoppedBy, System, Thread, ThreadId, Tick, Timed, Totals, Track, Tree, Update,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// Lanes share this much memory for their latest ticks.
const RECENT_TICK_BYTES: usize = 3 << 20;
const STOPS_KEPT: usize = 1024;
const MARKS_KEPT: usize = 4096;
const REGION_POINTS_KEPT: usize = 4096;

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
    pub requests: requests::Requests,
    pub stacks: Stacks,
    pub observed: Observed,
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
    /// Lanes keep only the few recent ticks that say what is usual.
    pub is_frugal: bool,
    /// If it was made from summaries, the longest time that one of them sums up.
    pub step_ns: Option<Nanos>,
    /// The time of the latest update with scopes, if that had more than `MANY_SERIES` series.
    pub many_scopes_read_ns: Option<Time>,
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
}

impl Model {
    pub fn apply(&mut self, update: &Update) {
        let period = self.now_ns..update.at_ns.max(self.now_ns);
        let (before, series_before) = (self.readings(), self.series.len());
        self.now_ns = period.end;
        let follows_gap = update.follows_gap(period.start);
        if follows_gap {
            self.gaps.add(period.clone());
        }
        if update.is_summary {
            self.step_ns = self.step_ns.max(Some(period.end - period.start));
        }
        self.apply_values(update);
        self.follow_stop();
        self.apply_totals(update, period.start);
        self.profiles.add(&update.profile, self.now_ns);
        self.apply_events(update, &period);
        // A rate needs a reading from just before, which the first update and one after a gap lack.
        let is_continuous = period.start > Time::ZERO && !follows_gap;
        let after = self.readings();
        self.tracks.follow(&period, is_continuous.then_some(&before), &after);
        if let Some(past) = &update.past {
            self.restore(past);
        }
        if self.series.len() != series_before || !update.names.is_empty() {
            self.long_names = long_names::of(self.series.keys().copied(), &self.names);
        }
    }

    fn apply_values(&mut self, update: &Update) {
        if let Some(process) = &update.process {
            self.process = process.clone();
        }
        if let Some(os_threads) = &update.os_threads {
            self.os_threads.clone_from(os_threads);
            self.thread_loads.add(os_threads, self.now_ns);
            let living: BTreeSet<u32> = os_threads.iter().map(|thread| thread.tid).collect();
            self.doing.retain(|tid, _| living.contains(tid));
        }
        self.doing.extend(update.doing.clone());
        if let Some(limits) = &update.limits {
            self.limits.clone_from(limits);
        }
        if let Some(observed) = &update.observed {
            self.observed.clone_from(observed);
        }
        if update.heap.is_some() {
            self.heap.clone_from(&update.heap);
        }
        self.clock = update.clock.unwrap_or(self.clock);
        self.system = update.system.unwrap_or(self.system);
        self.names.extend(update.names.clone());
        self.threads.extend(update.threads.clone());
        self.counters.extend(&update.counters);
        self.gauges.extend(&update.gauges);
        self.stacks.extend(&update.stacks);
        self.sites.apply(&update.sites, &update.stacks, &self.stacks, self.now_ns);
        self.mappings.apply(&update.mapping_sites, &update.stacks, &self.stacks, self.now_ns);
        if !update.sites.is_empty() {
            self.holdings.add(self.sites.counts(), self.now_ns);
        }
        self.lost.extend(&update.lost);
    }

    /// A stop that one reading alone has seen, as under `strace`, has no length and is not kept.
    fn follow_stop(&mut self) {
        let Some(stop) = self.stop().filter(|stop| stop.since_ns < self.now_ns) else { return };
        let start_ns = stop.since_ns.max(self.part.as_ref().map_or(Time::ZERO, |it| it.from_ns));
        if self.stops.back().is_some_and(|last| last.end_ns >= start_ns) {
            self.stops.pop_back();
        }
        let entry = Timed { start_ns, end_ns: self.now_ns, value: stop.by };
        append_bounded(&mut self.stops, &[entry], STOPS_KEPT);
    }

    /// What keeps the process from running now, if anything does.
    pub fn stop(&self) -> Option<Stop> {
        self.process.stop.filter(|stop| self.is_running() && stop.since_ns <= self.now_ns)
    }

    fn apply_totals(&mut self, update: &Update, start_ns: Time) {
        let mut slices: BTreeMap<SeriesId, Slice> = BTreeMap::new();
        for (id, totals) in &update.totals {
            self.totals.entry(*id).or_default().merge(totals);
            slices.entry(id.merged()).or_default().totals.merge(totals);
        }
        for (id, buckets) in &update.buckets {
            slices.entry(id.merged()).or_default().buckets.merge(buckets);
        }
        // A screen reads that many scopes only now and then, and their totals are of all the time since.
        let mut scopes_start_ns = start_ns;
        if update.totals.keys().any(|id| id.kind == Kind::Scope) {
            let now_ns = (update.totals.len() > MANY_SERIES).then_some(self.now_ns);
            let before = std::mem::replace(&mut self.many_scopes_read_ns, now_ns);
            scopes_start_ns =
                before.filter(|&it| start_ns - it <= LONGEST_SERIES_PAUSE).unwrap_or(start_ns);
        }
        let count = self.series.len().max(slices.len());
        for (id, value) in slices {
            let series = self.series.entry(id).or_default();
            let start_ns = if id.kind == Kind::Scope { scopes_start_ns } else { start_ns };
            series.add(Timed { start_ns, end_ns: self.now_ns, value }, count);
            if self.part.as_ref().is_some_and(|part| part.from_ns > Time::ZERO) {
                series::narrow_extremes(&mut series.whole);
            }
        }
        for (key, magnitude) in &update.magnitudes {
            self.magnitudes.entry(*key).or_default().merge(magnitude);
        }
        for (id, deadlines) in &update.deadlines {
            self.lanes.entry(*id).or_default().deadlines.merge(deadlines);
        }
    }

    fn apply_events(&mut self, update: &Update, period: &Range<Time>) {
        let lanes = self.lanes.len();
        let room_bytes =
            if self.is_frugal { 0 } else { RECENT_TICK_BYTES / self.lanes.len().max(1) };
        for (id, ticks) in &update.ticks {
            let lane = self.lanes.entry(*id).or_default();
            ticks.0.iter().for_each(|tick| lane.add(tick, self.clock, room_bytes, lanes));
            // The first update has ticks from before anybody was reading.
            if period.start > Time::ZERO {
                self.jitters.entry(*id).or_default().add(&ticks.0, lane, period);
            }
        }
        self.lone_scopes.add(&update.lone_scopes);
        self.requests.add(&update.requests, &update.observed_scopes);
        append_bounded(&mut self.marks, &update.marks, MARKS_KEPT);
        append_bounded(&mut self.region_points, &update.region_points, REGION_POINTS_KEPT);
        self.tracks.add_events(update);
    }

    /// Makes this the model of a part that begins at `from_ns`, with totals that count from now.
    pub fn count_from_here(&mut self, from_ns: Time, has_totals: bool) {
        self.part = Some(Part {
            from_ns,
            has_totals,
            has_gap_at_edge: false,
            lost: self.lost.clone(),
            cpu_ns: self.system.cpu_ns.unwrap_or(Nanos::ZERO),
            heap: self.heap.as_ref().map(Heap::counts).unwrap_or_default(),
            counters: self.counters.clone(),
        });
        self.totals.values_mut().for_each(|totals| *totals = Totals::default());
        self.series.values_mut().for_each(|series| *series = Series::default());
        self.magnitudes.clear();
        self.step_ns = None;
        self.jitters.clear();
        self.profiles = profiles::Profiles::default();
        self.sites.count_from_here();
        self.mappings.count_from_here();
        for Lane { deadlines, .. } in self.lanes.values_mut() {
            *deadlines = Deadlines {
                budget_ns: deadlines.budget_ns,
                period_ns: deadlines.period_ns,
                inferred: deadlines.inferred,
                is_sampled: deadlines.is_sampled,
                ..Deadlines::default()
            };
        }
    }

    pub fn forget_detail(&mut self) {
        (self.sites, self.stacks, self.tracks, self.profiles, self.lone_scopes) =
            Default::default();
        (self.mappings, self.holdings, self.requests) = Default::default();
        let note = "History and call sites were dropped to save memory. A recording keeps them.";
        self.process.notes.push(note.into());
    }

    fn readings(&self) -> tracks::Readings {
        let gauges = self.gauges.iter().map(|(id, it)| (Track::Gauge(*id), it.value.as_f64()));
        let resident = self.system.resident_bytes.map(|bytes| (Track::Resident, bytes as f64));
        let counters = self.counters.iter().filter(|(_, it)| !it.is_at_top());
        let counters = counters.map(|(id, it)| (Track::Counter(*id), it.total));
        let cpu = self.system.cpu_ns.map(|ns| (Track::Cpu, ns.0));
        let heap = self.heap.as_ref().map(|heap| (Track::Allocations, heap.counts().allocations));
        tracks::Readings {
            levels: gauges.chain(resident).collect(),
            totals: counters.chain(cpu).chain(heap).collect(),
        }
    }

    pub fn name(&self, id: NameId) -> Label {
        let text = self.long_names.get(&id).or_else(|| Some(&self.names.get(&id)?.text));
        text.cloned().unwrap_or_else(|| "(unknown)".into())
    }

    /// A copy in which the series that answer to `typed` are one series of that name: `list` adds
    /// up `users::list` and `orders::list`. `None` if the copy would be no different.
    pub fn with_one_series(&self, kind: Kind, typed: &str) -> Option<Self> {
        let answers = |id: &SeriesId| {
            self.names.get(&id.name).is_some_and(|name| long_names::answers_to(name, typed))
        };
        let ids: Vec<_> = self.series_of(kind).map(|(id, _)| id).filter(answers).collect();
        let (first, others) = ids.split_first()?;
        if others.is_empty() && self.name(first.name).raw() == typed {
            return None;
        }
        let mut model = self.clone();
        model.long_names.insert(first.name, typed.into());
        for other in others {
            let series = model.series.remove(other)?;
            model.series.get_mut(first)?.whole.merge(&series.whole);
            for (&(_, power), it) in self.magnitudes.range((other.name, 0)..=(other.name, u8::MAX))
            {
                model.magnitudes.entry((first.name, power)).or_default().merge(it);
            }
        }
        Some(model)
    }

    pub fn thread_name(&self, id: ThreadId) -> Label {
        self.threads.get(&id).map_or_else(|| "(unknown)".into(), |thread| thread.name.clone())
    }

    /// The whole stack, innermost first.
    pub fn stack(&self, id: StackId) -> Vec<Step<'_>> {
        stack::steps(&self.stacks, id)
    }

    /// Innermost first, without the allocator's frames. It is empty for the site of the stacks
    /// that could not be read or kept.
    pub fn site_stack(&self, id: SiteId) -> Vec<Step<'_>> {
        let sites =
            if self.mappings.counts().contains_key(&id) { &self.mappings } else { &self.sites };
        sites.stack(id, &self.stacks)
    }

    /// As `plan › load_map`.
    pub fn path(&self, names: impl IntoIterator<Item = NameId>) -> String {
        names.into_iter().map(|name| self.name(name).to_string()).collect::<Vec<_>>().join(" › ")
    }

    pub fn series_of(&self, kind: Kind) -> impl Iterator<Item = (SeriesId, &Series)> {
        self.series.iter().filter(move |(id, _)| id.kind == kind).map(|(id, series)| (*id, series))
    }

    /// False for a range of which only events and history are known.
    pub fn has_totals(&self) -> bool {
        self.part.as_ref().is_none_or(|part| part.has_totals)
    }

    pub fn require_totals(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.has_totals(),
            "totals for a range are known only where it was recorded; leave out --from and --to, \
             or choose a range inside a recording"
        );
        Ok(())
    }

    /// What the counter has counted in the time that the model covers.
    pub fn counted(&self, name: NameId) -> Option<u64> {
        let before = self.part.as_ref().and_then(|part| part.counters.get(&name));
        let now = self.counters.get(&name).filter(|_| self.has_totals())?;
        let before = before.map_or(0, |before| before.total);
        (before == 0 || !now.is_at_top()).then(|| now.total.saturating_sub(before))
    }

    /// What was lost in the time that the model covers. Where that time is not known, as for damage
    /// to a recording, it is all that the run has lost.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        let part = self.part.as_ref().filter(|part| part.has_totals);
        self.lost.iter().map(move |(&kind, &count)| {
            let before =
                part.and_then(|it| it.lost.get(&kind)).filter(|_| kind != Loss::DamagedBlocks);
            (kind, count.saturating_sub(before.copied().unwrap_or(0)))
        })
    }

    /// In the time that the model covers.
    pub fn cpu_ns(&self) -> Option<Nanos> {
        let now = self.system.cpu_ns.filter(|_| self.has_totals())?;
        Some(now - self.part.as_ref().map_or(Nanos::ZERO, |part| part.cpu_ns))
    }

    /// The lane's jitter in `window`. Where too few ticks were watched, it is that of the latest.
    pub fn jitter(&self, lane: SeriesId, window: &Range<Time>) -> Option<Jitter> {
        // A summary keeps the worst ticks, which are no fair sample.
        let latest = self.lanes.get(&lane).filter(|_| self.step_ns.is_none())?.jitter()?;
        let watched_ns = self.jitters.get(&lane).and_then(|jitters| jitters.p99_ns(window));
        Some(Jitter { p99_ns: watched_ns.unwrap_or(latest.p99_ns), ..latest })
    }

    /// Whether ticks and scopes know what they allocate.
    pub fn has_heap_in_scopes(&self) -> bool {
        self.heap.as_ref().is_some_and(|heap| heap.is_known_to_scopes)
    }

    /// As `control on main`.
    pub fn lane_name(&self, id: SeriesId) -> String {
        format!("{} on {}", self.lane_title(id), self.thread_name(id.thread))
    }

    /// The lane's name without its thread, marked if the lane is inferred.
    pub fn lane_title(&self, id: SeriesId) -> String {
        let is_inferred = self.lanes.get(&id).is_some_and(|it| it.deadlines.inferred.is_some());
        format!("{}{}", self.name(id.name), if is_inferred { " (inferred)" } else { "" })
    }

    /// Whether it ended in a gap without noting its last totals, as a probe does at an exit.
    pub fn has_ended_unseen(&self) -> bool {
        let has_last_totals = self.is_running()
            || self.process.has_probe && matches!(self.process.state, State::Exited(Some(_)));
        !has_last_totals && self.gaps.all().last().is_some_and(|gap| gap.end >= self.now_ns)
    }

    pub fn is_running(&self) -> bool {
        self.process.state == State::Running
    }

    /// The lane's tick that has not ended, followed by the scopes that are open inside it.
    pub fn open_tick(&self, lane: SeriesId) -> Option<&[OpenScope]> {
        let open = &self.threads.get(&lane.thread)?.open;
        Some(&open[open.iter().position(|scope| scope.is_tick && scope.name == lane.name)?..])
    }

    /// The lane's open tick as if it ended now, with the scopes that are open inside it.
    pub fn unfinished_tick(&self, lane: SeriesId) -> Option<Tick> {
        let (tick, inside) = self.open_tick(lane)?.split_first()?;
        let end_ns = self.threads.get(&lane.thread)?.panicked_at_ns.unwrap_or(self.now_ns);
        let cycles = |from_ns: Time, to_ns: Time| self.clock.cycles(to_ns - from_ns);
        let node = |(depth, scope): (usize, &OpenScope)| Node {
            name: scope.name,
            depth: depth as u8,
            start: cycles(tick.start_ns, scope.start_ns),
            cycles: cycles(scope.start_ns, end_ns),
            ..Node::default()
        };
        let nodes: Vec<Node> = inside.iter().enumerate().rev().map(node).collect();
        Some(Tick {
            number: self.totals.get(&lane).map_or(0, |totals| totals.count).saturating_add(1),
            start_ns: tick.start_ns,
            wall_offset_us: self.clock.wall_offset_us,
            cycles: cycles(tick.start_ns, end_ns),
            tree: Tree::new(&nodes, Vec::new()),
            ..Tick::default()
        })
    }
}

fn append_bounded<T: Clone>(kept: &mut VecDeque<T>, new: &[T], capacity: usize) {
    let new = &new[new.len().saturating_sub(capacity)..];
    kept.drain(..(kept.len() + new.len()).saturating_sub(capacity));
    kept.extend(new.iter().cloned());
}
