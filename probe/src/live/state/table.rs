//! A table with an entry for each name.

use crate::segment::MAX_NAMES;

/// One entry for each name. Entry 0, for a name that has no number yet, stays empty.
pub struct Table<T>([T; MAX_NAMES]);

impl<T> Table<T> {
    #[inline]
    pub fn of(&self, id: u32) -> &T {
        &self.0[id as usize % MAX_NAMES]
    }
}
const _: () = assert!(MAX_NAMES.is_power_of_two());
