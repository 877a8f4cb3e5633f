//! A watch in simulated time, and the made-up processes that it gets updates of.

use profmon::follow::Sink;
use profmon::recording::Incident;
use profmon::recording::folder::incidents_in;
use profmon::source::ChildPids;
use profmon::watch::{Announcer, Notice, Settings, Triggers, Watch};
use profmon_probe::segment::buckets;
use profmon_units::{BootTime, Cycles, MILLISECOND, Nanos, SECOND, Time, WallTime};
use profmon_update::{
    Clock, Deadlines, Killed, Kind, Merge, Name, Process, SeriesId, State, Thread, ThreadId, Tick,
    Totals, Update,
};
use std::cell::Cell;
use std::path::Path;
use std::sync::mpsc::Receiver;

pub const BUDGET: Nanos = MILLISECOND.times(10);
pub const AFTER: Nanos = SECOND.times(5);
const EVENING: WallTime = WallTime(1_900_000_000_000_000_000);

thread_local! {
    /// Each test has a thread of its own, and so a clock of its own.
    static ELAPSED: Cell<Nanos> = const { Cell::new(SECOND) };
}

pub struct Night {
    pub watch: Watch,
    notices: Receiver<Notice>,
    streams: usize,
}

/// A process whose threads each have a lane `control`. A cycle of its clock is a nanosecond.
pub struct Target {
    stream: usize,
    born: Nanos,
    ticks: u64,
    /// What the watch gets at the next `Night::read`.
    pub next: Update,
    pub process: Process,
}

impl Night {
    pub fn begin(folder: &Path) -> Self {
        Self::with(folder, |_| ())
    }

    pub fn with(folder: &Path, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings {
            folder: folder.into(),
            keep_bytes: 1 << 30,
            before_ns: SECOND * 30,
            after_ns: AFTER,
            triggers: Triggers::parse(&[]).unwrap(),
            observing: None,
            children: ChildPids::default(),
            hears_of_exits: true,
            clock: || (BootTime::ZERO + ELAPSED.get(), EVENING + ELAPSED.get()),
        };
        change(&mut settings);
        let (announcer, notices) = Announcer::channel();
        Self { watch: Watch::start(settings, announcer).unwrap(), notices, streams: 0 }
    }

    /// Starts a process, and reads it a millisecond later. Pids count up from 1000.
    pub fn start(&mut self, name: &str) -> Target {
        let pid = 1000 + self.streams as u32;
        let process = Process { pid, name: name.into(), ..Process::default() };
        let wall_offset_us = (EVENING + ELAPSED.get()).0 / 1000;
        let next = Update {
            clock: Some(Clock { ns_per_cycle: 1.0, wall_offset_us, ..Clock::default() }),
            names: [(1, Name { text: "control".into(), ..Name::default() })].into(),
            ..Update::default()
        };
        let mut target =
            Target { stream: self.streams, born: ELAPSED.get(), ticks: 0, next, process };
        self.streams += 1;
        self.pass(MILLISECOND);
        self.read(&mut target);
        target
    }

    pub fn read(&mut self, target: &mut Target) {
        let (at_ns, process) = (target.now(), Some(target.process.clone()));
        let update = Update { at_ns, process, ..std::mem::take(&mut target.next) };
        self.watch.apply(target.stream, &update);
    }

    /// Moves the clock on, and ends a round.
    pub fn pass(&mut self, time: Nanos) {
        ELAPSED.set(ELAPSED.get() + time);
        self.watch.end_round(0);
    }

    /// A second passes, at whose end the first thread has made a tick of this length.
    pub fn tick(&mut self, target: &mut Target, duration: Nanos) {
        self.pass(SECOND);
        target.tick(1, duration);
        self.read(target);
    }

    /// Starts a process that ends at once in this state. Returns its pid.
    pub fn end(&mut self, name: &str, state: State, signal: Option<i32>) -> u32 {
        let mut target = self.start(name);
        target.process.state = state;
        target.process.killed = signal.map(|it| Killed { signal: it as u8, by_oom_killer: false });
        self.read(&mut target);
        target.process.pid
    }

    pub fn crash(&mut self, name: &str) -> u32 {
        self.end(name, State::Died, Some(libc::SIGSEGV))
    }

    /// Waits until all that the watch has decided to write is on the disk.
    pub fn settle(&self) {
        let start = std::time::Instant::now();
        while !self.watch.is_idle() {
            assert!(start.elapsed().as_secs() < 120, "the keeper is stuck");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// The incidents and the warnings since the last call.
    pub fn announced(&self) -> (Vec<Incident>, Vec<String>) {
        self.settle();
        let (mut incidents, mut warnings) = (Vec::new(), Vec::new());
        for notice in self.notices.try_iter() {
            match notice {
                Notice::Incident(incident, _) => incidents.push(*incident),
                Notice::Warning(text) => warnings.push(text),
            }
        }
        (incidents, warnings)
    }

    /// Ends the watch, and returns the folder's incidents, the oldest first.
    pub fn finish(self, folder: &Path) -> Vec<Incident> {
        self.watch.finish().unwrap();
        let mut all: Vec<_> = incidents_in(folder).into_iter().map(|it| it.incident).collect();
        all.sort_by_key(|it| it.time_ns);
        all
    }
}

impl Target {
    pub fn now(&self) -> Time {
        Time::ZERO + (ELAPSED.get() - self.born)
    }

    /// Adds a tick that has just ended.
    pub fn tick(&mut self, thread: ThreadId, duration: Nanos) {
        self.ticks += 1;
        let (lane, cycles) = (SeriesId { kind: Kind::Tick, name: 1, thread }, Cycles(duration.0));
        let (start_ns, over_budget) = (self.now() - duration, duration > BUDGET);
        let tick = Tick { number: self.ticks, start_ns, over_budget, cycles, ..Tick::default() };
        let totals = Totals { count: 1, cycles, min: cycles, max: cycles, ..Totals::default() };
        let deadlines =
            Deadlines { budget_ns: Some(BUDGET), late: over_budget.into(), ..Deadlines::default() };
        let bucket = [(buckets::index(cycles.0), 1)].into_iter().collect();
        let name = format!("worker-{thread}").as_str().into();
        self.next.threads.insert(thread, Thread { name, tid: Some(thread), ..Thread::default() });
        self.next.ticks.entry(lane).or_default().0.push(tick);
        self.next.totals.entry(lane).or_default().merge(&totals);
        self.next.buckets.entry(lane).or_default().merge(&bucket);
        self.next.deadlines.entry(lane).or_default().merge(&deadlines);
    }

    /// A thread that makes one tick and ends.
    pub fn short_thread(&mut self, thread: ThreadId, duration: Nanos) {
        self.tick(thread, duration);
        self.next.threads.get_mut(&thread).unwrap().tid = None;
    }
}
