//! What `/proc` says of a process, with or without a probe.

mod ending;
mod limits;
mod stop;
mod threads;
mod totals;

pub use ending::{Ending, ExitReport, KnownEnding};
pub use limits::Limits;
pub use threads::Threads;
pub use totals::Totals;
