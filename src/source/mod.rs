//! Reads a process: its segments, and what `/proc` says. Only this folder knows their bytes.

mod brood;
mod find;
mod listing;
mod segment;
mod stack_table;
mod stop;
mod system;
mod watch;

pub use brood::Brood;
pub use find::{SegmentFile, is_segment};
pub use listing::{
    Listing, all_processes, dead_segments, has_foreign_segment, latest_of, living_probed,
    probed_processes,
};
pub use segment::survive_truncated_segments;
pub use watch::Watch;

/// `value`, unless it is what was last sent.
fn changed<T: Clone + PartialEq>(sent: &mut Option<T>, value: T) -> Option<T> {
    (sent.as_ref() != Some(&value)).then(|| sent.insert(value).clone())
}
