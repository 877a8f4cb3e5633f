//! The units of time as types, and how every figure is written.

mod format;
mod time;

pub use format::{Amount, Bytes, Grouped, Percent, Seconds, counted, or_dash, without_unit};
pub use time::{BootTime, Cycles, MILLISECOND, Nanos, SECOND, Time, WallTime, read_clock};
