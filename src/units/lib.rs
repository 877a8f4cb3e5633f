//! The units of time as types, and how every figure is written.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod format;
mod time;

pub use format::{Amount, Bytes, Grouped, Percent, Seconds, counted, or_dash, without_unit};
pub use time::{BootTime, Cycles, MILLISECOND, Nanos, SECOND, Time, WallTime, read_clock};
