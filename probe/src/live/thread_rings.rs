//! Appends records to a thread's rings of marks and of region points.

use super::state::local::Local;
use crate::segment::{Dropped, Word};

/// Appends to one of the thread's rings, which its first record makes large enough for `kept`.
/// The caller holds the thread exclusively.
pub fn append(local: &Local, ring: &Word, written: &Word, record: &[u64], kept: u64) {
    let arena = &local.session().arena;
    if ring.get() == 0 {
        ring.publish(arena.ring_of_records(kept, record.len() as u64).unwrap_or(0));
    }
    if arena.view.ring(ring.get()).is_some_and(|ring| ring.push(record, &[], &[])) {
        written.publish(written.get() + 1);
    } else {
        arena.count_dropped(Dropped::Events, 1);
    }
}
