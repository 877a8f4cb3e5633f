//! Finds the sample of a block that is being freed.
//!
//! Only the owner of a block inserts or removes its address, and the program itself orders a free
//! after its allocation. So threads race for places, but never for one address.

use crate::live::system::hash::mix;
use crate::live::system::{errno::KeepErrno, pages};
use crate::segment::Word;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8};

/// Counts the sampled blocks by a part of their address, so that almost every free costs one load.
/// Neighbours share a cache line of it. A count that reaches the top stays there, and so do those
/// that a forked child inherits: they only cost a look into the table.
static FILTER: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; 1 << 16];

#[inline]
fn filter(address: usize) -> &'static AtomicU8 {
    &FILTER[usize::from((address >> 8) as u16)]
}

#[inline]
pub fn may_be_sampled(address: usize) -> bool {
    // Relaxed, here and in `count`: the program orders the free after the allocation.
    filter(address).load(Relaxed) != 0
}

fn count(address: usize, change: i8) {
    let _ = filter(address).fetch_update(Relaxed, Relaxed, |count| {
        (count < u8::MAX).then(|| count.wrapping_add_signed(change))
    });
}

pub fn reserve_filter() -> bool {
    pages::reserve(&FILTER)
}

#[repr(C)]
struct Bucket {
    addresses: [Word; 8],
    samples: [Word; 8],
}

const LEVELS: usize = 8;
/// These hold about 40,000 samples.
const RESERVED_LEVELS: usize = 3;

/// Hash tables, each four times the size of the one before. An address takes the first place that
/// is free in its bucket of any of them, so memory follows the number of live samples.
#[derive(Default)]
pub struct Addresses([AtomicPtr<Bucket>; LEVELS]);

const fn buckets(level: usize) -> usize {
    256 << (2 * level)
}

impl Addresses {
    /// False if there is no room.
    pub fn insert(&self, address: usize, sample: u64, may_grow: bool) -> bool {
        let levels = (0..LEVELS).map_while(|level| self.level(level, may_grow));
        let place = places(levels, address)
            .find(|(place, _)| place.get() == 0 && place.replace(0, address as u64));
        let Some((_, value)) = place else { return false };
        value.set(sample);
        count(address, 1);
        true
    }

    pub fn remove(&self, address: usize) -> Option<u64> {
        let levels = (0..LEVELS).map_while(|level| self.level(level, false));
        let (place, value) =
            places(levels, address).find(|(place, _)| place.get() == address as u64)?;
        let sample = value.get();
        // Published: the next tenant writes its sample after this read.
        place.publish(0);
        count(address, -1);
        Some(sample)
    }

    pub fn reserve(&self) -> bool {
        (0..RESERVED_LEVELS).all(|level| self.level(level, true).is_some_and(pages::reserve))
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
        // SAFETY: a level has this many buckets, which are valid as zeros, and is never unmapped.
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
        .flat_map(|bucket| bucket.addresses.iter().zip(&bucket.samples))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_fill_several_levels_each_get_their_own_samples_back() {
        let table = &Addresses::default();
        std::thread::scope(|threads| {
            for thread in 1..=4 {
                threads.spawn(move || {
                    let addresses = (0..20_000).map(|block| (thread << 32) + block * 48);
                    for address in addresses.clone() {
                        assert!(table.insert(address, address as u64 + 1, true));
                    }
                    for address in addresses {
                        assert!(may_be_sampled(address));
                        assert_eq!(table.remove(address), Some(address as u64 + 1));
                        assert_eq!(table.remove(address), None);
                    }
                });
            }
        });
    }
}
