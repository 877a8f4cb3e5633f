//! Reads one process again and again, and turns what its sources say into updates.

use super::census::{CensusWish, Censuses};
use super::inbox::{Inbox, Key};
use super::interface::Source;
use super::observed::Observed;
use super::pending_update::PendingUpdate;
use super::segment::Segment;
use super::segment_file::SegmentFile;
use super::segments::Segments;
use super::system::{Ending, ExitReport, KnownEnding, Limits, Threads, Totals, UnknownEnding};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use profmon_observer::TickOptions;
use profmon_proc::Proc;
use profmon_stacks::Namer;
use profmon_units::{BootTime, Time};
use profmon_update::label::Label;
use profmon_update::{Changes, Process, Update};
use std::process::ExitStatus;
use std::sync::Arc;

pub struct ProcessReader {
    /// None if the process had ended before it was found.
    proc: Option<Arc<Proc>>,
    segments: Segments,
    sources: Vec<Box<dyn Source>>,
    censuses: Option<Censuses>,
    observed: Option<Observed>,
    changes: Changes,
    pending: PendingUpdate,
    namer: Namer,
}

impl ProcessReader {
    /// None if no such process lives.
    pub fn of_process(pid: u32) -> Result<Option<Self>> {
        Self::of_process_with(pid, ExitReport::default())
    }

    pub(super) fn of_process_with(pid: u32, exit: ExitReport) -> Result<Option<Self>> {
        let Some(proc) = Proc::open(pid)?.map(Arc::new) else { return Ok(None) };
        let name = proc.names().into_iter().next().unwrap_or_default();
        let process = Process { pid: proc.pid(), name, ..Process::default() };
        let mut pending = PendingUpdate::new(process, proc.started_ns);
        let segments = Segments::of_process(&proc, &mut pending)?;
        let mut reader = Self::new(Some(proc), segments, pending);
        reader.add_source(|proc| Ending::new(proc, exit));
        reader.add_source(Totals::new);
        reader.add_source(Threads::new);
        reader.add_source(Limits::new);
        Ok(Some(reader))
    }

    /// From the segments of one process, which may be dead.
    pub fn of_files(files: Vec<SegmentFile>) -> Result<Self> {
        Self::of_segments(files.into_iter().map(Segment::open).collect::<Result<_>>()?)
    }

    pub(super) fn of_segments(opened: Vec<Segment>) -> Result<Self> {
        let first = opened.iter().map(Segment::about).min_by_key(|about| about.started_ns);
        let first = first.context("there is no segment to read")?;
        // The pid may be from another namespace, and then belongs to some other process here.
        if opened[0].file().is_alive()
            && let Ok(Some(reader)) = Self::of_process(first.pid)
            && reader.segments.contains(opened[0].file())
        {
            return Ok(reader);
        }
        let process = Process { pid: first.pid, ..Process::default() };
        let mut pending = PendingUpdate::new(process, first.started_ns);
        let mut segments = Segments::new(None);
        segments.add(opened, &mut pending);
        Ok(Self::new(None, segments, pending))
    }

    /// For a process of which only the name and the start are known.
    pub(super) fn of_ended(pid: u32, name: Label, started_ns: BootTime) -> Self {
        let process = Process { pid, name, ..Process::default() };
        Self::new(None, Segments::new(None), PendingUpdate::new(process, started_ns))
    }

    pub(super) fn ended_with(mut self, status: ExitStatus) -> Self {
        self.sources.push(Box::new(KnownEnding(status)));
        self
    }

    pub(super) fn ended_somehow(mut self) -> Self {
        self.sources.push(Box::new(UnknownEnding));
        self
    }

    fn new(proc: Option<Arc<Proc>>, segments: Segments, pending: PendingUpdate) -> Self {
        Self {
            censuses: proc.clone().map(Censuses::new),
            proc,
            segments,
            sources: Vec::new(),
            observed: None,
            changes: Changes::default(),
            pending,
            namer: Namer::default(),
        }
    }

    /// Does nothing for a process that had ended before it was found.
    pub(super) fn add_source<S: Source + 'static>(&mut self, start: impl FnOnce(Arc<Proc>) -> S) {
        if let Some(proc) = &self.proc {
            self.sources.push(Box::new(start(proc.clone())));
        }
    }

    pub(super) fn under_run(mut self, inbox: Arc<Mutex<Inbox>>, own: Key) -> Self {
        (self.pending.is_wanted_from_start, self.segments.inbox) = (true, Some((inbox, own)));
        self
    }

    /// From now on, slow ticks get their stacks, waits and holders.
    pub fn observe(&mut self, options: TickOptions) {
        if let Some(censuses) = &mut self.censuses {
            censuses.start_by_themselves();
            self.observed.get_or_insert_with(|| Observed::new(options));
        }
    }

    /// The census comes with the first update after it has ended.
    pub fn wish_for_census(&mut self, wish: CensusWish) {
        self.censuses.iter_mut().for_each(|censuses| censuses.obey(wish));
    }

    /// None unless a census is being taken.
    pub fn census_percent(&self) -> Option<u8> {
        self.censuses.as_ref()?.percent()
    }

    pub fn set_fidelity(&mut self, fidelity: super::pending_update::Fidelity) {
        self.pending.fidelity = fidelity;
    }

    pub fn has_probe(&self) -> bool {
        self.pending.process.has_probe
    }

    pub fn pid(&self) -> u32 {
        self.pending.process.pid
    }

    /// True once the update that says so has been read. No further update follows.
    pub fn has_ended(&self) -> bool {
        !self.pending.is_running()
    }

    /// The time of the oldest update whose stacks still wait for names or lines.
    pub fn unnamed_since(&self) -> Option<Time> {
        self.namer.unnamed_since()
    }

    /// What has changed since the update before. The names of new stacks follow later.
    pub fn read(&mut self) -> Result<Update> {
        let out = &mut self.pending;
        self.segments.read(out)?;
        self.sources.iter_mut().for_each(|source| source.read(out));
        self.censuses.iter_mut().for_each(|censuses| censuses.read(out));
        let mut update = match &mut self.observed {
            Some(observed) => observed.take(self.segments.all(), out),
            None => out.take(),
        };
        self.changes.keep_in(&mut update);
        self.namer.name_update(&mut update, self.proc.as_deref().map(Proc::pid), out.is_last());
        Ok(update)
    }

    /// As `read`, for when no update will follow: it waits for the names of all stacks.
    pub fn read_last(&mut self) -> Result<Update> {
        self.pending.is_closing = true;
        let update = self.read();
        self.pending.is_closing = false;
        update
    }
}
