//! The segment's format, defined once for the probe and the monitor. Not part of the API.
//!
//! A segment is a file `/dev/shm/profmon.<pid>.<unique>` of 64-bit words in the machine's byte
//! order. A [`Header`] stands at offset 0. Every other block is cut from the rest once, never moves
//! and is never freed; blocks refer to each other by offset, and 0 means none. A reader finds them
//! through the header's lists. No word holds an address in the target. `README.md` says how
//! to add a field.
#![allow(missing_docs)]

mod block;
pub mod buckets;
pub mod clock;
pub mod epoch;
mod features;
pub mod file;
pub mod gauge;
mod layout;
pub mod name_paths;
pub mod pending;
pub mod program_name;
pub mod records;
pub mod request;
pub mod ring;
pub mod sequence;
mod sync;
mod units;
mod view;
mod word;

pub(crate) use block::blocks;
pub use block::{Block, Extension, Link, Listed};
pub use features::{Feature, run_id};
pub use layout::*;
pub use units::{BootTime, CycleTime, Cycles, Nanos};
pub use view::View;
pub use word::{Text, Value, Word};
