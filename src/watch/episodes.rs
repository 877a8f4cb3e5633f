//! The incidents that are still open. Events that belong together join one of them.

use super::describe::ending;
use super::event::{Event, What};
use crate::recording::Trigger;
use profmon_model::{Model, Subject};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND, Time};
use std::collections::BTreeMap;
use std::ops::Range;

/// Delays that lie this close together are taken for one event.
const SLACK_NS: Nanos = MILLISECOND.times(5);
const LONGEST_WAIT_FOR_NAMES: Nanos = SECOND.times(10);

pub struct Episode {
    /// The worst of its events, and the stream of that event's process.
    pub event: Event,
    pub stream: usize,
    /// When its first event began.
    pub began: BootTime,
    pub due: BootTime,
    /// When its worst event became known, by that process's clock.
    seen_ns: Time,
    /// How many separate events it has.
    pub count: u64,
    /// The time of its worst event, with the events that overlap it.
    worst_time: Range<BootTime>,
    /// The same for its latest event.
    latest_time: Range<BootTime>,
    subject: String,
    size: u64,
}

#[derive(Default)]
pub struct Episodes(pub Vec<Episode>);

fn is_delay(trigger: Trigger) -> bool {
    matches!(trigger, Trigger::Late | Trigger::Stall | Trigger::Hang | Trigger::Deadlock)
}

/// Events with the same subject share an incident while it is open.
fn subject(event: &Event, model: &Model) -> String {
    let process = &model.process.name;
    match &event.what {
        What::Tick(id, _) | What::Duration(id) => format!("{process} {}", model.name(id.name)),
        What::Hang(finding) => match finding.subject {
            Subject::Series(id) => format!("{process} {}", model.name(id.name)),
            _ => process.to_string(),
        },
        What::Death => format!("{process} death {}", ending(model)),
        // The processes of one cgroup share its limit.
        What::Memory(limit) => format!("memory {}", limit.most),
        What::Rule { rule, .. } => format!("{process} {rule}"),
        What::Signal => String::new(),
    }
}

/// Extends `known` and returns true, if the two overlap.
fn join(known: &mut Range<BootTime>, time: &Range<BootTime>) -> bool {
    let overlaps = time.start <= known.end + SLACK_NS && known.start <= time.end + SLACK_NS;
    if overlaps {
        *known = known.start.min(time.start)..known.end.max(time.end);
    }
    overlaps
}

impl Episodes {
    /// `origin` is when the event's process started.
    pub fn add(
        &mut self,
        event: Event,
        stream: usize,
        model: &Model,
        origin: BootTime,
        after_ns: Nanos,
    ) {
        let time = origin + event.time.start.age()..origin + event.time.end.age();
        let size = match event.what {
            What::Memory(_) => model.system.resident_bytes.unwrap_or(0),
            _ => event.harm_ns.0,
        };
        let new = Episode {
            subject: subject(&event, model),
            began: time.start,
            due: time.end + after_ns,
            seen_ns: model.now_ns,
            count: 1,
            worst_time: time.clone(),
            latest_time: time.clone(),
            size,
            event,
            stream,
        };
        let is_delayed = is_delay(new.event.trigger);
        let mut delays = self.0.iter_mut().filter(|it| is_delayed && is_delay(it.event.trigger));
        let same = delays.find_map(|it| join(&mut it.worst_time, &time).then_some(it));
        if let Some(episode) = same {
            return episode.take_same(new);
        }
        match self.0.iter_mut().find(|it| it.subject == new.subject) {
            _ if new.event.is_continuation => {}
            Some(episode) => episode.take_like(new),
            None => self.0.push(new),
        }
    }

    /// Without its names, a delay would be put down to an outer function that has one. So an episode
    /// waits for them. `unnamed` is as in `Episode::lacks_names`.
    pub fn take_due(&mut self, now: BootTime, unnamed: &BTreeMap<usize, Time>) -> Vec<Episode> {
        let is_due = |episode: &mut Episode| {
            let waits = episode.due <= now
                && now - episode.due < LONGEST_WAIT_FOR_NAMES
                && episode.lacks_names(unnamed);
            if waits {
                profmon_stacks::hurry();
            }
            episode.due <= now && !waits
        };
        self.0.extract_if(.., is_due).collect()
    }
}

impl Episode {
    /// `unnamed` has, by stream, the time of the oldest update whose stacks still wait for names.
    pub fn lacks_names(&self, unnamed: &BTreeMap<usize, Time>) -> bool {
        is_delay(self.event.trigger)
            && unnamed.get(&self.stream).is_some_and(|since_ns| *since_ns <= self.seen_ns)
    }

    /// A hang that has ended is told by its tick, which is the longer of the two.
    fn is_milder_than(&self, other: &Self) -> bool {
        let badness = |it: &Self| (it.event.trigger == Trigger::Deadlock, it.size);
        badness(self) < badness(other)
    }

    /// `new` is another sign of this episode's worst event.
    fn take_same(&mut self, new: Self) {
        let is_unfinished =
            matches!(self.event.what, What::Hang(_)) && self.event.trigger == Trigger::Hang;
        let is_own = (self.stream, &self.subject) == (new.stream, &new.subject);
        // The tick after a long one starts late by about as much, and is only its consequence.
        let is_consequence = is_own
            && !is_unfinished
            && matches!(&new.event.what, What::Tick(_, tick) if tick.stall() > tick.cycles);
        if self.is_milder_than(&new) && !is_consequence {
            if !new.event.is_continuation {
                self.due = self.due.max(new.due);
            }
            self.seen_ns = new.seen_ns;
            (self.event, self.stream, self.size, self.subject) =
                (new.event, new.stream, new.size, new.subject);
        }
        self.began = self.began.min(new.began);
    }

    /// `new` is a further event of the same kind.
    fn take_like(&mut self, new: Self) {
        let is_separate = match self.event.trigger {
            Trigger::Memory => false,
            trigger => !is_delay(trigger) || !join(&mut self.latest_time, &new.latest_time),
        };
        if is_separate {
            self.count += 1;
            self.latest_time = new.latest_time.clone();
        }
        // A far worse event gets its own time after it. That cannot go on for ever.
        if new.size / 2 > self.size || self.event.trigger == Trigger::Manual && self.count < 4 {
            self.due = self.due.max(new.due);
        }
        if self.is_milder_than(&new) {
            self.seen_ns = new.seen_ns;
            (self.event, self.stream, self.size, self.worst_time) =
                (new.event, new.stream, new.size, new.worst_time);
        }
    }
}
