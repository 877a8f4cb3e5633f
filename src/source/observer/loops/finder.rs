//! Decides which wait of each thread is its loop, and keeps that loop timed.

use super::board::{Board, FRUGAL_ROUND, Log, Measured, ROUND, ROUND_OF_FAST_LOOPS};
use super::event_loop::EventLoop;
use super::scout::{Scout, Wrappers};
use super::site::{Class, Site, wait_of};
use crate::proc::Memory;
use crate::source::observer::quota::{Quota, Share};
use crate::source::observer::task::{Syscall, TaskId};
use crate::stacks::Unwinder;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::Inference;
use parking_lot::Mutex;
use std::collections::BTreeMap;

pub const MOST_LOOPS: usize = 32;
/// Each takes up to eight descriptors and a ring buffer.
pub static LOOPS: Quota = Quota::new(MOST_LOOPS);
const SURVEY_EVERY: Nanos = MILLISECOND.times(100);
const LONGEST_SURVEY_PAUSE: Nanos = SECOND;
const MOST_SCOUTS: usize = 2;
/// A `poll` or a sleep is a loop once it has come round this often.
const PASSES_TO_CONFIRM: usize = 8;
/// Sleeps also have to go on for this long. After a brief retry loop, the rest of the program would
/// look like one pass that hangs.
const SLEEPS_TO_CONFIRM: Nanos = SECOND;
/// A wait that comes back this often during one endless pass is the real loop.
const WAITS_TO_TAKE_OVER: u32 = 16;

/// The lane's name where no caller has one. The system call's name would seem to blame the wait.
const UNNAMED_LOOP: &str = "event_loop";

struct Found {
    key: u64,
    own_tid: u32,
    timed: EventLoop,
    is_confirmed: bool,
    /// Another wait in the open pass, how often it has been seen, and the time slice of the latest.
    rival: Option<(Site, u32)>,
    examined_slice: Option<u64>,
    _share: Share,
}

pub struct Finder {
    pid: u32,
    is_frugal: bool,
    memory: Memory,
    space: Unwinder,
    found: BTreeMap<TaskId, Found>,
    keys: u64,
    started: BootTime,
    next_survey: BootTime,
    surveys: usize,
    last_survey_took: Nanos,
    wrappers: Option<Wrappers>,
    scouts: Vec<(TaskId, Scout)>,
    /// Threads that were running at the latest survey.
    busy: Vec<TaskId>,
}

fn call_of(task: TaskId) -> Option<Syscall> {
    Syscall::parse(&crate::proc::task::read(task, "syscall")?)
}

impl Finder {
    pub fn new(pid: u32, is_frugal: bool) -> Self {
        let memory = Memory::of(pid);
        Self {
            pid,
            is_frugal,
            memory,
            space: Unwinder::new(memory.pid),
            found: BTreeMap::new(),
            keys: 0,
            started: BootTime::now(),
            next_survey: BootTime::ZERO,
            surveys: 0,
            last_survey_took: Nanos::ZERO,
            wrappers: None,
            scouts: Vec::new(),
            busy: Vec::new(),
        }
    }

    /// Returns how long to wait for the next round.
    pub fn round(&mut self, board: &Mutex<Board>) -> Nanos {
        let now = BootTime::now();
        let mut looks_parked = false;
        for task in self.found.keys().copied().collect::<Vec<_>>() {
            looks_parked |= self.poll(task, board);
        }
        if now >= self.next_survey || looks_parked {
            self.survey(board);
            // Once the ticks are known, a further loop is unlikely.
            let has_ticks = !self.found.is_empty() || !board.lock().probed_threads.is_empty();
            let longest =
                if has_ticks || self.is_frugal { LONGEST_SURVEY_PAUSE } else { SURVEY_EVERY };
            let pause = ((now - self.started) / 8)
                .clamp(2 * ROUND, if self.scouts.is_empty() { longest } else { SURVEY_EVERY });
            // A survey that was slow only once has read symbols, or was kept from its CPU.
            let took = BootTime::now() - now;
            let cost = took.min(std::mem::replace(&mut self.last_survey_took, took));
            self.next_survey = now + pause.max((cost * 100).min(2 * SECOND));
        }
        let is_polled = self.found.values().any(|it| it.timed.inference == Inference::Polling);
        let are_all_fast = !self.found.is_empty() && self.found.values().all(|it| it.timed.is_fast);
        board.lock().are_all_fast = are_all_fast;
        match self.found.len() {
            0 => self.next_survey - now,
            _ if self.is_frugal && !is_polled => FRUGAL_ROUND,
            _ if are_all_fast => ROUND_OF_FAST_LOOPS,
            _ => ROUND,
        }
    }

