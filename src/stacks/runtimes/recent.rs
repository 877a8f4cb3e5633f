//! Keeps what was read at an address, where a runtime may later put something else.

use foldhash::HashMap;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use std::sync::Arc;

/// Code and its descriptions are freed only a while after their last use.
const TRUSTED_FOR: Nanos = MILLISECOND.times(100);
const MOST_ENTRIES: usize = 50_000;

/// Each value comes with its mark, and with the time at which the target last had that mark.
pub struct Recent<T>(HashMap<u64, (Arc<T>, u64, BootTime)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Recent<T> {
    /// `mark` reads a number from the target that tells a value from its successors.
    pub fn get(
        &mut self,
        address: u64,
        mark: impl Fn(&T) -> Option<u64>,
        read: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        let now = BootTime::now();
        if let Some((value, known, checked_at)) = self.0.get_mut(&address) {
            if now - *checked_at < TRUSTED_FOR {
                return Some(value.clone());
            }
            // A process that has ended has no marks, and its last stacks may still be waiting.
            if mark(value).is_none_or(|it| it == *known) {
                *checked_at = now;
                return Some(value.clone());
            }
        }
        if self.0.len() >= MOST_ENTRIES {
            self.0.clear();
        }
        let value = Arc::new(read()?);
        self.0.insert(address, (value.clone(), mark(&value)?, now));
        Some(value)
    }
}
