//! Finds the processes of some names, and their children, however often they restart.

use super::listing::dead_segments;
use super::process_events::{ProcessEvent, ProcessEvents};
use super::reader::ProcessReader;
use super::segment::Segment;
use super::segment_file::SegmentFile;
use super::system::ExitReport;
use anyhow::{Error, anyhow};
use parking_lot::Mutex;
use profmon_proc::Proc;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::label::Label;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;

pub const MOST_AT_ONCE: usize = 64;
const SEARCH_EVERY: Nanos = SECOND;
/// Where the kernel tells of each `exec`, a search has only forks and renamed processes left to find.
const SEARCH_EVERY_WITH_EVENTS: Nanos = SECOND.times(2);
/// Most children of a script end sooner, and a younger one may be about to call `exec`.
const YOUNGEST_CHILD: Nanos = SECOND;
/// Each search looks again at one in this many of the other processes, in case of an `exec`.
const LOOK_AGAIN_EVERY: u32 = 16;
/// A process that lives this long after its reader has ended runs another program by now.
const RETAKE_AFTER: Nanos = SECOND.times(2);
/// The kernel cuts a process's name to this many bytes.
const KERNEL_NAME_BYTES: usize = 15;

/// The pids that are followed as the children of other followed processes.
pub type ChildPids = Arc<Mutex<HashSet<u32>>>;

pub struct Named {
    names: Vec<Label>,
    next_search: BootTime,
    searches: u32,
    /// The processes that are not wanted, each with the kernel's name for it.
    others: HashMap<u32, Vec<u8>>,
    /// When each pid was last followed.
    taken: HashMap<u32, BootTime>,
    known_dead: HashSet<PathBuf>,
    /// The dead segments that the latest search found, and whose exits had not been heard.
    just_died: HashSet<PathBuf>,
    heard: Arc<Mutex<Heard>>,
    hears_of_exits: bool,
    children: ChildPids,
    has_told_of_limit: bool,
}

/// What the thread that listens to the kernel has heard.
#[derive(Default)]
struct Heard {
    started: BTreeMap<u32, (Label, BootTime)>,
    exits: HashMap<u32, ExitReport>,
}

fn kernel_name(pid: u32) -> Vec<u8> {
    std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default().trim_ascii_end().to_vec()
}

fn listen(events: ProcessEvents, names: &[Label], heard: &Mutex<Heard>) {
    for event in events {
        match event {
            ProcessEvent::Exec { pid } => {
                let seen = kernel_name(pid);
                let is_it = |name: &&Label| {
                    name.raw().bytes().take(KERNEL_NAME_BYTES).eq(seen.iter().copied())
                };
                if let Some(name) = names.iter().find(is_it) {
                    let mut heard = heard.lock();
                    heard.started.insert(pid, (name.clone(), BootTime::now()));
                    // A report that has been made is of an earlier process with this pid.
                    if heard.exits.get(&pid).is_none_or(|report| report.get().is_some()) {
                        heard.exits.insert(pid, ExitReport::expected());
                    }
                }
            }
            ProcessEvent::Exit { pid, status } => {
                // Any process may turn out to have left a segment, as a forked child does.
                if status.signal().is_some() {
                    heard.lock().exits.entry(pid).or_insert_with(ExitReport::expected);
                }
                let Some(report) = heard.lock().exits.get(&pid).cloned() else { continue };
                // A thread that merely ends has the status 0 too.
                if !status.success() || matches!(Proc::open(pid), Ok(None)) {
                    report.set(status);
                }
            }
        }
    }
}