    /// Returns whether the thread has just begun to wait in a futex, as one does whose turn is over.
    fn poll(&mut self, task: TaskId, board: &Mutex<Board>) -> bool {
        let Some(found) = self.found.get_mut(&task) else { return false };
        let (mut new, was_blocked_in) = (Measured::default(), found.timed.blocked_in);
        found.timed.poll(&mut new);
        if let Some(log) = board.lock().loops.get_mut(&found.key) {
            log.record(new, found.timed.open);
            log.is_confirmed = log.is_confirmed || is_loop(&found.timed.site, log);
            found.is_confirmed = log.is_confirmed;
        }
        let Some((start, call)) = found.timed.open.zip(found.timed.blocked_in) else {
            if found.timed.open.is_none() {
                found.rival = None;
            }
            return false;
        };
        let slice = found.timed.files.schedstat().map(|totals| totals.slices);
        if wait_of(&call).is_some_and(|(_, class)| class >= found.timed.site.class)
            && std::mem::replace(&mut found.examined_slice, slice) != slice
            && let Some(site) = Site::of_blocked(&call, self.memory, &mut self.space)
            && found.timed.files.syscall() == Some(call)
            && !site.is_same(&found.timed.site)
        {
            let times =
                found.rival.take().filter(|it| it.0.is_same(&site)).map_or(1, |it| it.1 + 1);
            let is_endless = !found.is_confirmed || BootTime::now() - start > 2 * SECOND;
            if site.outranks(&found.timed.site)
                && (is_endless || site.depth > found.timed.site.depth)
                || is_endless && times >= WAITS_TO_TAKE_OVER
            {
                self.retire(task, board);
                self.adopt(task, site, board);
                return false;
            }
            found.rival = Some((site, times));
        }
        call.number == Some(libc::SYS_futex) && was_blocked_in.is_none()
    }

    fn survey(&mut self, board: &Mutex<Board>) {
        self.surveys += 1;
        let probed = board.lock().probed_threads.clone();
        let gone = self.found.iter().filter(|(_, found)| {
            probed.contains(&found.own_tid) || found.timed.files.stat().is_none()
        });
        for task in gone.map(|(task, _)| *task).collect::<Vec<_>>() {
            self.retire(task, board);
        }
        for (task, scout) in std::mem::take(&mut self.scouts) {
            if let Some(site) = scout.recall(&mut self.space) {
                self.retire(task, board);
                self.adopt(task, site, board);
            }
        }
        let was_busy = std::mem::take(&mut self.busy);
        for task in crate::proc::task::all_of(self.pid) {
            if self.found.contains_key(&task)
                || !probed.is_empty()
                    && crate::proc::task::own_tid(task).is_none_or(|tid| probed.contains(&tid))
            {
                continue;
            }
            let Some(call) = call_of(task) else {
                self.busy.push(task);
                continue;
            };
            // An author who has marked ticks would have marked a loop that only sleeps, if it mattered.
            if wait_of(&call).is_some_and(|(_, class)| class > Class::Sleep || probed.is_empty())
                && let Some(site) = Site::of_blocked(&call, self.memory, &mut self.space)
                && call_of(task) == Some(call)
            {
                self.adopt(task, site, board);
            }
        }
        self.send_scouts(&was_busy);
        let queues: Vec<_> = self.found.values().filter_map(|it| it.timed.site.queue).collect();
        for Found { timed, .. } in self.found.values_mut() {
            timed.takes_turns |=
                queues.iter().filter(|it| Some(**it) == timed.site.queue).count() > 1;
        }
    }

    /// A breakpoint makes each context switch dearer, so scouts go out seldom once the search is old.
    fn send_scouts(&mut self, was_busy: &[TaskId]) {
        let busy: Vec<_> = self.busy.iter().filter(|task| was_busy.contains(task)).collect();
        if busy.is_empty() || self.surveys > 8 && !self.surveys.is_multiple_of(32) {
            return;
        }
        let wrappers = self.wrappers.get_or_insert_with(|| Wrappers::find(&mut self.space));
        let turn = (self.surveys + self.surveys / 32) % busy.len();
        let chosen = busy.iter().cycle().skip(turn).take(MOST_SCOUTS.min(busy.len()));
        self.scouts = chosen.map(|task| (**task, Scout::send(**task, wrappers))).collect();
    }

    fn adopt(&mut self, task: TaskId, site: Site, board: &Mutex<Board>) -> Option<()> {
        let Some(share) = LOOPS.take() else {
            board.lock().note(&format!("Only {MOST_LOOPS} event loops are timed at once."));
            return None;
        };
        let callers = site.callers.clone();
        let mut timed = EventLoop::new(task, site)?;
        timed.poll(&mut Measured::default());
        let log = Log { callers, ..Log::new(task, UNNAMED_LOOP, timed.inference)? };
        self.keys += 1;
        let (key, own_tid) = (self.keys, log.own_tid);
        board.lock().loops.insert(key, log);
        let (is_confirmed, rival, examined_slice) = Default::default();
        let found =
            Found { key, own_tid, timed, is_confirmed, rival, examined_slice, _share: share };
        self.found.insert(task, found);
        Some(())
    }

    fn retire(&mut self, task: TaskId, board: &Mutex<Board>) {
        if let Some(found) = self.found.remove(&task) {
            board.lock().end(found.key);
        }
    }
}

/// A sleep makes a loop only if it comes round at a steady period.
fn is_loop(site: &Site, log: &mut Log) -> bool {
    let passes = &mut log.measured.passes;
    if site.class == Class::Queue || passes.len() <= PASSES_TO_CONFIRM {
        return site.class == Class::Queue;
    }
    let mut gaps: Vec<Nanos> = passes.windows(2).map(|it| it[1].start - it[0].start).collect();
    gaps.sort_unstable();
    let is_steady = gaps[gaps.len() * 3 / 4] <= gaps[gaps.len() / 4] * 5 / 4;
    let is_loop = site.class == Class::Poll || is_steady && !site.is_of_unknown_runtime();
    if !is_loop {
        passes.drain(..passes.len() - PASSES_TO_CONFIRM);
    }
    let lasted = passes[passes.len() - 1].start - passes[0].start;
    is_loop && (site.class == Class::Poll || lasted >= SLEEPS_TO_CONFIRM)
}
