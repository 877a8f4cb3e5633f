//! Recordings: the updates of one or more processes in a file. `README.md` describes it.

mod block;
pub mod folder;
mod index;
mod output;
mod player;
mod recorder;
mod scan;
mod sealed;
mod tag;
#[cfg(test)]
mod tests;
mod version_1;

pub use block::{HEADER_BYTES, Header, Kind, Parsed, VERSION, starts_like_a_recording};
pub use index::Recording;
pub use player::{Direction, Player, Summary};
pub use recorder::Recorder;
pub use sealed::{Sealed, total_size};
pub use tag::{Incident, Tag, Trigger};
