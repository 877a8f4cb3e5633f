//! Finds the sample of a block that is being freed.

use super::address_table::AddressTable;
use crate::live::system::pages;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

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

/// The offset of each live sample in the segment, by the address of its block.
pub struct Addresses(AddressTable);

impl Addresses {
    /// False if there is no room.
    pub fn insert(&self, address: usize, sample: u64, may_grow: bool) -> bool {
        self.0.insert(address, sample, may_grow).then(|| count(address, 1)).is_some()
    }

    pub fn remove(&self, address: usize) -> Option<u64> {
        self.0.remove(address).inspect(|_| count(address, -1))
    }

    pub fn reserve(&self) -> bool {
        self.0.reserve()
    }

    /// # Safety
    /// Nothing uses the table again.
    pub unsafe fn unmap(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.unmap() };
    }
}
