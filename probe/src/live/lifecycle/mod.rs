//! The start and the end of the probe, of each thread's state, and of a forked child's.

pub mod exit;
pub mod first_use;
mod fork;
pub mod start;
mod summary;
mod thread;
mod unload;
