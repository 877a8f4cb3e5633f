//! The update that the sources of one process fill together.

use profmon_probe::segment::clock;
use profmon_units::{BootTime, Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{
    ALL_THREADS, Clock, Loss, Name, NameId, Process, SiteId, StackTable, State, System, ThreadId,
    Update,
};
use std::collections::{BTreeMap, HashMap};

const MOST_NOTES: usize = 32;

/// How much of a large or very fast target is worth the monitor's CPU.
#[derive(Clone, Default)]
pub struct Fidelity {
    /// For a screen. With many lanes it keeps fewer usual ticks, and reads many scopes less often.
    pub is_sparing: bool,
    /// The shortest and the longest pause between two looks at a lane's ring. Without them, it is
    /// read only for an update.
    pub siphon_pauses: Option<std::ops::RangeInclusive<std::time::Duration>>,
}

pub struct PendingUpdate {
    pub update: Update,
    /// These two last from one update to the next, and several sources may change their parts.
    pub process: Process,
    pub system: System,
    /// The time of this update, once the segments have been read. Until then, of the one before.
    pub now_ns: Time,
    /// The reader will not ask for another update, although the process may live on.
    pub is_closing: bool,
    pub stacks: StackTable,
    /// The latest moment that the target is known to have seen.
    latest_ns: Time,
    /// Otherwise what was overwritten before the first read was never promised, and is no loss.
    pub is_wanted_from_start: bool,
    pub fidelity: Fidelity,
    /// The process's start.
    origin_ns: BootTime,
    names: HashMap<(Label, Option<Label>), NameId>,
    threads: ThreadId,
    sites: SiteId,
    overwritten: BTreeMap<Loss, u64>,
    has_given_clock: bool,
}

impl PendingUpdate {
    pub fn new(process: Process, origin_ns: BootTime) -> Self {
        let kinds = [Loss::OverwrittenTicks, Loss::OverwrittenMarks, Loss::OverwrittenRegionPoints];
        Self {
            update: Update::default(),
            process,
            system: System::default(),
            now_ns: Time::ZERO,
            is_closing: false,
            has_given_clock: false,
            stacks: StackTable::default(),
            latest_ns: Time::ZERO,
            is_wanted_from_start: false,
            fidelity: Fidelity::default(),
            // The wall clock's offset is in microseconds, and must not round by the origin.
            origin_ns: BootTime(origin_ns.0 / 1000 * 1000),
            names: HashMap::new(),
            threads: ALL_THREADS,
            sites: 0,
            overwritten: kinds.map(|kind| (kind, 0)).into(),
        }
    }

    /// The update has all current values, and not only those that have changed.
    pub fn take(&mut self) -> Update {
        let mut update = std::mem::take(&mut self.update);
        update.at_ns = self.now_ns;
        (update.process, update.system) = (Some(self.process.clone()), Some(self.system));
        if !std::mem::replace(&mut self.has_given_clock, true) {
            update.clock.get_or_insert_with(|| self.clock_without_probe());
        }
        update.stacks = self.stacks.take_new();
        if !update.lost.is_empty() {
            update.lost.extend(&self.overwritten);
        }
        update.marks.sort_by_key(|mark| mark.at_ns);
        update.region_points.sort_by_key(|point| point.at_ns);
        update
    }

    /// Without a probe nothing counts cycles, so a cycle is a nanosecond.
    fn clock_without_probe(&self) -> Clock {
        let wall_offset_us = self.wall_offset_us(clock::wall_offset_ns());
        Clock { wall_offset_us, ns_per_cycle: 1.0, ..Clock::default() }
    }

    pub fn is_running(&self) -> bool {
        self.process.state == State::Running
    }

    /// Whether no update will follow this one.
    pub fn is_last(&self) -> bool {
        self.is_closing || !self.is_running()
    }

    /// Sets the update's time, which is after that of every event in it and of the update before.
    pub fn advance_to(&mut self, at_ns: Time) {
        self.now_ns = at_ns.max(self.latest_ns).max(self.now_ns + Nanos(1));
    }

    /// Tells the user, once, what could not be read.
    pub fn note(&mut self, sentence: &str) {
        let note = Label::from(sentence);
        if !self.process.notes.contains(&note) {
            // A note may hold a path or a count, so there can be any number of them.
            if self.process.notes.len() == MOST_NOTES {
                self.process.notes.remove(MOST_NOTES / 2);
            }
            self.process.notes.push(note);
        }
    }

    pub fn since_origin(&self, boot_ns: BootTime) -> Time {
        Time::ZERO + (boot_ns - self.origin_ns)
    }

    pub fn boot_time(&self, at_ns: Time) -> BootTime {
        self.origin_ns + at_ns.age()
    }

    /// From what has to be added to `CLOCK_BOOTTIME`.
    pub fn wall_offset_us(&self, boot_offset_ns: u64) -> i64 {
        boot_offset_ns.wrapping_add(self.origin_ns.0) as i64 / 1000
    }

    pub fn saw(&mut self, at_ns: Time) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }

    /// The same text is the same name, in whichever segment.
    pub fn name(&mut self, name: Name) -> NameId {
        let next = self.names.len() as NameId + 1;
        *self.names.entry((name.text.clone(), name.path.clone())).or_insert_with(|| {
            self.update.names.insert(next, name);
            next
        })
    }

    pub fn new_thread(&mut self) -> ThreadId {
        self.threads += 1;
        self.threads
    }

    pub fn new_site(&mut self) -> SiteId {
        self.sites += 1;
        self.sites
    }

    /// `total` is one segment's, for the whole run.
    pub fn count_lost(&mut self, kind: Loss, total: u64) {
        let sum = self.update.lost.entry(kind).or_default();
        *sum = sum.saturating_add(total);
    }

    pub fn count_overwritten(&mut self, kind: Loss, more: u64) {
        let sum = self.overwritten.entry(kind).or_default();
        *sum = sum.saturating_add(more);
    }
}
