//! What `/proc` says of a process, with or without a probe.

mod proc;
mod status;
mod stop;
mod totals;

pub use proc::Proc;
pub use totals::Totals;
