//! The probe at work: everything that writes the segment.

mod arena;
#[cfg(feature = "__c")]
pub mod c;
mod calibration;
mod create;
mod estimate;
mod exit;
mod fork;
mod heap;
mod history;
mod interval;
mod keep;
mod local;
mod mark;
mod metric;
mod names;
mod pages;
mod region;
mod scope;
mod series;
mod session;
mod settings;
mod sites;
mod stack;
mod summary;
mod thread;
mod tick;
mod tls;
mod tree;
mod usage;

pub use heap::{count_allocation, count_free, count_reallocation, try_count_free};
#[cfg(feature = "metrics")]
pub use interval::add_interval;
pub use interval::{begin_interval, end_interval};
pub use mark::mark;
pub use metric::{add_to_counter, add_to_gauge, set_gauge};
pub use names::run_time_name;
pub use region::{finish_region, reset_region, start_region};
pub use scope::{begin_scope, end_scope};
#[cfg(any(feature = "__c", feature = "metrics", feature = "tracing"))]
pub use session::recording;
pub use session::{start, switch_off};
pub use thread::prepare_thread;
pub use tick::{begin_tick, end_tick};
