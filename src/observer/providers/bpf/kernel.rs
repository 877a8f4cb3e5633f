//! The one set of programs that all observers of a monitor share, and the delivery of its records.
//!
//! Every context switch of the machine runs each attached program, so a set for each process would
//! be too dear. Whichever observer has its round empties the ring buffer for all.

use super::loader::{FOR_REQUESTS, IN_SCHEDULER, ON_ARRIVAL, ON_SYSTEM_CALLS, Programs};
use super::records::{Filter, Header, Loop, Process, Settings};
use crate::providers::quota::{DESCRIPTORS, Share};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use bytemuck::Zeroable;
use parking_lot::Mutex;
use profmon_proc::{master_of, return_free_memory};
use profmon_units::{BootTime, MILLISECOND, Nanos};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

/// An observer that hangs must not have records pile up.
const MOST_WAITING_BYTES: usize = 8 << 20;
/// Each program, each link and each map takes one.
const MOST_DESCRIPTORS: usize = 64;
const FEW_DESCRIPTORS: &str = "allow profmon 256 open files, with `ulimit -n`";
/// The programs in the scheduler stay attached for this long after an observer last needed them.
const FOLLOW_SWITCHES_FOR: Nanos = MILLISECOND.times(500);

/// The error is a remedy for the user.
pub static KERNEL: LazyLock<Result<Mutex<Kernel>, String>> =
    LazyLock::new(|| Kernel::load().map(Mutex::new));

pub type ObserverId = u64;

/// What a process is to its observer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// With `takes_workers`, its observer also gets the records of its workers that have no observer.
    Target { takes_workers: bool },
    /// A chain has led to it.
    Reached,
}

/// The records that wait for one observer.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How many records were lost after these, and since when. Some may have been for other observers.
    pub lost: Option<(u64, BootTime)>,
    pub lost_stacks: u64,
    /// Whether records that were meant for this observer are among those.
    pub has_overflowed: bool,
    /// Whether the programs in the scheduler have stopped since the round before.
    pub has_lost_switches: bool,
}

impl Inbox {
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, end)| &self.bytes[start..*end])
    }

    fn add(&mut self, record: &[u8], at: BootTime) {
        if self.lost.is_some() || self.bytes.len() > MOST_WAITING_BYTES {
            self.has_overflowed = true;
            return self.lose(1, at);
        }
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len());
    }

    fn lose(&mut self, count: u64, since: BootTime) {
        self.lost.get_or_insert((0, since)).0 += count;
    }
}

pub struct Kernel {
    pub programs: Programs,
    pub loops: HashMap<MapData, u32, Loop>,
    ring: RingBuf<MapData>,
    processes: HashMap<MapData, u32, Process>,
    /// The map, and what it holds.
    settings: (Array<MapData, Settings>, Settings),
    /// The programs' counts of lost stacks and of other lost records, and those that the inboxes know of.
    lost: (Array<MapData, [u64; 2]>, [u64; 2]),
    /// The time up to which no record is missing.
    read_until: BootTime,
    inboxes: BTreeMap<ObserverId, Inbox>,
    next_observer: ObserverId,
    /// By pid.
    audiences: BTreeMap<u32, Vec<ObserverId>>,
    /// While system calls are traced: when that was starting, and until when it is needed.
    calls: Option<(Range<BootTime>, BootTime)>,
    /// The observers that need no context switches at present, and when some observer last did.
    sparing: (BTreeSet<ObserverId>, BootTime),
    _descriptors: Share,
}

impl Kernel {
    fn load() -> Result<Self, String> {
        let descriptors = DESCRIPTORS.take(MOST_DESCRIPTORS, false).ok_or(FEW_DESCRIPTORS)?;
        let mut programs = Programs::load()?;
        return_free_memory();
        let settings = Settings { entry_ns: programs.entry_cost.0, ..Settings::zeroed() };
        Ok(Self {
            loops: programs.take_map("loops")?,
            ring: programs.take_map("ring")?,
            processes: programs.take_map("processes")?,
            settings: (programs.take_map("settings")?, settings),
            lost: (programs.take_map("lost")?, [0; 2]),
            programs,
            read_until: BootTime::ZERO,
            inboxes: BTreeMap::new(),
            next_observer: 0,
            audiences: BTreeMap::new(),
            calls: None,
            _descriptors: descriptors,
            sparing: Default::default(),
        })
    }