impl Named {
    pub fn new(names: &[String]) -> Self {
        let names: Vec<Label> = names.iter().map(|name| name.as_str().into()).collect();
        let heard = Arc::<Mutex<Heard>>::default();
        let hears_of_exits = ProcessEvents::open().is_some_and(|events| {
            let (names, heard) = (names.clone(), heard.clone());
            // Without this thread, the search still finds every process that lives for a second.
            let thread = std::thread::Builder::new().name("exec events".into());
            thread.spawn(move || listen(events, &names, &heard)).is_ok()
        });
        Self {
            names,
            next_search: BootTime::ZERO,
            searches: 0,
            others: HashMap::new(),
            taken: HashMap::new(),
            known_dead: dead_segments().into_iter().map(|(_, path)| path).collect(),
            just_died: HashSet::new(),
            heard,
            hears_of_exits,
            children: ChildPids::default(),
            has_told_of_limit: false,
        }
    }

    /// Whether the kernel tells of every start and exit.
    pub fn hears_of_exits(&self) -> bool {
        self.hears_of_exits
    }

    pub fn children(&self) -> ChildPids {
        self.children.clone()
    }

    /// Readers for the wanted processes that are not among the `followed` pids, or why there is none.
    pub fn newcomers(&mut self, followed: &[u32]) -> Vec<Result<ProcessReader, Error>> {
        let (now, mut found, mut ended) = (BootTime::now(), Vec::new(), Vec::new());
        self.taken.extend(followed.iter().map(|pid| (*pid, now)));
        let started = std::mem::take(&mut self.heard.lock().started);
        for (pid, (name, at)) in started.into_iter().filter(|(pid, _)| !followed.contains(pid)) {
            self.others.remove(&pid);
            self.taken.remove(&pid);
            self.consider(pid, followed, &mut found);
            if !self.taken.contains_key(&pid) && matches!(Proc::open(pid), Ok(None)) {
                ended.extend(self.ended(pid, name, at).map(Ok));
            }
        }
        if now >= self.next_search {
            self.next_search =
                now + if self.hears_of_exits { SEARCH_EVERY_WITH_EVENTS } else { SEARCH_EVERY };
            self.search(followed, &mut found);
            ended.extend(self.died_unseen().into_iter().map(Ok));
            self.taken.retain(|_, at| now - *at < RETAKE_AFTER);
            self.children.lock().retain(|pid| self.taken.contains_key(pid));
            let Heard { started, exits } = &mut *self.heard.lock();
            exits.retain(|pid, _| self.taken.contains_key(pid) || started.contains_key(pid));
        }
        ended.append(&mut found);
        ended
    }

    fn search(&mut self, followed: &[u32], found: &mut Vec<Result<ProcessReader, Error>>) {
        self.searches = self.searches.wrapping_add(1);
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut before = std::mem::take(&mut self.others);
        for pid in pids.filter(|&pid: &u32| pid != std::process::id()) {
            let is_due = pid.wrapping_add(self.searches).is_multiple_of(LOOK_AGAIN_EVERY);
            match before.remove(&pid).filter(|name| !is_due || *name == kernel_name(pid)) {
                Some(name) => _ = self.others.insert(pid, name),
                None if self.taken.contains_key(&pid) => {}
                None => self.consider(pid, followed, found),
            }
        }
    }

    fn consider(
        &mut self,
        pid: u32,
        followed: &[u32],
        found: &mut Vec<Result<ProcessReader, Error>>,
    ) {
        let name = kernel_name(pid);
        let proc = Proc::open(pid).ok().flatten();
        let Some((stat, proc)) = proc.and_then(|proc| Some((proc.process.stat().ok()?, proc)))
        else {
            return;
        };
        let is_child = self.taken.contains_key(&(stat.ppid as u32));
        let wanted_name = proc.names().into_iter().find(|name| self.names.contains(name));
        let is_named = stat.vsize > 0 && wanted_name.is_some();
        if (is_child || !is_named) && BootTime::now() - proc.started_ns < YOUNGEST_CHILD {
            return;
        }
        if !is_named && !is_child {
            self.others.insert(pid, name);
        } else if followed.len() + found.len()
            >= MOST_AT_ONCE - if is_child { self.names.len().min(MOST_AT_ONCE / 2) } else { 0 }
        {
            if !std::mem::replace(&mut self.has_told_of_limit, true) {
                found.push(Err(anyhow!("some processes are left out, since {MOST_AT_ONCE} is the most at once; start a second watch for some of the names")));
            }
        } else {
            let report =
                if self.hears_of_exits { ExitReport::expected() } else { ExitReport::default() };
            let report = self.heard.lock().exits.entry(pid).or_insert(report).clone();
            let reader = ProcessReader::of_process_with(pid, report).transpose();
            // Of a process that has ended meanwhile, the reader may not have got even the name.
            if !proc.is_alive() {
                if let Some(name) = wanted_name {
                    self.heard.lock().started.insert(pid, (name, proc.started_ns));
                }
                return;
            }
            match reader {
                Some(Ok(_)) => self.take(pid, is_child),
                Some(Err(_)) => _ = self.others.insert(pid, name),
                None => {}
            }
            found.extend(reader);
        }
    }

