//! What the thread that times passes shares with the reader and with the observer's worker.

use crate::label::Label;
use crate::source::observer::task::TaskId;
use crate::source::segment::Pulse;
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos};
use crate::update::Inference;
use std::collections::{BTreeMap, BTreeSet};

/// How often the loops are looked at. Where passes are sampled, every longer pass is still seen.
pub const ROUND: Nanos = MILLISECOND.times(5);
/// A loop that is too fast to be timed in full keeps its CPU busy, so any work of the monitor may be taken from it.
pub const ROUND_OF_FAST_LOOPS: Nanos = MILLISECOND.times(10);
/// A frugal observer's rounds are this long.
pub const FRUGAL_ROUND: Nanos = MILLISECOND.times(25);
/// Passes wait here for the reader. Beyond this many, short ones are left out.
const MOST_PASSES: usize = 1 << 15;

/// What the command line says about inferred ticks.
#[derive(Clone, Debug, Default)]
pub struct TickOptions {
    /// Its calls are the ticks, in place of the passes of event loops.
    pub function: Option<String>,
    pub budget: Option<Nanos>,
    /// The observer wakes seldom, since it is to run for weeks. It may then miss a short stall's stack.
    pub is_frugal: bool,
}

#[derive(Default)]
pub struct Board {
    pub loops: BTreeMap<u64, Log>,
    /// Threads with a lane of the probe, by the ids that their process knows.
    pub probed_threads: BTreeSet<u32>,
    pub notes: Vec<String>,
    /// There are loops, and each is far too fast for all its passes to be timed.
    pub are_all_fast: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    pub start: BootTime,
    pub duration: Nanos,
    /// Since the start of the pass before. Zero if that one was not timed.
    pub gap: Nanos,
}

/// What was measured since the reader last came.
#[derive(Debug, Default)]
pub struct Measured {
    pub passes: Vec<Pass>,
    /// For how long short passes went by without being timed.
    pub untimed: Nanos,
    /// The total and the number of the times that a whole turn of the loop took, wait included.
    pub turns: (Nanos, u64),
}

impl Measured {
    pub fn add(&mut self, pass: Pass) {
        if self.passes.len() < MOST_PASSES || pass.duration >= ROUND {
            self.passes.push(pass);
        } else {
            self.untimed += pass.gap;
        }
    }
}

/// One thread's loop, or its calls of the function of `--tick`.
pub struct Log {
    pub own_tid: u32,
    pub thread_name: Label,
    /// The callers of the wait, the first of which names the lane.
    pub callers: Stack,
    /// The lane's name if no caller has one.
    pub plain_name: String,
    pub inference: Inference,
    pub measured: Measured,
    /// The start of a pass that is taking long.
    pub open: Option<BootTime>,
    /// The number and the total duration of all passes that were timed.
    pub timed: (u64, Nanos),
    /// Until then, it may be no loop at all.
    pub is_confirmed: bool,
    pub has_ended: bool,
}

impl Board {
    pub fn note(&mut self, sentence: &str) {
        if !self.notes.iter().any(|note| note == sentence) {
            self.notes.push(sentence.to_owned());
        }
    }

    pub fn end(&mut self, key: u64) {
        if let Some(log) = self.loops.get_mut(&key) {
            (log.has_ended, log.open) = (true, None);
        }
    }

    /// As the probe's lanes give them, so that the observer attends to an overdue pass.
    pub fn pulses(&self, budget: Option<Nanos>) -> Vec<Pulse> {
        let living = self.loops.iter().filter(|(_, log)| log.is_confirmed && !log.has_ended);
        let pulse = |(&lane, log): (&u64, &Log)| Pulse {
            lane,
            own_tid: log.own_tid,
            ticks: log.timed.0,
            total: log.timed.1,
            open_for: log.open.map(|start| BootTime::now() - start),
            budget,
            period: None,
        };
        living.map(pulse).collect()
    }
}

impl Log {
    pub fn new(task: TaskId, plain_name: &str, inference: Inference) -> Option<Self> {
        Some(Self {
            own_tid: crate::proc::task::own_tid(task)?,
            thread_name: if task.tid == task.pid {
                "main".into()
            } else {
                crate::proc::task::name(task)?
            },
            callers: Stack::default(),
            plain_name: plain_name.to_owned(),
            inference,
            measured: Measured::default(),
            open: None,
            timed: (0, Nanos::ZERO),
            is_confirmed: false,
            has_ended: false,
        })
    }

    pub fn record(&mut self, new: Measured, open: Option<BootTime>) {
        for pass in new.passes {
            self.timed = (self.timed.0 + 1, self.timed.1 + pass.duration);
            self.measured.add(pass);
        }
        let (time, count) = self.measured.turns;
        self.measured.turns = (time + new.turns.0, count + new.turns.1);
        self.measured.untimed += new.untimed;
        self.open = open;
    }
}
