//! Reads a process: its segments, and what `/proc` says. Only this folder knows their bytes.
//!
//! A `ProcessReader` has each of its sources add to one `PendingUpdate`. To add a source, write a
//! folder with a type that implements `Source`, and add it to the reader in `reader.rs`.

mod census;
mod children;
mod find;
mod inbox;
mod interface;
mod listing;
mod named;
mod observed;
mod pending_update;
mod process_events;
mod reader;
mod remains;
mod segment;
mod segment_file;
mod segments;
mod system;
mod workers;

pub use census::CensusWish;
pub use children::Children;
pub use interface::Source;
pub use listing::{
    Listing, all_processes, dead_segments, has_foreign_segment, latest_of, living_probed,
    probed_processes,
};
pub use named::{ChildPids, Named};
pub use pending_update::Fidelity;
pub use pending_update::PendingUpdate;
pub use reader::ProcessReader;
pub use segment::survive_truncated_segments;
pub use segment_file::{SegmentFile, is_segment};
pub use workers::Workers;
