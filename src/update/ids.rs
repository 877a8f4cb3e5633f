//! The numbers that stand for names and threads within one process.

pub type NameId = u32;
pub type ThreadId = u32;

/// Stands for the sum of all threads.
pub const ALL_THREADS: ThreadId = 0;
