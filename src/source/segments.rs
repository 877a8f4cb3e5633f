//! All segments of one process. A program and each of its plugins may bring a probe of its own.

use super::find;
use super::inbox::{Inbox, Key};
use super::pending_update::PendingUpdate;
use super::remains::take_remains;
use super::segment::{About, Segment};
use super::segment_file::{Identity, SegmentFile};
use anyhow::Result;
use parking_lot::Mutex;
use profmon_proc::Proc;
use profmon_units::{BootTime, Nanos, SECOND, Time};
use profmon_update::{Heap, HeapFlaw, State};
use std::sync::Arc;

/// A probe may start late, or come with a plugin, so the search is repeated this often.
const LOOK_FOR_SEGMENTS_NS: Nanos = SECOND;
/// There may be thousands of call sites, and their figures are estimates, so they are read rarely.
const READ_SITES_NS: Nanos = SECOND;

const HIDES_ITS_MAP: &str = "The process is not dumpable and hides its memory map, so its segment \
                             was matched by pid and owner. Root sees all.";

pub struct Segments {
    /// None if the process had ended before it was found.
    proc: Option<Arc<Proc>>,
    segments: Vec<Segment>,
    /// The files that were taken or refused already.
    judged: Vec<Identity>,
    looked_ns: BootTime,
    sites_due_ns: Time,
    /// Under `run`: where the segments arrive, and the one by which this program was found.
    pub inbox: Option<(Arc<Mutex<Inbox>>, Key)>,
}

impl Segments {
    pub fn new(proc: Option<Arc<Proc>>) -> Self {
        Self {
            proc,
            segments: Vec::new(),
            judged: Vec::new(),
            looked_ns: BootTime::now(),
            sites_due_ns: Time::ZERO,
            inbox: None,
        }
    }

    pub fn of_process(proc: &Arc<Proc>, out: &mut PendingUpdate) -> Result<Self> {
        let mut all = Self::new(Some(proc.clone()));
        let mut files = find::new_segments(proc, &mut all.judged)?;
        match find::deleted_segments(proc, &mut all.judged) {
            Ok(Some(deleted)) => files.extend(deleted),
            Ok(None) if files.is_empty() => {}
            Ok(None) => out.note(HIDES_ITS_MAP),
            Err(error) if files.is_empty() => return Err(error),
            Err(error) => out.note(&not_shown(&error)),
        }
        all.add(files.into_iter().map(Segment::open).collect::<Result<_>>()?, out);
        Ok(all)
    }

    pub fn add(&mut self, mut segments: Vec<Segment>, out: &mut PendingUpdate) {
        segments.sort_by_key(|segment| segment.about().started_ns);
        if let (None, Some(first)) = (self.segments.first(), segments.first()) {
            out.process.name = first.about().program;
            out.process.has_probe = true;
        }
        self.segments.extend(segments);
    }

    pub fn all(&self) -> &[Segment] {
        &self.segments
    }

    pub fn contains(&self, file: &SegmentFile) -> bool {
        self.segments.iter().any(|segment| segment.file().identity() == file.identity())
    }

    /// Also sets the process's state and the update's time, which the other sources rely on.
    pub fn read(&mut self, out: &mut PendingUpdate) -> Result<()> {
        // The state comes first, so that nothing written before the end is missed.
        out.process.state = self.state();
        if out.is_running() {
            self.look_for_segments(out);
        } else {
            self.take_remains(out);
        }
        self.note_unrecorded_children(out);
        let was_seen_alive = out.is_running() || out.now_ns > Time::ZERO;
        for segment in &mut self.segments {
            segment.read(out, was_seen_alive);
        }
        let exit = self.loaded().find(|about| about.exit.is_some());
        let at_ns = match exit.filter(|_| !out.is_running()) {
            Some(about) => {
                add_last_totals(&about, out);
                out.since_origin(about.exit_ns)
            }
            None if was_seen_alive => out.since_origin(BootTime::now()),
            None => Time::ZERO,
        };
        out.advance_to(at_ns);
        out.update.heap = self.read_heap(out);
        self.note_heap_flaws(out);
        if out.is_last() || out.now_ns >= self.sites_due_ns {
            self.read_sites(out);
        }
        self.segments.iter().try_for_each(Segment::check_size)?;
        if self.segments.iter().any(Segment::is_damaged) {
            out.note("The segment is damaged, perhaps by a stray write, and parts are left out.");
        }
        Ok(())
    }

    fn loaded(&self) -> impl Iterator<Item = About> {
        self.segments.iter().map(Segment::about).filter(|about| !about.is_unloaded)
    }

    fn state(&self) -> State {
        let proc_lives = || self.proc.as_deref().is_some_and(Proc::is_alive);
        // The locks come first, since a probe says that it is unloaded before it gives its lock up.
        if self.segments.iter().any(|segment| segment.file().is_alive()) {
            return State::Running;
        }
        if self.loaded().next().is_none() {
            return if proc_lives() { State::Running } else { State::Exited(None) };
        }
        let mut abouts = self.loaded();
        if let Some(exit) = abouts.find(|about| about.sees_every_exit).and_then(|about| about.exit)
        {
            return exit;
        }
        // A plugin's probe may have no status, or 0 if it is old, so the program's wins.
        let statuses = self.loaded().map(|about| match about.exit? {
            State::Exited(status) => Some(status),
            _ => None,
        });
        match statuses.collect::<Option<Vec<_>>>().map(|all| all.into_iter().flatten().max()) {
            Some(Some(status)) => State::Exited(Some(status)),
            _ if self.proc.as_deref().is_some_and(Proc::runs_on) => State::Replaced,
            Some(None) => State::Exited(None),
            None => State::Died,
        }
    }

