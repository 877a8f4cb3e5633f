//! The segment's format, defined once for the probe and the monitor. Not part of the API.
//!
//! A segment is a file `/dev/shm/profmon.<pid>.<unique>` of 64-bit words in the machine's byte
//! order. A [`Header`] stands at offset 0. Every other block is cut from the rest once, never moves
//! and is never freed; blocks refer to each other by offset, and 0 means none. A reader finds them
//! through the header's lists. Durations are in cycles of the clock that the header names, and
//! points in time are nanoseconds of `CLOCK_BOOTTIME`.
#![allow(missing_docs)]

pub mod buckets;
pub mod clock;
pub mod epoch;
pub mod file;
mod layout;
pub mod records;
pub mod ring;
pub mod sequence;
mod sync;
mod view;
mod word;

pub use layout::*;
pub use view::{Block, View};
pub use word::{Text, Word};
