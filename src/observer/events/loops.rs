//! What providers say about loops: the probe's lanes, the waits of event loops, and their passes.

use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{Address, Inference, Stack, TaskId};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// The state of one lane, right now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pulse {
    pub task: TaskId,
    /// It tells the lanes of one thread apart.
    pub lane: u64,
    pub ticks: u64,
    pub total: Nanos,
    /// For how long its tick has been open.
    pub open_for: Option<Nanos>,
    pub budget: Option<Nanos>,
    pub period: Option<Nanos>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TrapEvent {
    /// Traps of this kind are armed, and report every pass from now on.
    Armed(Inference),
    /// They have used up the hits that the thread can afford, so passes now go by unseen.
    Disarmed,
    PassBegan,
    PassEnded,
    /// This many passes of under a millisecond were counted, and not timed.
    Skipped(u32),
    /// The traps of a scout are set.
    Scouting,
    /// A thread that is too busy to be seen asleep has entered this wait.
    Scouted(Arc<Site>),
    /// The loop's queue of events is closed, so the loop is over.
    QueueClosed,
}

/// In rising order of how surely a wait belongs to a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    /// The kernel has resumed a wait after a stop, and does not say which system call that was.
    Resumed,
    Sleep,
    Poll,
    /// A wait on a queue of events, which a program sets up in order to wait on it again and again.
    Queue,
}

/// The place at which a loop waits. It is known by its queue of events, or else by its caller and its
/// depth in the stack, so that a handler that makes the same system call is not taken for the loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub call: Label,
    pub class: Class,
    /// The descriptor of a queue of events. An interpreter reaches the same wait at another depth
    /// once it has optimised the call.
    pub queue: Option<u32>,
    /// The address on the stack that holds the return address into the loop. Where the loop makes
    /// the system call itself, it is the stack pointer.
    pub depth: u64,
    pub return_address: Option<u64>,
    /// The instructions at which the wait begins and ends.
    pub entry: u64,
    pub exit: u64,
    pub callers: Stack,
    /// None if the code does not tell.
    pub loop_frame: Option<LoopFrame>,
}

/// The outermost caller of a wait whose code can come round to that call again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopFrame {
    /// Its call, followed by its own callers.
    pub calls: Vec<Address>,
    /// The parts of that function from which no way leads back to the call.
    pub after_loop: Vec<Range<u64>>,
}

impl Site {
    pub fn is_same(&self, other: &Self) -> bool {
        self.queue.is_some() && self.queue == other.queue
            || (self.depth, self.exit) == (other.depth, other.exit)
    }
}