    fn take(&mut self, pid: u32, is_child: bool) {
        self.taken.insert(pid, BootTime::now());
        let mut children = self.children.lock();
        if is_child {
            children.insert(pid)
        } else {
            children.remove(&pid)
        };
    }

    /// A process that has ended before the first look at it.
    fn ended(&mut self, pid: u32, name: Label, started: BootTime) -> Option<ProcessReader> {
        let report = self.heard.lock().exits.get(&pid)?.clone();
        let Some(status) = report.get() else {
            // It is still on its way out, or its exit was not heard.
            if BootTime::now() - started < SEARCH_EVERY {
                self.heard.lock().started.insert(pid, (name, started));
            }
            return None;
        };
        self.heard.lock().started.remove(&pid);
        self.take(pid, false);
        let own = dead_segments()
            .into_iter()
            .filter(|(own, path)| *own == pid && !self.known_dead.contains(path));
        let files = own.filter_map(|(_, path)| SegmentFile::open(&path).ok()).collect();
        let reader = ProcessReader::of_files(files);
        Some(
            reader
                .unwrap_or_else(|_| ProcessReader::of_ended(pid, name, started))
                .ended_with(status),
        )
    }

    /// Where the kernel tells nothing, a process with a probe still leaves its segment.
    fn died_unseen(&mut self) -> Vec<ProcessReader> {
        let mut dead = dead_segments();
        // A segment is dead a moment before the kernel reports the exit, so it waits for that.
        let is_on_its_way_out = |(pid, path): &(u32, PathBuf)| {
            !self.known_dead.contains(path)
                && !self.heard.lock().exits.contains_key(pid)
                && self.hears_of_exits
                && !self.just_died.contains(path)
        };
        let just_died = dead.extract_if(.., |it| is_on_its_way_out(it)).map(|it| it.1).collect();
        self.just_died = just_died;
        let known =
            std::mem::replace(&mut self.known_dead, dead.iter().map(|it| it.1.clone()).collect());
        let new = dead.into_iter().filter(|(pid, path)| {
            !known.contains(path)
                && !self.taken.contains_key(pid)
                && !self.heard.lock().started.contains_key(pid)
        });
        let segments =
            new.filter_map(|(_, path)| Segment::open(SegmentFile::open(&path).ok()?).ok());
        let wanted = segments.filter(|segment| self.names.contains(&segment.about().program));
        wanted.filter_map(|segment| self.reader_of_dead(segment)).collect()
    }

    /// A forked child that ends in `_exit` or `exec` leaves a segment just as a crash does. Where the
    /// kernel tells of each crash, such a segment alone is no death. Elsewhere its end is not known.
    fn reader_of_dead(&self, segment: Segment) -> Option<ProcessReader> {
        let about = segment.about();
        let status = self.heard.lock().exits.get(&about.pid).and_then(ExitReport::get);
        let reader = ProcessReader::of_segments(vec![segment]).ok()?;
        match status {
            Some(status) => Some(reader.ended_with(status)),
            None if about.exit.is_some() => Some(reader),
            None if self.hears_of_exits => None,
            None if about.is_forked => Some(reader.ended_somehow()),
            None => Some(reader),
        }
    }
}
