//! The intervals that are requests on sockets.

use super::fields::Model;
use super::series::Series;
use super::standing::Standing;
use profmon_units::Time;
use profmon_update::label::Label;
use profmon_update::{
    ALL_THREADS, Direction, Kind, Merge, Name, NameId, Request, SeriesId, Traffic,
};
use std::collections::BTreeMap;

/// The requests of one name in all processes of a server.
pub struct RequestsByName<'a> {
    pub text: &'a Label,
    pub traffic: &'a Traffic,
    /// None if only other processes have had any.
    pub own: Option<NameId>,
    /// One for each process. Workers have no probe, so all count in nanoseconds.
    pub series: Vec<&'a Series>,
}

impl Model {
    /// The names of the requests that are timed from sockets.
    pub fn traffic(&self) -> impl Iterator<Item = (NameId, &Traffic)> {
        self.names.iter().filter_map(|(id, name)| Some((*id, name.traffic.as_ref()?)))
    }

    pub fn traffic_of(&self, name: NameId) -> Option<&Traffic> {
        self.names.get(&name)?.traffic.as_ref()
    }

    pub fn is_serving(&self) -> bool {
        self.requests_by_name().iter().any(|it| it.traffic.direction == Direction::Served)
    }

    /// By this process alone.
    pub fn requests_served(&self) -> u64 {
        let served = self.traffic().filter(|(_, it)| it.direction == Direction::Served);
        served.filter_map(|(name, _)| Some(self.interval(name)?.whole.totals.count)).sum()
    }

    pub fn other_workers(&self) -> impl Iterator<Item = &Standing> {
        self.workers.iter().filter(|it| it.pid != self.process.pid)
    }

    pub fn requests_by_name(&self) -> Vec<RequestsByName<'_>> {
        let own = self.names.iter().map(|(id, name)| (name, Some(*id), self.interval(*id)));
        let others = self.other_workers().flat_map(|worker| &*worker.requests);
        let mut all = BTreeMap::new();
        for (name, own, series) in
            own.chain(others.map(|(name, series)| (name, None, Some(series))))
        {
            let is_open = || own.and_then(|id| self.open_request(id)).is_some();
            if let Some(traffic) = name.traffic.as_ref().filter(|_| series.is_some() || is_open()) {
                let new = RequestsByName { text: &name.text, traffic, own, series: Vec::new() };
                all.entry(&name.text).or_insert(new).series.extend(series);
            }
        }
        all.into_values().collect()
    }

    /// For a model that gets no more updates. Its totals and histograms become those of the whole server.
    pub fn add_requests_of_workers(&mut self) {
        let workers = self.workers.clone();
        for (name, series) in
            workers.iter().filter(|it| it.pid != self.process.pid).flat_map(|it| &*it.requests)
        {
            let is_same = |own: &Name| own.traffic.is_some() && own.text == name.text;
            let known = self.names.iter().find(|(_, own)| is_same(own)).map(|(id, _)| *id);
            let free = || self.names.last_key_value().map_or(0, |(id, _)| id.saturating_add(1));
            let id = SeriesId {
                kind: Kind::Interval,
                name: known.unwrap_or_else(free),
                thread: ALL_THREADS,
            };
            self.names.entry(id.name).or_insert_with(|| name.clone());
            self.totals.entry(id).or_default().merge(&series.whole.totals);
            self.series.entry(id).or_default().whole.merge(&series.whole);
        }
        let without_requests = |it: &Standing| Standing { requests: [].into(), ..it.clone() };
        self.workers = workers.iter().map(without_requests).collect();
    }

    pub fn interval(&self, name: NameId) -> Option<&Series> {
        self.series.get(&SeriesId { kind: Kind::Interval, name, thread: ALL_THREADS })
    }

    /// The oldest request of this name that has no reply yet, if that is old enough to be shown.
    pub fn open_request(&self, name: NameId) -> Option<&Request> {
        self.observed.open_requests.iter().find(|request| request.root.name == name)
    }

    /// The request that began at this time, whether it is kept or open.
    pub fn request(&self, name: NameId, start_ns: Time) -> Option<&Request> {
        let open = || self.open_request(name).filter(|it| it.root.start_ns == start_ns);
        self.requests.find(name, start_ns).or_else(open)
    }
}
