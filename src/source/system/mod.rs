//! What `/proc` says of a process, with or without a probe.

mod cgroup;
mod ending;
mod limits;
mod proc;
mod status;
mod stop;
mod threads;
mod totals;

pub use cgroup::cgroup_folders;
pub use ending::{Ending, ExitReport, KnownEnding};
pub use limits::Limits;
pub use proc::{Proc, living_id};
pub use threads::Threads;
pub use totals::Totals;
