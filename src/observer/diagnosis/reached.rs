//! The other processes that chains have led to. They are observed too, from their first appearance on.

use crate::events::{Event, SocketEvent, ThreadEvent};
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Observation, TaskId, Update};
use std::collections::BTreeMap;

const MOST_PROCESSES: usize = 16;
/// A process that no chain has led to for this long is let go.
const KEEP_FOR: Nanos = SECOND.times(3600);

#[derive(Default)]
pub struct Reached {
    /// When a chain last led to each, by pid.
    processes: BTreeMap<u32, BootTime>,
    has_overflowed: bool,
}

impl Reached {
    pub fn add(&mut self, pid: u32, now: BootTime) {
        self.processes.insert(pid, now);
        let oldest = self.processes.iter().min_by_key(|(_, at)| **at).map(|(pid, _)| *pid);
        if let Some(oldest) = oldest.filter(|_| self.processes.len() > MOST_PROCESSES) {
            self.processes.remove(&oldest);
            self.has_overflowed = true;
        }
    }

    pub fn add_from(&mut self, update: &Update, target: u32, now: BootTime) {
        self.processes.retain(|_, at| now - *at < KEEP_FOR);
        let ticks = update.ticks.values().flat_map(|ticks| &ticks.0);
        let of_ticks = ticks.flat_map(|tick| tick.observed.iter().chain(&tick.observed_start));
        let observations = (of_ticks.map(|it| &**it))
            .chain(update.requests.iter().filter_map(|it| it.observed.as_deref()))
            .chain(update.observed_scopes.iter().map(|(_, it)| it))
            .chain(update.observed.iter().flat_map(|it| it.overdue.values()));
        let portions = observations.flat_map(|it: &Observation| &it.portions);
        let dependants = update.observed.iter().flat_map(|it| &it.dependants);
        let portions = portions.chain(dependants.map(|it| &it.wait));
        for party in portions.flat_map(|it| &it.chain).filter(|it| it.pid != target) {
            self.add(party.pid, now);
        }
    }

    pub fn follow(&mut self, event: &Event, target: u32) {
        // A backend is observed from the first request to it, so that its first slow one is seen too.
        if let Event::Socket(_, SocketEvent::Ended(turn)) = event
            && let Some(server) = turn.server.filter(|server| *server != target)
            && (self.processes.len() < MOST_PROCESSES || self.processes.contains_key(&server))
        {
            self.processes.insert(server, turn.began);
        }
        if let Event::Thread(TaskId { pid, tid }, _, ThreadEvent::Ended) = event
            && pid == tid
        {
            self.processes.remove(pid);
        }
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    pub fn note(&self) -> Option<Label> {
        let note = || {
            format!(
                "Of the other processes that this one waits for, only the latest {MOST_PROCESSES} are observed."
            )
        };
        self.has_overflowed.then(|| note().as_str().into())
    }
}
