//! Samples the call sites that allocate, and takes a sample back when its block is freed.
//!
//! Nothing here allocates or takes a lock, so it may run in any `malloc`, on any thread. A forked
//! child starts without samples.

mod at_peak;
mod floors;
#[cfg(feature = "__c")]
pub mod mappings;
mod samples;
mod store;
mod walk;

pub use samples::{detach, reserve, sample, take_back};
