//! What the target's runtime says about itself.

use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{Pause, Stack, TaskId, WaitKind};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RuntimeEvent {
    /// One that goes on is told again and again, with the same start.
    Paused(Range<BootTime>, Pause),
    /// This many pauses were not seen. The one after them took this long.
    PausesMissed(u64, Nanos),
    HeapBytes(u64),
    /// What the runtime calls its tasks, and how many it has at each stack.
    Counted(Label, Vec<(Stack, u32)>),
    /// A look at the task that serves the connection with this cookie.
    Serving(u64, BootTime, Serving),
    /// The observed processes whose runtimes move tasks from thread to thread.
    WithFibers(Vec<u32>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Serving {
    pub fiber: Fiber,
    /// The task that has the lock that it waits for.
    pub holder: Option<Fiber>,
}

/// A task that has a stack of its own, and is on a thread only while it has work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fiber {
    /// As `goroutine 7`.
    pub name: Label,
    pub state: FiberState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FiberState {
    OnThread(TaskId),
    /// It waits for a thread.
    Ready(Stack),
    Parked(Stack, WaitKind),
}