    /// A short process may have started a probe or called `exec` without being seen to.
    fn take_remains(&mut self, out: &mut PendingUpdate) {
        let Some((inbox, own)) = &self.inbox else { return };
        let remains = take_remains(&mut inbox.lock(), *own, &self.segments);
        self.add(remains.segments, out);
        if remains.was_replaced && out.process.state == State::Died {
            out.process.state = State::Replaced;
        }
    }

    fn note_unrecorded_children(&self, out: &mut PendingUpdate) {
        let Some((inbox, (pid, _))) = &self.inbox else { return };
        let inbox = inbox.lock();
        for reason in inbox.unrecorded.keys().filter(|_| inbox.first_pid == Some(*pid)) {
            out.note(&format!(
                "Some processes below this one were not recorded: {}.",
                reason.raw()
            ));
        }
    }

    fn look_for_segments(&mut self, out: &mut PendingUpdate) {
        let now_ns = BootTime::now();
        // A new probe is most likely while the process is young.
        let pause_ns = LOOK_FOR_SEGMENTS_NS.min(out.now_ns.age() / 8);
        let is_due = self.segments.is_empty() || now_ns - self.looked_ns >= pause_ns;
        let Some(proc) = self.proc.as_ref().filter(|_| is_due) else { return };
        self.looked_ns = now_ns;
        let files = find::new_segments(proc, &mut self.judged);
        match files.and_then(|files| files.into_iter().map(Segment::open).collect()) {
            // An `exec` since the state was read must not bring in the next program's segment.
            Ok(_) if self.state() != State::Running => {}
            Ok(segments) => self.add(segments, out),
            Err(error) => out.note(&not_shown(&error)),
        }
    }

    fn read_sites(&mut self, out: &mut PendingUpdate) {
        let (at_ns, has_ended) = (out.now_ns, !out.is_running());
        self.sites_due_ns = at_ns + READ_SITES_NS;
        for segment in counting_the_heap(&mut self.segments) {
            segment.read_sites(out, at_ns, has_ended);
        }
    }

    fn note_heap_flaws(&self, out: &mut PendingUpdate) {
        let flaws = self.segments.iter().flat_map(Segment::heap_flaws);
        // A probe that the program links may count what the preloaded one cannot.
        let matters = |flaw: &HeapFlaw| !flaw.stops_counting() || out.update.heap.is_none();
        out.process.heap_flaws = flaws.filter(matters).collect();
        out.process.heap_flaws.sort_unstable();
        out.process.heap_flaws.dedup();
    }

    fn read_heap(&mut self, out: &mut PendingUpdate) -> Option<Heap> {
        let is_known_to_scopes = self.segments.iter().any(Segment::counts_heap_for_scopes);
        let counting = counting_the_heap(&mut self.segments);
        let mut heaps: Vec<(Heap, &mut Segment)> =
            counting.filter_map(|it| Some((it.heap(out)?, it))).collect();
        heaps.sort_by_key(|(heap, _)| heap.peak_bytes);
        let (mut sum, largest) = heaps.pop()?;
        let others = heaps.iter().fold(0, |sum, (heap, _)| heap.live_bytes.saturating_add(sum));
        let history = largest.heap_history(out, out.now_ns, sum.live_bytes, others);
        out.update.heap_history = history;
        for (class, counts) in heaps.iter().flat_map(|(heap, _)| &heap.classes) {
            let total = sum.classes.entry(*class).or_default();
            *total = total.plus(*counts);
        }
        sum.is_known_to_scopes = is_known_to_scopes;
        sum.live_bytes = sum.live_bytes.saturating_add(others);
        sum.peak_bytes = sum.peak_bytes.max(sum.live_bytes);
        if !heaps.is_empty() {
            out.note(
                "Several probes count a heap each. The peak and the spikes are the largest's.",
            );
        }
        Some(sum)
    }
}

/// `/proc` has nothing on an ended process, but its probe noted these figures at the exit.
fn add_last_totals(about: &About, out: &mut PendingUpdate) {
    out.system.cpu_ns = Some(about.exit_cpu_ns);
    out.system.resident_peak_bytes = out.system.resident_peak_bytes.max(Some(about.resident_peak));
}

/// A preloaded probe sees every allocation. Probes that were linked in each see their own.
fn counting_the_heap(segments: &mut [Segment]) -> impl Iterator<Item = &mut Segment> {
    let counts_all = |segment: &Segment| segment.about().counts_every_malloc;
    let can_count = |segment: &Segment| !segment.heap_flaws().iter().any(|it| it.stops_counting());
    let has_counter_of_all =
        segments.iter().any(|segment| counts_all(segment) && can_count(segment));
    segments.iter_mut().filter(move |it| can_count(it) && counts_all(it) == has_counter_of_all)
}

fn not_shown(error: &anyhow::Error) -> String {
    format!("A segment is not shown: {error:#}.")
}
