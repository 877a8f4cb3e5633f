//! Inferred ticks: the passes of each thread's event loop, or the calls of the function of `--tick`.
//!
//! A thread of its own times them, because a trap that is armed late shortens a stall. It leaves
//! the passes on a board, from which each update takes them.

mod board;
mod callers;
mod event_loop;
mod finder;
mod function;
mod lane;
mod name;
mod polling;
mod scout;
mod site;
mod stopwatch;
mod traps;

pub use board::{FRUGAL_ROUND, TickOptions};

use super::task::TaskId;
use crate::source::pending_update::PendingUpdate;
use crate::source::segment::Pulse;
use crate::units::{MILLISECOND, Nanos};
use crate::update::{Clock, Kind, Name, OpenScope, SeriesId, Thread, ThreadId};
use anyhow::Result;
use board::{Board, Log, Measured};
use callers::Callers;
use finder::Finder;
use lane::Lane;
use name::PendingName;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

/// Most children of a build or a script end sooner, and so cost no thread.
const YOUNGEST: Nanos = MILLISECOND.times(200);

impl TickOptions {
    /// Fails at once if the function cannot be timed in this process.
    pub fn check(&self, pid: u32) -> Result<()> {
        let Some(function) = &self.function else { return Ok(()) };
        function::Calls::new(TaskId { pid, tid: pid }, function::address_of(function, pid)?)
            .map(drop)
    }
}

/// The observer's view of the inferred lanes.
#[derive(Clone, Default)]
pub struct InferredPulses {
    board: Weak<Mutex<Board>>,
    budget: Option<Nanos>,
}

impl InferredPulses {
    pub fn are_all_fast(&self) -> bool {
        self.board.upgrade().is_some_and(|board| board.lock().are_all_fast)
    }
    pub fn now(&self) -> Vec<Pulse> {
        self.board.upgrade().map_or_else(Vec::new, |board| board.lock().pulses(self.budget))
    }
}

#[derive(Default)]
pub struct Loops {
    pub options: TickOptions,
    /// The timing thread ends when this is dropped.
    board: Arc<Mutex<Board>>,
    has_started: bool,
    clock: Option<Clock>,
    probed: BTreeSet<ThreadId>,
    /// By the keys of their logs.
    unnamed: BTreeMap<u64, PendingName>,
    named: BTreeMap<u64, SeriesId>,
    lanes: BTreeMap<SeriesId, Lane>,
    /// By the ids that their process knows, so that a loop that is found again keeps its lane.
    threads: BTreeMap<u32, ThreadId>,
}

impl Loops {
    pub fn pulses(&self) -> InferredPulses {
        InferredPulses { board: Arc::downgrade(&self.board), budget: self.options.budget }
    }

    /// Whether the lane's short passes are estimates, which say nothing of when they happened.
    pub fn is_estimated(&self, lane: SeriesId) -> bool {
        self.lanes.get(&lane).is_some_and(Lane::is_estimated)
    }

    pub fn read(&mut self, out: &mut PendingUpdate) {
        self.clock = out.update.clock.or(self.clock);
        let marked = out.update.deadlines.keys().map(|lane| lane.thread);
        self.probed.extend(marked);
        let board = self.board.clone();
        let tids = self.probed.iter().filter_map(|id| out.update.threads.get(id)?.tid);
        board.lock().probed_threads = tids.collect();
        if !self.has_started && !out.is_last() && out.now_ns.age() >= YOUNGEST {
            self.start(out);
        }
        let mut board = board.lock();
        board.notes.iter().for_each(|note| out.note(note));
        board.loops.retain(|key, log| {
            let id = log.is_confirmed.then(|| self.lane_of(*key, log, out)).flatten();
            id.inspect(|id| self.publish(*id, log, out));
            let is_over = log.has_ended && (id.is_some() || !log.is_confirmed);
            if is_over {
                self.named.remove(key);
            }
            !is_over
        });
    }

    fn start(&mut self, out: &mut PendingUpdate) {
        self.has_started = true;
        let (board, pid) = (Arc::downgrade(&self.board), out.process.pid);
        let TickOptions { function, is_frugal, .. } = self.options.clone();
        let started = std::thread::Builder::new().name("loops".into()).spawn(move || {
            crate::source::time_slices::ask_for_short_slices();
            if let Some(function) = function {
                let mut callers = Callers::new(pid, function);
                repeat(&board, |board| callers.round(board));
            } else {
                let mut finder = Finder::new(pid, is_frugal);
                repeat(&board, |board| finder.round(board));
            }
        });
        if let Err(error) = started {
            out.note(&format!("Event loops are not timed: {error}."));
        }
    }

    /// None until the lane's name is known.
    fn lane_of(&mut self, key: u64, log: &Log, out: &mut PendingUpdate) -> Option<SeriesId> {
        if let Some(id) = self.named.get(&key) {
            return Some(*id);
        }
        let pending =
            self.unnamed.entry(key).or_insert_with(|| PendingName::ask(log, out.process.pid));
        let text = pending.take(out.is_last())?;
        self.unnamed.remove(&key);
        let known = out
            .update
            .threads
            .iter()
            .find(|(_, thread)| thread.tid == Some(log.own_tid))
            .map(|(id, _)| *id);
        let thread = *self
            .threads
            .entry(log.own_tid)
            .or_insert_with(|| known.unwrap_or_else(|| out.new_thread()));
        let id =
            SeriesId { kind: Kind::Tick, name: out.name(Name { text, ..Name::default() }), thread };
        self.named.insert(key, id);
        Some(id)
    }

    fn publish(&mut self, id: SeriesId, log: &mut Log, out: &mut PendingUpdate) {
        let clock = *self.clock.get_or_insert_with(|| out.clock_without_probe());
        out.update.clock = Some(clock);
        // No tick may end after its update.
        let now = out.boot_time(out.now_ns);
        let ended = log.measured.passes.partition_point(|pass| pass.start + pass.duration <= now);
        let later =
            Measured { passes: log.measured.passes.split_off(ended), ..Measured::default() };
        let measured = std::mem::replace(&mut log.measured, later);
        let lane = self.lanes.entry(id).or_insert_with(|| Lane::new(id, self.options.budget));
        lane.add(&measured, log.inference, clock, out);

        let open = log.open.filter(|start| *start < now && out.is_running());
        let open = open.map(|start| OpenScope {
            name: id.name,
            is_tick: true,
            start_ns: out.since_origin(start),
        });
        let thread = out
            .update
            .threads
            .entry(id.thread)
            .or_insert_with(|| Thread { name: log.thread_name.clone(), ..Thread::default() });
        thread.tid = thread.tid.or((!log.has_ended).then_some(log.own_tid));
        thread.open.splice(..0, open);
    }
}

fn repeat(board: &Weak<Mutex<Board>>, mut round: impl FnMut(&Mutex<Board>) -> Nanos) {
    while let Some(pause) = board.upgrade().map(|board| round(&board)) {
        std::thread::sleep(pause.into());
    }
}
