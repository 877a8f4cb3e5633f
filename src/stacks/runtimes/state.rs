//! What a runtime knows about its process, apart from the frames of its threads.

use crate::unwind::Unwound;
use profmon_units::{BootTime, Nanos, read_clock};
use profmon_update::label::Label;
use profmon_update::{Module, WaitKind};
use rustix::time::ClockId::Realtime;
use std::ops::Range;

/// A lock that a runtime has built on a futex or on a condition variable.
pub struct Lock {
    pub kind: WaitKind,
    pub address: u64,
    /// Its class.
    pub name: Option<String>,
    /// A thread, by the id that the process knows.
    pub holder: Option<u32>,
}

/// A garbage collection that has stopped all threads.
pub struct Collection {
    /// One that goes on ends now.
    pub time: Range<BootTime>,
    /// As `a full garbage collection`.
    pub kind: &'static str,
    pub cause: Option<String>,
    /// How many of its kind came since the one before, and are no longer on record.
    pub missed_before: u64,
}

/// A task has a stack of its own, and the runtime puts it on a thread only while it has work.
#[derive(Clone)]
pub struct Task {
    pub name: String,
    pub state: TaskState,
    /// The task that has the lock that this one waits for.
    pub holder: Option<Box<Self>>,
}

#[derive(Clone)]
pub enum TaskState {
    /// It runs, or is in a system call.
    OnThread(u32),
    /// It waits for a thread.
    Ready(Unwound),
    Parked(Unwound, WaitKind),
}

pub struct TaskCount {
    /// What the runtime calls a task.
    pub noun: &'static str,
    /// Those that are running have an empty stack.
    pub by_stack: Vec<(Unwound, u32)>,
}

/// From a time of the wall clock.
pub fn boot_time_of(since_1970: Nanos) -> BootTime {
    BootTime::now() - (read_clock(Realtime) - since_1970)
}

/// Threads go by the ids that their own process knows.
pub trait RuntimeState {
    /// Whether it schedules tasks. The time between two of its waits for events then means nothing.
    fn has_tasks(&self) -> bool {
        false
    }

    /// The kernel keeps only 15 bytes of a name.
    fn thread_name(&mut self, _own_tid: u32) -> Option<Label> {
        None
    }

    /// For a thread that is blocked in a futex now.
    fn awaited_lock(&mut self, _own_tid: u32) -> Option<Lock> {
        None
    }

    /// The last line of the outermost loop around this line of a function. None if it is in no loop.
    fn end_of_loop(&mut self, _function: &Module, _line: u64) -> Option<u64> {
        None
    }

    /// Those that have ended since the last call, and one that goes on.
    fn collections(&mut self) -> Vec<Collection> {
        Vec::new()
    }

    /// How much of the runtime's own heap is in use, or else the size of that heap.
    fn heap_bytes(&mut self) -> Option<u64> {
        None
    }

    /// None if the count is not finished by `end`. The next call then goes on with it.
    fn count_tasks(&mut self, _end: BootTime) -> Option<TaskCount> {
        None
    }

    /// For each of these descriptors, the task that serves its connection.
    fn tasks_serving(&mut self, _descriptors: &[u32]) -> Vec<Option<Task>> {
        Vec::new()
    }
}
