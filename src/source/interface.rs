//! What a reader asks of each source of a living process.

use super::pending_update::PendingUpdate;

/// The process's segments are read first, and then its sources, in the order that they were added.
pub trait Source: Send {
    /// Adds what is new to `out`, whose time and process state are already set. The process may
    /// have ended; this is then the last call. What cannot be read is told with `out.note`.
    fn read(&mut self, out: &mut PendingUpdate);
}
