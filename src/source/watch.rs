//! Follows one process, and turns what its segments and `/proc` say into updates.

use super::find::{self, Identity, SegmentFile};
use super::segment::{PendingUpdate, Segment};
use super::stop::Stops;
use super::system::Proc;
use super::{brood, changed};
use crate::label::Label;
use crate::symbols::Namer;
use crate::units::{BootTime, Nanos, SECOND, Time};
use crate::update::{Clock, Heap, Process, State, System, Update};
use anyhow::{Context, Result};
use profmon_probe::segment::clock;
use std::collections::BTreeMap;
use std::time::Duration;

/// A probe may start late, or come with a plugin.
const LOOK_FOR_SEGMENTS_NS: Nanos = SECOND;
/// There may be thousands of them, and their figures are estimates.
const READ_SITES_NS: Nanos = SECOND;

const HIDES_ITS_MAP: &str = "The process is not dumpable and hides its memory map, so its segment \
                             was matched by pid and owner. Root sees all.";

pub struct Watch {
    /// None if the process had ended before it was found.
    proc: Option<Proc>,
    segments: Vec<Segment>,
    judged: Vec<Identity>,
    looked_ns: BootTime,
    process: Process,
    pending: PendingUpdate,
    namer: Namer,
    stops: Stops,
    is_under_run: bool,
    sites_due_ns: Time,
    /// The latest of each figure that updates carry only when it changes.
    sent: Update,
}

impl Watch {
    /// None if no such process lives.
    pub fn of_process(pid: u32) -> Result<Option<Self>> {
        let Some(proc) = Proc::open(pid)? else { return Ok(None) };
        let mut judged = Vec::new();
        let mut files = find::new_segments(&proc, &mut judged)?;
        let note = match find::deleted_segments(&proc, &mut judged) {
            Ok(Some(deleted)) => {
                files.extend(deleted);
                None
            }
            Ok(None) => Some(HIDES_ITS_MAP.to_owned()),
            Err(error) if files.is_empty() => return Err(error),
            Err(error) => Some(not_shown(&error)),
        };
        let name = proc.names().into_iter().next().unwrap_or_default();
        let notes = note.as_deref().map(Label::from).into_iter().collect();
        let process = Process { pid: proc.pid(), name, notes, ..Process::default() };
        let mut watch = Self::new(process, proc.started_ns, Some(proc));
        watch.judged = judged;
        watch.add(files.into_iter().map(Segment::open).collect::<Result<_>>()?);
        Ok(Some(watch))
    }

    /// From the segments of one process, which may be dead.
    pub fn of_files(files: Vec<SegmentFile>) -> Result<Self> {
        let segments: Vec<Segment> = files.into_iter().map(Segment::open).collect::<Result<_>>()?;
        let first = segments.iter().map(Segment::about).min_by_key(|about| about.started_ns);
        let first = first.context("there is no segment to read")?;
        // Its pid may be from another namespace, and then is some other process here.
        let identity = find::identity(&segments[0].file().about);
        if segments[0].file().is_alive()
            && let Ok(Some(watch)) = Self::of_process(first.pid)
            && watch.segments.iter().any(|it| find::identity(&it.file().about) == identity)
        {
            return Ok(watch);
        }
        let process = Process { pid: first.pid, ..Process::default() };
        let mut watch = Self::new(process, first.started_ns, None);
        watch.add(segments);
        Ok(watch)
    }

    fn new(process: Process, origin_ns: BootTime, proc: Option<Proc>) -> Self {
        Self {
            proc,
            segments: Vec::new(),
            judged: Vec::new(),
            looked_ns: BootTime::now(),
            process,
            pending: PendingUpdate::new(origin_ns),
            namer: Namer::default(),
            stops: Stops::default(),
            is_under_run: false,
            sites_due_ns: Time::ZERO,
            sent: Update::default(),
        }
    }

    fn add(&mut self, mut segments: Vec<Segment>) {
        segments.sort_by_key(|segment| segment.about().started_ns);
        if let (None, Some(first)) = (self.segments.first(), segments.first()) {
            self.process.name = first.about().program;
            self.process.has_probe = true;
        }
        self.segments.extend(segments);
    }

