//! The functions behind the public API. Each finds the calling thread's state, and makes it at
//! first use.

pub mod heap;
pub mod interval;
pub mod mark;
pub mod metric;
pub mod prepare;
pub mod region;
pub mod request;
pub mod scope;
pub mod tick;
#[cfg(feature = "tracing")]
pub mod trace;