    /// A program that runs meanwhile sees each word either old or new.
    fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings.1);
        let _ = self.settings.0.set(0, self.settings.1, 0);
    }

    /// None if this kernel lacks the tracepoints.
    pub fn time_requests(&mut self) -> Option<()> {
        FOR_REQUESTS.iter().chain(&ON_ARRIVAL).all(|name| self.programs.has(name)).then_some(())?;
        FOR_REQUESTS.iter().try_for_each(|name| self.programs.set_attached(name, true)).ok()?;
        self.change_settings(|it| it.times_requests = 1);
        Some(())
    }

    pub fn follows_switches(&self) -> bool {
        self.settings.1.epoch.is_multiple_of(2)
    }

    /// The programs in the scheduler are attached unless all observers can spare them. Even a program that does
    /// nothing makes a context switch several percent dearer.
    pub fn wish_for_switches(&mut self, observer: ObserverId, is_needed: bool) {
        let (now, (sparing, needed_at)) = (BootTime::now(), &mut self.sparing);
        _ = if is_needed { sparing.remove(&observer) } else { sparing.insert(observer) };
        if self.inboxes.keys().any(|it| !sparing.contains(it)) {
            *needed_at = now;
        }
        let follows = now - *needed_at < FOLLOW_SWITCHES_FOR;
        if follows == self.follows_switches() {
            return;
        }
        // The programs do nothing during an odd epoch, so none of them works without the other.
        if !follows {
            self.change_settings(|it| it.epoch += 1);
            self.deliver();
            self.inboxes.values_mut().for_each(|inbox| inbox.has_lost_switches = true);
        }
        let is_done =
            IN_SCHEDULER.iter().all(|name| self.programs.set_attached(name, follows).is_ok());
        if follows && is_done {
            self.change_settings(|it| it.epoch += 1);
        }
    }

    pub fn join(&mut self) -> ObserverId {
        self.deliver();
        self.next_observer += 1;
        self.inboxes.insert(self.next_observer, Inbox::default());
        self.wish_for_switches(self.next_observer, true);
        self.next_observer
    }

    pub fn leave(&mut self, observer: ObserverId) {
        self.inboxes.remove(&observer);
        self.sparing.0.remove(&observer);
        for pid in self.audiences.keys().copied().collect::<Vec<_>>() {
            self.ignore(observer, pid);
        }
        if self.inboxes.is_empty() {
            self.stop_tracing_calls();
        }
    }

    /// Returns false if the programs have no room for another process.
    pub fn observe(&mut self, observer: ObserverId, pid: u32, role: Role) -> bool {
        // The programs forget a process at its end, and its pid may be a new one's by now.
        let known = self.processes.get(&pid, 0).ok();
        let mut process = known.unwrap_or_else(|| self.new_process(pid));
        if let Role::Target { takes_workers } = role {
            (process.is_target, process.takes_workers) = (1, takes_workers.into());
        }
        let is_unchanged = known.is_some() && role == Role::Reached;
        let has_room = is_unchanged || self.processes.insert(pid, process, 0).is_ok();
        if has_room {
            self.audiences.entry(pid).or_default().push(observer);
            self.change_settings(|it| it.pids.add(pid));
        }
        has_room
    }

    /// A worker has been observed for as long as its master, so its open requests stay valid.
    fn new_process(&self, pid: u32) -> Process {
        let master = master_of(pid).and_then(|master| self.processes.get(&master, 0).ok());
        let since = master.filter(|it| it.takes_workers != 0).map(|it| it.observed_since);
        let mut new = Process::default();
        new.observed_since = since.unwrap_or(BootTime::now().0);
        new
    }

    pub fn is_target(&self, pid: u32) -> bool {
        self.audiences.contains_key(&pid)
            && self.processes.get(&pid, 0).is_ok_and(|it| it.is_target != 0)
    }

    /// None once the process has ended.
    pub fn process(&self, pid: u32) -> Option<Process> {
        self.processes.get(&pid, 0).ok()
    }

    pub fn ignore(&mut self, observer: ObserverId, pid: u32) {
        let Some(audience) = self.audiences.get_mut(&pid) else { return };
        audience.retain(|other| *other != observer);
        if audience.is_empty() {
            self.audiences.remove(&pid);
            let _ = self.processes.remove(&pid);
            let mut pids = Filter::zeroed();
            self.audiences.keys().for_each(|pid| pids.add(*pid));
            self.change_settings(|it| it.pids = pids);
        }
    }

    pub fn take(&mut self, observer: ObserverId) -> Inbox {
        self.deliver();
        if self.calls.as_ref().is_some_and(|(_, until)| self.read_until > *until) {
            self.stop_tracing_calls();
        }
        self.inboxes.get_mut(&observer).map(std::mem::take).unwrap_or_default()
    }

    fn deliver(&mut self) {
        // The count is read first. The ring buffer stays full until it is read, so all that the
        // count has grown by was lost after the records that are in it.
        let (now, lost) = (BootTime::now(), self.lost.0.get(&0, 0).unwrap_or(self.lost.1));
        while let Some(record) = self.ring.next() {
            let Some(header) = Header::of(&record) else { continue };
            self.read_until = self.read_until.max(header.at());
            if header.audience == 0 {
                self.inboxes.values_mut().for_each(|inbox| inbox.add(&record, header.at()));
            }
            let [own, of_master] = [header.audience, header.master]
                .map(|pid| self.audiences.get(&pid).map_or(&[][..], Vec::as_slice));
            for observer in own.iter().chain(of_master.iter().filter(|it| !own.contains(it))) {
                self.inboxes.entry(*observer).or_default().add(&record, header.at());
            }
            // Programs on many CPUs could otherwise keep the observer here for ever.
            if header.at() > now {
                break;
            }
        }
        let known = std::mem::replace(&mut self.lost.1, lost);
        for inbox in self.inboxes.values_mut() {
            inbox.lost_stacks += lost[0] - known[0];
            if lost[1] > known[1] {
                inbox.lose(lost[1] - known[1], self.read_until);
            }
        }
        self.read_until = now;
    }

    /// Returns false if the programs have no room for another loop.
    pub fn time_loop(&mut self, tid: u32, timed: Loop) -> bool {
        self.change_settings(|it| {
            it.loop_calls |= 1 << (timed.call % 64) | 1 << (libc::SYS_restart_syscall % 64);
            it.loop_tids.add(tid);
        });
        self.loops.insert(tid, timed, 0).is_ok()
    }

    /// For a loop that may be making passes without sleeping between them.
    pub fn trace_calls(&mut self, length: Nanos) {
        let now = BootTime::now();
        let until = self.calls.as_ref().map_or(now, |(_, until)| *until).max(now + length);
        let starting = self.calls.take().map(|(starting, _)| starting).or_else(|| {
            let mut each = ON_SYSTEM_CALLS.iter();
            each.try_for_each(|name| self.programs.set_attached(name, true)).ok()?;
            Some(now..BootTime::now())
        });
        self.calls = starting.map(|starting| (starting, until));
    }

    /// When the tracing of system calls was starting. None while they are not traced.
    pub fn calls_traced_from(&self) -> Option<Range<BootTime>> {
        self.calls.as_ref().map(|(starting, _)| starting.clone())
    }

    fn stop_tracing_calls(&mut self) {
        self.calls = None;
        for name in ON_SYSTEM_CALLS {
            let _ = self.programs.set_attached(name, false);
        }
    }
}