    pub(super) fn under_run(mut self) -> Self {
        self.pending.is_wanted_from_start = true;
        Self { is_under_run: true, ..self }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Once it has, the last update has been read.
    pub fn has_ended(&self) -> bool {
        self.process.state != State::Running
    }

    /// Saves the ticks that the rings hold for the next update.
    pub fn drain(&mut self) {
        self.segments.iter_mut().for_each(|segment| segment.drain(&mut self.pending));
    }

    /// How long the busiest ring that can be followed takes to go round.
    pub fn lap(&self) -> Duration {
        self.segments.iter().map(Segment::lap).min().unwrap_or(Duration::MAX)
    }

    /// What has changed since the update before. The names of new call sites follow later.
    pub fn read(&mut self) -> Result<Update> {
        self.next_update(false)
    }

    /// As `read`, for when no update will follow: it waits for the names of all call sites.
    pub fn read_last(&mut self) -> Result<Update> {
        self.next_update(true)
    }

    fn next_update(&mut self, is_last: bool) -> Result<Update> {
        // The state comes first, so that nothing written before the end is missed.
        self.process.state = self.state();
        self.look_for_segments();
        if self.is_under_run && self.has_ended() {
            self.take_remains();
        }
        let was_seen_alive = !self.has_ended() || self.sent.process.is_some();
        for segment in &mut self.segments {
            segment.read(&mut self.pending, was_seen_alive);
        }
        let exit = self.segments.iter().map(Segment::about).find(|about| about.exit().is_some());
        let at_ns = match exit.as_ref().filter(|_| self.has_ended()) {
            Some(about) => self.pending.since_origin(about.exit_ns),
            None if was_seen_alive => self.pending.since_origin(BootTime::now()),
            None => Time::ZERO,
        };
        self.sent.at_ns = at_ns.max(self.pending.latest_ns).max(self.sent.at_ns + Nanos(1));
        let heap = self.read_heap();
        let is_last = is_last || self.has_ended();
        if is_last || self.sent.at_ns >= self.sites_due_ns {
            self.read_sites();
        }
        self.segments.iter().try_for_each(Segment::check_size)?;
        if self.segments.iter().any(Segment::is_damaged) {
            self.note("The segment is damaged, perhaps by a stray write, and parts are left out.");
        }

        let mut update = self.pending.take();
        update.at_ns = self.sent.at_ns;
        update.heap = heap.and_then(|heap| changed(&mut self.sent.heap, heap));
        update.clock = update.clock.or_else(|| self.clock_without_probe());
        update.clock = update.clock.and_then(|clock| changed(&mut self.sent.clock, clock));
        let mut system = self.sent.system.unwrap_or_default();
        if let Some(proc) = self.proc.as_mut().filter(|_| self.process.state == State::Running) {
            system = proc.system().unwrap_or(system);
            self.process.stop = self.stops.look(&proc.process, self.sent.at_ns);
            let tasks = proc.tasks(BootTime::now());
            update.os_threads = tasks.and_then(|tasks| changed(&mut self.sent.os_threads, tasks));
        } else if let Some(about) = exit {
            let resident_peak_bytes = system.resident_peak_bytes.max(Some(about.resident_peak));
            system = System { cpu_ns: Some(about.exit_cpu_ns), resident_peak_bytes, ..system };
        }
        update.system = changed(&mut self.sent.system, system);
        update.process = changed(&mut self.sent.process, self.process.clone());
        self.namer.name(&mut update.stacks, self.proc.as_ref().map(Proc::pid), is_last);
        keep_changed(&mut update.threads, &mut self.sent.threads);
        keep_changed(&mut update.counters, &mut self.sent.counters);
        keep_changed(&mut update.gauges, &mut self.sent.gauges);
        keep_changed(&mut update.lost, &mut self.sent.lost);
        Ok(update)
    }

    fn state(&self) -> State {
        let proc_lives = || self.proc.as_ref().is_some_and(Proc::is_alive);
        if self.segments.is_empty() {
            return if proc_lives() { State::Running } else { State::Exited(None) };
        }
        if self.segments.iter().any(|segment| segment.file().is_alive()) {
            return State::Running;
        }

        let mut abouts = self.segments.iter().map(Segment::about);
        if let Some(exit) =
            abouts.find(|about| about.sees_every_exit).and_then(|about| about.exit())
        {
            return exit;
        }
        // A plugin that was unloaded says 0, so the status of the program wins over it.
        let statuses = self.segments.iter().map(|segment| segment.about().exit_status);
        match statuses.collect::<Option<Vec<u8>>>() {
            Some(statuses) => State::Exited(statuses.into_iter().max()),
            None if self.proc.as_ref().is_some_and(Proc::runs_on) => State::Replaced,
            None => State::Died,
        }
    }

    /// A short process may have started a probe or called `exec` without being seen to.
    fn take_remains(&mut self) {
        let remains = brood::remains(&self.segments);
        self.add(remains.segments);
        if remains.was_replaced && self.process.state == State::Died {
            self.process.state = State::Replaced;
        }
    }

    fn look_for_segments(&mut self) {
        let now_ns = BootTime::now();
        // It is most likely while the process is young.
        let pause_ns = LOOK_FOR_SEGMENTS_NS.min(self.sent.at_ns.age() / 8);
        let is_due = self.segments.is_empty() || now_ns - self.looked_ns >= pause_ns;
        let Some(proc) = self.proc.as_ref().filter(|_| is_due && !self.has_ended()) else { return };
        self.looked_ns = now_ns;
        let files = find::new_segments(proc, &mut self.judged);
        match files.and_then(|files| files.into_iter().map(Segment::open).collect()) {
            // An `exec` since the state was read must not bring in the next program's segment.
            Ok(_) if self.state() != State::Running => {}
            Ok(segments) => self.add(segments),
            Err(error) => self.note(&not_shown(&error)),
        }
    }

    fn note(&mut self, sentence: &str) {
        let note = Label::from(sentence);
        if !self.process.notes.contains(&note) {
            self.process.notes.push(note);
        }
    }

    fn read_sites(&mut self) {
        let (at_ns, has_ended) = (self.sent.at_ns, self.has_ended());
        self.sites_due_ns = at_ns + READ_SITES_NS;
        for segment in counting_the_heap(&mut self.segments) {
            segment.read_sites(&mut self.pending, at_ns, has_ended);
        }
    }

    fn read_heap(&mut self) -> Option<Heap> {
        let is_known_to_scopes = self.segments.iter().any(Segment::counts_heap_for_scopes);
        let counting = counting_the_heap(&mut self.segments);
        let mut heaps: Vec<(Heap, &mut Segment)> =
            counting.filter_map(|it| Some((it.heap(&mut self.pending)?, it))).collect();
        heaps.sort_by_key(|(heap, _)| heap.peak_bytes);
        let (mut sum, largest) = heaps.pop()?;
        let others = heaps.iter().fold(0, |sum, (heap, _)| heap.live_bytes.saturating_add(sum));
        let history = largest.heap_history(&self.pending, self.sent.at_ns, sum.live_bytes, others);
        self.pending.update.heap_history = history;
        for (class, counts) in heaps.iter().flat_map(|(heap, _)| &heap.classes) {
            let total = sum.classes.entry(*class).or_default();
            *total = total.plus(*counts);
        }
        sum.is_known_to_scopes = is_known_to_scopes;
        sum.live_bytes = sum.live_bytes.saturating_add(others);
        sum.peak_bytes = sum.peak_bytes.max(sum.live_bytes);
        if !heaps.is_empty() {
            self.note(
                "Several probes count a heap each. The peak and the spikes are the largest's.",
            );
        }
        Some(sum)
    }

    fn clock_without_probe(&self) -> Option<Clock> {
        let wall_offset_us = self.pending.wall_offset_us(clock::wall_offset_ns());
        self.sent.clock.is_none().then_some(Clock { wall_offset_us, ..Clock::default() })
    }
}

/// A preloaded probe sees every allocation. Probes that were linked in each see their own.
fn counting_the_heap(segments: &mut [Segment]) -> impl Iterator<Item = &mut Segment> {
    let counts_all = |segment: &Segment| segment.about().counts_every_malloc;
    let has_counter_of_all = segments.iter().any(counts_all);
    segments.iter_mut().filter(move |segment| counts_all(segment) == has_counter_of_all)
}

fn not_shown(error: &anyhow::Error) -> String {
    format!("A segment is not shown: {error:#}.")
}

fn keep_changed<K: Ord + Copy, V: Clone + PartialEq>(
    new: &mut BTreeMap<K, V>,
    sent: &mut BTreeMap<K, V>,
) {
    new.retain(|key, value| sent.get(key) != Some(value));
    sent.extend(new.clone());
}
