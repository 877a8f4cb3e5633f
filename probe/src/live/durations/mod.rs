//! Records scopes and ticks on a thread that has its state already.

pub mod ending;
mod estimate;
pub mod kept_intervals;
mod lone;
mod reading;
mod retention;
pub mod scope;
pub mod series;
pub mod tick;
pub mod usage;
