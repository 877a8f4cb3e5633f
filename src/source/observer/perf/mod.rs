//! The kernel's perf events: opening them, their ring buffers, and the records in those.

mod event;
mod record;
mod ring;
mod trap;

pub use event::{Event, Kind, Subject};
pub use record::{Record, Sample, Switch};
pub use ring::{Ring, affordable_ring_bytes};
pub use trap::{Trap, time_suspended};
