//! The processes that have a probe, living or dead, and the problems that their probes know of.

use crate::report::sentences::Remark;
use crate::report::verdict::remarks;
use crate::source::{Fidelity, Listing, ProcessReader, probed_processes};
use profmon_model::{Model, Severity, Subject};
use profmon_probe::segment::file::FOLDER;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::State;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// Listing them looks into every process, because a container has a `/dev/shm` of its own.
const LIST_EVERY: Nanos = SECOND.times(20);
const READ_EVERY: Nanos = SECOND.times(4);
const MOST_READ: usize = 16;

#[derive(Default)]
pub struct Probes {
    pub listings: Vec<Listing>,
    /// When they were listed, and when our own `/dev/shm` had last changed then.
    listed: Option<(BootTime, Option<SystemTime>)>,
    read_at: BootTime,
    readers: BTreeMap<u32, (ProcessReader, Model)>,
    /// By pid.
    pub problems: BTreeMap<u32, Remark>,
}

impl Probes {
    pub fn scan(&mut self, now: BootTime, is_alive: impl Fn(u32) -> bool) {
        let changed_at = std::fs::metadata(FOLDER).and_then(|it| it.modified()).ok();
        let has_ended = self.living().any(|it| !is_alive(it.pid));
        let is_stale = |(at, known): (BootTime, _)| {
            now - at >= if known == changed_at && !has_ended { LIST_EVERY } else { READ_EVERY }
        };
        if self.listed.is_none_or(is_stale) {
            (self.listings, self.listed) = (probed_processes(), Some((now, changed_at)));
        }
        if now - self.read_at >= READ_EVERY {
            self.read_at = now;
            self.read();
        }
    }

    fn living(&self) -> impl Iterator<Item = &Listing> {
        self.listings.iter().filter(|it| it.state == State::Running)
    }

    fn read(&mut self) {
        let mut before = std::mem::take(&mut self.readers);
        let read = |listing: &Listing| {
            let new =
                || Some((listing.open().ok()?, Model { is_frugal: true, ..Model::default() }));
            let (mut reader, mut model) = before.remove(&listing.pid).or_else(new)?;
            reader.set_fidelity(Fidelity { is_sparing: true, ..Fidelity::default() });
            model.apply(&reader.read().ok()?);
            (!reader.has_ended()).then_some((listing.pid, (reader, model)))
        };
        self.readers = self.living().take(MOST_READ).filter_map(read).collect();
        // Reading so seldom loses data, which says nothing about the process.
        let is_problem = |it: &Remark| {
            it.severity < Severity::Note && it.pointer.is_some_and(|it| it.subject != Subject::Data)
        };
        let problem = |(pid, (_, model)): (&u32, &(ProcessReader, Model))| {
            Some((*pid, remarks(model).0.into_iter().find(is_problem)?))
        };
        self.problems = self.readers.iter().filter_map(problem).collect();
    }
}
