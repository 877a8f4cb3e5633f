//! Says what holds the memory of a process that keeps running.
//!
//! The `survey` finds the allocator's live blocks. The `trace` follows pointers to them from the
//! `roots`, and the `tally` adds them up by owner and type. Only resident pages are read, and only
//! sizes and the names of types and variables are kept.
//!
//! The process changes meanwhile, so each header is checked against its neighbour, and what makes no
//! sense counts as not explained.

mod cells;
mod classes;
mod effort;
mod glibc;
mod index;
mod marks;
mod modules;
mod profiled;
mod roots;
mod survey;
mod take;
mod tally;
mod trace;

pub use effort::Control;
pub use take::{Taken, take};
