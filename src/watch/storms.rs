//! Like incidents that follow each other closely are a storm. Of those, ever fewer are written.

use crate::recording::{Incident, Sealed};
use profmon_units::{Nanos, SECOND, WallTime};
use profmon_update::label::Label;
use std::collections::BTreeMap;

/// A storm is over after this long without an incident.
const CALM_NS: Nanos = SECOND.times(600);
const LONGEST_HOLD_NS: Nanos = SECOND.times(300);
/// Beyond this many storms that hold an incident back, the next one is written at once.
const MOST_HOLDING: usize = 8;

/// An incident with the blocks of its recording.
pub struct Closed {
    pub incident: Incident,
    pub blocks: Vec<Sealed>,
}

struct Storm {
    began: WallTime,
    last: WallTime,
    count: u64,
    worst_ns: Nanos,
    written_worst_ns: Nanos,
    written_at: WallTime,
    /// The worst if it has not been written, and then the latest.
    held: Vec<Closed>,
}

#[derive(Default)]
pub struct Storms(BTreeMap<Label, Storm>);

impl Storm {
    fn of(incident: &Incident) -> Self {
        Self {
            began: WallTime(incident.storm_ns),
            last: incident.time(),
            count: incident.count,
            worst_ns: incident.harm_ns,
            written_worst_ns: incident.harm_ns,
            written_at: incident.time(),
            held: Vec::new(),
        }
    }

    fn release(&mut self, now: WallTime) -> Vec<Closed> {
        (self.written_at, self.written_worst_ns) = (now, self.worst_ns);
        self.held.iter_mut().for_each(|closed| closed.incident.count = self.count);
        std::mem::take(&mut self.held)
    }
}

impl Storms {
    /// Goes on with the storms of an earlier watch, whose incidents come oldest first.
    pub fn after<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Self {
        let mut storms = BTreeMap::new();
        for incident in incidents {
            let mut storm = Storm::of(incident);
            let earlier =
                storms.get(&incident.likeness).filter(|it: &&Storm| it.began == storm.began);
            storm.worst_ns = storm.worst_ns.max(earlier.map_or(Nanos::ZERO, |it| it.worst_ns));
            storm.written_worst_ns = storm.worst_ns;
            storms.insert(incident.likeness.clone(), storm);
        }
        Self(storms)
    }

    /// Returns the incidents to write now.
    pub fn add(&mut self, mut closed: Closed, now: WallTime) -> Vec<Closed> {
        let is_crowded =
            self.0.values().filter(|storm| !storm.held.is_empty()).count() >= MOST_HOLDING;
        let incident = &mut closed.incident;
        let Some(storm) = self.0.get_mut(&incident.likeness) else {
            incident.storm_ns = incident.time_ns;
            self.0.insert(
                incident.likeness.clone(),
                Storm { written_at: now, ..Storm::of(incident) },
            );
            return vec![closed];
        };
        incident.storm_ns = storm.began.0;
        storm.count = storm.count.saturating_add(incident.count);
        storm.last = incident.time();
        let is_worst = incident.harm_ns > storm.worst_ns;
        let is_at_once =
            storm.held.is_empty() && is_crowded || incident.harm_ns / 2 > storm.written_worst_ns;
        storm.worst_ns = storm.worst_ns.max(incident.harm_ns);
        let has_unwritten_worst = !is_worst && storm.worst_ns > storm.written_worst_ns;
        storm.held.truncate(has_unwritten_worst.into());
        storm.held.push(closed);
        if is_at_once { storm.release(now) } else { Vec::new() }
    }

    /// The incidents that have been held back for long enough. That is half of their storm's age.
    pub fn take_due(&mut self, now: WallTime) -> Vec<Closed> {
        let is_due = |storm: &&mut Storm| {
            let hold_ns = ((storm.written_at - storm.began) / 2).min(LONGEST_HOLD_NS);
            !storm.held.is_empty() && (now - storm.written_at >= hold_ns || now < storm.written_at)
        };
        let due = self.0.values_mut().filter(is_due).flat_map(|storm| storm.release(now)).collect();
        self.0.retain(|_, storm| !storm.held.is_empty() || now - storm.last < CALM_NS);
        due
    }

    pub fn take_all(&mut self, now: WallTime) -> Vec<Closed> {
        self.0.values_mut().flat_map(|storm| storm.release(now)).collect()
    }
}
