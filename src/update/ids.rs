//! The numbers that stand for names and threads.

use serde::{Deserialize, Serialize};

pub type NameId = u32;
pub type ThreadId = u32;

/// Stands for the sum of all threads.
pub const ALL_THREADS: ThreadId = 0;

/// A thread of any process, by the ids that the monitor sees.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TaskId {
    pub pid: u32,
    pub tid: u32,
}
