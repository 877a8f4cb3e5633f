//! A table with one word for each of some live heap blocks, which takes no lock and no `malloc`.
//!
//! Only the owner of a block inserts or removes its address, and the program itself orders a free
//! after its allocation. So threads race for places, but never for one address.

use crate::live::system::hash::mix;
use crate::live::system::{errno::KeepErrno, pages};
use crate::segment::Word;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

#[repr(C)]
struct Bucket {
    addresses: [Word; 8],
    values: [Word; 8],
}

const LEVELS: usize = 8;
/// These hold about 40,000 blocks.
const RESERVED_LEVELS: usize = 3;

/// Hash tables, each four times the size of the one before. An address takes the first place that
/// is free in its bucket of any of them, so memory follows the number of live blocks.
pub struct AddressTable([AtomicPtr<Bucket>; LEVELS]);

const fn buckets(level: usize) -> usize {
    256 << (2 * level)
}

impl AddressTable {
    #[cfg(any(feature = "__c", test))]
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; LEVELS])
    }

    #[cfg(feature = "__c")]
    pub fn get(&self, address: usize) -> Option<u64> {
        self.find(address).map(|(_, word)| word.get())
    }

    /// False if there is no room.
    pub fn insert(&self, address: usize, value: u64, may_grow: bool) -> bool {
        let levels = (0..LEVELS).map_while(|level| self.level(level, may_grow));
        let place = places(levels, address)
            .find(|(place, _)| place.get() == 0 && place.replace(0, address as u64));
        let Some((_, word)) = place else { return false };
        word.set(value);
        true
    }

    pub fn remove(&self, address: usize) -> Option<u64> {
        let (place, word) = self.find(address)?;
        let value = word.get();
        // Published: the next tenant writes its value after this read.
        place.publish(0);
        Some(value)
    }

    fn find(&self, address: usize) -> Option<(&'static Word, &'static Word)> {
        let levels = (0..LEVELS).map_while(|level| self.level(level, false));
        places(levels, address).find(|(place, _)| place.get() == address as u64)
    }

    pub fn reserve(&self) -> bool {
        (0..RESERVED_LEVELS).all(|level| self.level(level, true).is_some_and(pages::reserve))
    }

    /// # Safety
    /// Nothing uses the table again.
    pub unsafe fn unmap(&self) {
        for level in (0..LEVELS).map_while(|level| self.level(level, false)) {
            // SAFETY: the caller's promise.
            unsafe { pages::unmap(level.as_ptr(), size_of_val(level)) };
        }
    }

    fn level(&self, level: usize, may_grow: bool) -> Option<&'static [Bucket]> {
        let slot = self.0.get(level)?;
        // Acquire and AcqRel: whoever sees the pointer sees the mapping.
        if may_grow && slot.load(Acquire).is_null() {
            let _errno = KeepErrno::new();
            let bytes = buckets(level) * size_of::<Bucket>();
            let fresh = pages::map_zeroed(bytes)?;
            if slot.compare_exchange(ptr::null_mut(), fresh.cast(), AcqRel, Acquire).is_err() {
                // SAFETY: another thread was first, and nobody else knows this mapping.
                unsafe { libc::munmap(fresh, bytes) };
            }
        }
        let first = slot.load(Acquire);
        // SAFETY: a level has this many buckets, which are valid as zeros, and lasts as long as the table.
        (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, buckets(level)) })
    }
}

fn places(
    levels: impl Iterator<Item = &'static [Bucket]>,
    address: usize,
) -> impl Iterator<Item = (&'static Word, &'static Word)> {
    let hash = (mix(mix(0, address as u64), 0) >> 32) as usize;
    levels
        .filter_map(move |level| level.get(hash & (level.len() - 1)))
        .flat_map(|bucket| bucket.addresses.iter().zip(&bucket.values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_fill_several_levels_each_get_their_own_values_back() {
        let table = &AddressTable::new();
        std::thread::scope(|threads| {
            for thread in 1..=4 {
                threads.spawn(move || {
                    let addresses = (0..20_000).map(|block| (thread << 32) + block * 48);
                    for address in addresses.clone() {
                        assert!(table.insert(address, address as u64 + 1, true));
                    }
                    for address in addresses {
                        assert_eq!(table.remove(address), Some(address as u64 + 1));
                        assert_eq!(table.remove(address), None);
                    }
                });
            }
        });
    }
}
