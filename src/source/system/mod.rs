//! What `/proc` says of a process, with or without a probe.

mod ending;
mod exit_report;
mod limits;
mod stop;
mod threads;
mod totals;

pub use ending::{Ending, KnownEnding, UnknownEnding};
pub use exit_report::ExitReport;
pub use limits::{Limits, memory_limit};
pub use threads::Threads;
pub use totals::Totals;
