//! What a reader asks of each source of a living process.

use super::pending_update::PendingUpdate;
use std::time::Duration;

/// The process's segments are read first, and then its sources, in the order that they were added.
pub trait Source: Send {
    /// Adds what is new to `out`, whose time and process state are already set. The process may
    /// have ended; this is then the last call. What cannot be read is told with `out.note`.
    fn read(&mut self, out: &mut PendingUpdate);

    /// Empties the source's ring buffers between two reads, so that they do not overflow.
    fn drain(&mut self, _out: &mut PendingUpdate) {}

    /// How long the source's busiest ring buffer takes to fill. `drain` is called well before that.
    fn lap(&self) -> Duration {
        Duration::MAX
    }
}
