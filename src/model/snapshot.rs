//! A whole model as one update: the start of a recording, and its checkpoints.

use super::{Lane, Model};
use profmon_update::{Past, Ticks, Track, Update};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Everything,
    /// Only the events that a report needs, for when the updates before it hold the rest.
    Essentials,
}

impl Model {
    /// The update that turns an empty model into this one.
    pub fn snapshot(&self, detail: Detail) -> Update {
        let ticks = |lane: &Lane| match detail {
            Detail::Everything => lane.notable_and(lane.recent.iter()),
            Detail::Essentials => lane.notable_and(lane.latest()),
        };
        let (series, lanes) = (self.series.iter(), self.lanes.iter());
        let mut past = Past {
            tracks: self.tracks.0.iter().map(|(id, it)| (*id, it.entries().to_vec())).collect(),
            timelines: lanes
                .clone()
                .map(|(id, it)| (*id, it.timeline.entries().to_vec()))
                .collect(),
            jitters: self.jitters.iter().map(|(id, it)| (*id, it.0.entries().to_vec())).collect(),
            thread_loads: self
                .thread_loads
                .0
                .iter()
                .map(|(tid, it)| (*tid, it.entries().to_vec()))
                .collect(),
            gaps: self.gaps.all().iter().map(|gap| (gap.start, gap.end)).collect(),
            stops: self.stops.iter().cloned().collect(),
            profiles: self.profiles.history(),
            holdings: self.holdings.0.entries().to_vec(),
            slices: series.clone().map(|(id, it)| (*id, it.slices.entries().to_vec())).collect(),
        };
        let mut snapshot = Update {
            at_ns: self.now_ns,
            process: Some(self.process.clone()),
            clock: Some(self.clock),
            system: Some(self.system),
            os_threads: Some(self.os_threads.clone()),
            doing: self.doing.clone(),
            limits: Some(self.limits.clone()),
            names: self.names.clone(),
            threads: self.threads.clone(),
            counters: self.counters.clone(),
            gauges: self.gauges.clone(),
            heap: self.heap.clone(),
            observed: Some(self.observed.clone()),
            cost: self.cost.clone(),
            sites: self.sites.counts().clone(),
            mapping_sites: self.mappings.counts().clone(),
            observed_scopes: self.requests.observed.clone(),
            requests: self.requests.all().cloned().collect(),
            stacks: self.stacks.clone(),
            lost: self.lost.clone(),
            profile: self.profiles.whole.clone(),
            totals: self.totals.clone(),
            buckets: series.map(|(id, series)| (*id, series.whole.buckets.clone())).collect(),
            magnitudes: self.magnitudes.clone(),
            deadlines: lanes.clone().map(|(id, lane)| (*id, lane.deadlines)).collect(),
            ticks: lanes.map(|(id, lane)| (*id, Ticks(ticks(lane)))).collect(),
            lone_scopes: self.lone_scopes.longest(),
            pauses: self.pauses.clone(),
            marks: self.marks.iter().cloned().collect(),
            heap_history: past.tracks.remove(&Track::Heap).unwrap_or_default(),
            censuses: self.censuses.all(),
            past: Some(past),
            ..Update::default()
        };
        if detail == Detail::Everything {
            snapshot.lone_scopes = self.lone_scopes.all().copied().collect();
            snapshot.region_points = self.region_points.iter().copied().collect();
        }
        snapshot
    }

    pub(super) fn restore(&mut self, past: &Past) {
        past.gaps.iter().for_each(|&(start, end)| self.gaps.add(start..end));
        self.profiles.restore(&past.profiles);
        self.holdings.0 = past.holdings.iter().cloned().collect();
        self.stops = past.stops.iter().cloned().collect();
        for (id, entries) in &past.tracks {
            self.tracks.0.insert(*id, entries.iter().cloned().collect());
        }
        for (id, entries) in &past.timelines {
            self.lanes.entry(*id).or_default().timeline = entries.iter().cloned().collect();
        }
        for (id, entries) in &past.jitters {
            self.jitters.entry(*id).or_default().0 = entries.iter().cloned().collect();
        }
        let loads = past.thread_loads.iter();
        self.thread_loads.0 = loads.map(|(tid, it)| (*tid, it.iter().cloned().collect())).collect();
        for (id, entries) in &past.slices {
            self.series.entry(*id).or_default().slices = entries.iter().cloned().collect();
        }
    }
}
