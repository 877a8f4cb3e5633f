//! Folds updates into a model.

use super::fields::{Model, Part};
use super::lane::Lane;
use super::series::{self, Series};
use super::{long_names, profiles, tracks};
use profmon_units::{Nanos, Time};
use profmon_update::{
    Deadlines, Heap, Kind, LONGEST_SERIES_PAUSE, MANY_SERIES, Merge, SeriesId, Slice, Timed,
    Totals, Track, Update,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// Lanes share this much memory for their latest ticks.
const RECENT_TICK_BYTES: usize = 3 << 20;
const STOPS_KEPT: usize = 1024;
const PAUSES_KEPT: usize = 4096;
const MARKS_KEPT: usize = 4096;
const REGION_POINTS_KEPT: usize = 4096;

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
        // This comes first, so that whoever looks at this update finds all its threads in the model.
        self.add_up_ended_threads();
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
        if update.cost.is_some() {
            self.cost.clone_from(&update.cost);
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
        update.censuses.iter().for_each(|census| self.censuses.add(census));
        self.censuses.percent = update.census_percent;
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
        update.pauses.iter().for_each(|pause| self.add_pause(pause.clone()));
    }

    /// Once there are too many, the shortest of the older half gives way.
    fn add_pause(&mut self, pause: Timed<profmon_update::Pause>) {
        match self.pauses.binary_search_by_key(&pause.start_ns, |it| it.start_ns) {
            Ok(index) => self.pauses[index] = pause,
            Err(index) => self.pauses.insert(index, pause),
        }
        if self.pauses.len() > PAUSES_KEPT {
            let shortest =
                (0..PAUSES_KEPT / 2).min_by_key(|index| self.pauses[*index].duration_ns());
            self.pauses.remove(shortest.unwrap_or(0));
        }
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
            os_threads: None,
        });
        self.totals.values_mut().for_each(|totals| *totals = Totals::default());
        self.series.values_mut().for_each(|series| *series = Series::default());
        self.magnitudes.clear();
        self.pauses.retain(|pause| pause.end_ns >= from_ns);
        self.step_ns = None;
        self.jitters.clear();
        self.profiles = profiles::Profiles::default();
        self.censuses.first = None;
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

    /// For a model that has had only its first update: forgets what happened before that. The
    /// latest ticks stay, since they say what is usual and since when a lane has been silent.
    pub fn forget_the_past(&mut self) {
        self.count_from_here(self.now_ns, true);
        let os_threads = self.os_threads.iter().map(|thread| (thread.tid, thread.clone()));
        self.part.iter_mut().for_each(|part| part.os_threads = Some(os_threads.clone().collect()));
        for lane in self.lanes.values_mut() {
            (lane.late, lane.slowest, lane.worst_starts, lane.timeline) = Default::default();
        }
        (self.requests, self.marks, self.lone_scopes, self.region_points) = Default::default();
        self.tracks = tracks::Tracks::default();
        let readings = self.readings();
        self.tracks.follow(&(self.now_ns..self.now_ns), None, &readings);
    }

    pub fn forget_detail(&mut self) {
        (self.sites, self.stacks, self.tracks, self.profiles, self.lone_scopes) =
            Default::default();
        (self.mappings, self.holdings, self.requests, self.censuses) = Default::default();
        let note = "History and call sites were dropped to save memory. A recording keeps them.";
        self.process.notes.push(note.into());
    }

    fn readings(&self) -> tracks::Readings {
        let gauges = self.gauges.iter().map(|(id, it)| (Track::Gauge(*id), it.value.as_f64()));
        let resident = self.system.resident_bytes.map(|bytes| (Track::Resident, bytes as f64));
        let managed =
            self.system.runtime_heap_bytes.map(|bytes| (Track::RuntimeHeap, bytes as f64));
        let counters = self.counters.iter().filter(|(_, it)| !it.is_at_top());
        let counters = counters.map(|(id, it)| (Track::Counter(*id), it.total));
        let cpu = self.system.cpu_ns.map(|ns| (Track::Cpu, ns.0));
        let heap = self.heap.as_ref().map(|heap| (Track::Allocations, heap.counts().allocations));
        tracks::Readings {
            levels: gauges.chain(resident).chain(managed).collect(),
            totals: counters.chain(cpu).chain(heap).collect(),
        }
    }
}

fn append_bounded<T: Clone>(kept: &mut VecDeque<T>, new: &[T], capacity: usize) {
    let new = &new[new.len().saturating_sub(capacity)..];
    kept.drain(..(kept.len() + new.len()).saturating_sub(capacity));
    kept.extend(new.iter().cloned());
}
