//! Ticks that are inferred from outside, in programs that have no probe.

mod false_alarms;
mod false_calm;
mod habits;
mod installed;
mod loops;
mod postgres;
mod recorder;
mod servers;
mod sums;

pub use installed::{free_port, is_installed};
pub use postgres::Postgres;
pub use recorder::{NOBODY, Recorder, assert_calm, open_folder, put_ahead};
