//! The update that the segments of one process fill together.

use crate::label::Label;
use crate::source::stack_table::StackTable;
use crate::units::{BootTime, Time};
use crate::update::{ALL_THREADS, Loss, Name, NameId, SiteId, ThreadId, Update};
use std::collections::{BTreeMap, HashMap};

pub struct PendingUpdate {
    pub update: Update,
    pub stacks: StackTable,
    /// The latest moment that the target is known to have seen.
    pub latest_ns: Time,
    /// Otherwise what was overwritten before the first read was never promised, and is no loss.
    pub is_wanted_from_start: bool,
    /// The process's start.
    origin_ns: BootTime,
    names: HashMap<Label, NameId>,
    threads: ThreadId,
    sites: SiteId,
    overwritten: BTreeMap<Loss, u64>,
}

impl PendingUpdate {
    pub fn new(origin_ns: BootTime) -> Self {
        let kinds = [Loss::OverwrittenTicks, Loss::OverwrittenMarks, Loss::OverwrittenRegionPoints];
        Self {
            update: Update::default(),
            stacks: StackTable::default(),
            latest_ns: Time::ZERO,
            is_wanted_from_start: false,
            // The wall clock's offset is in microseconds, and must not round by the origin.
            origin_ns: BootTime(origin_ns.0 / 1000 * 1000),
            names: HashMap::new(),
            threads: ALL_THREADS,
            sites: 0,
            overwritten: kinds.map(|kind| (kind, 0)).into(),
        }
    }

    pub fn take(&mut self) -> Update {
        let mut update = std::mem::take(&mut self.update);
        update.stacks = self.stacks.take_new();
        if !update.lost.is_empty() {
            update.lost.extend(&self.overwritten);
        }
        update.marks.sort_by_key(|mark| mark.at_ns);
        update.region_points.sort_by_key(|point| point.at_ns);
        update
    }

    pub fn since_origin(&self, boot_ns: BootTime) -> Time {
        Time::ZERO + (boot_ns - self.origin_ns)
    }

    /// From what has to be added to `CLOCK_BOOTTIME`.
    pub fn wall_offset_us(&self, boot_offset_ns: u64) -> i64 {
        boot_offset_ns.wrapping_add(self.origin_ns.0) as i64 / 1000
    }

    pub(super) fn saw(&mut self, at_ns: Time) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }

    /// The same text is the same name, in whichever segment.
    pub(super) fn name(&mut self, name: Name) -> NameId {
        let next = self.names.len() as NameId + 1;
        *self.names.entry(name.text.clone()).or_insert_with(|| {
            self.update.names.insert(next, name);
            next
        })
    }

    pub(super) fn new_thread(&mut self) -> ThreadId {
        self.threads += 1;
        self.threads
    }

    pub(super) fn new_site(&mut self) -> SiteId {
        self.sites += 1;
        self.sites
    }

    /// `total` is one segment's, for the whole run.
    pub(super) fn count_lost(&mut self, kind: Loss, total: u64) {
        let sum = self.update.lost.entry(kind).or_default();
        *sum = sum.saturating_add(total);
    }

    pub(super) fn count_overwritten(&mut self, kind: Loss, more: u64) {
        let sum = self.overwritten.entry(kind).or_default();
        *sum = sum.saturating_add(more);
    }
}
