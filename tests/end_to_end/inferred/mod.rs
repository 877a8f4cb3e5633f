//! Ticks that are inferred from outside, in programs that have no probe.

mod false_alarms;
mod false_calm;
mod habits;
mod loops;
mod postgres;
mod recorder;
mod servers;
mod sums;

pub use postgres::Postgres;
pub use recorder::{NOBODY, Recorder, assert_calm, open_folder};
pub use servers::{free_port, is_installed};
