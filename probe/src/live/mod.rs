//! The probe at work: everything that writes the segment.
//!
//! Each module imports only those before it in this order: `system`, `storage`, `unwind`, `state`,
//! `names`, `short_text`, `thread_rings`, `durations`, `heap`, `lifecycle`, `entry`, `c`.

#[cfg(feature = "__c")]
pub mod c;
mod durations;
mod entry;
mod heap;
mod lifecycle;
mod names;
mod short_text;
mod state;
mod storage;
mod system;
mod thread_rings;
mod unwind;

pub use entry::heap::{count_allocation, count_free, count_reallocation, try_count_free};
#[cfg(feature = "metrics")]
pub use entry::interval::add_interval;
pub use entry::interval::{begin_interval, end_interval};
pub use entry::mark::mark;
pub use entry::metric::{add_to_counter, add_to_gauge, set_gauge};
pub use entry::prepare::prepare_thread;
pub use entry::region::{finish_region, reset_region, start_region};
pub use entry::request::{Place, begin_child, end_request, label_request, take_place};
pub use entry::scope::{begin_scope, end_scope};
pub use entry::tick::{begin_tick, end_tick};
#[cfg(feature = "tracing")]
pub use entry::trace::Trace;
pub use lifecycle::start::start;
#[cfg(feature = "tracing")]
pub use names::name_with_path;
pub use names::run_time_name;
#[cfg(any(feature = "__c", feature = "metrics", feature = "tracing"))]
pub use state::session::recording;
pub use state::session::switch_off;
