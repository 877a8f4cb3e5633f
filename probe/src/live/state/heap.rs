//! The private state of heap counting. The code that works on it is in `live::heap`.

use crate::segment::{
    AtPeak, BootTime, CycleTime, Cycles, Extension, Link, Listed, Nanos, Site, Word, blocks,
};
use std::cell::Cell;

/// How far a thread's allocated minus freed bytes have moved since it added them to the shared total.
#[repr(C)]
pub struct Balance {
    /// It starts at half of `most_room`. An allocation takes from it, and a free adds to it. It is time
    /// to publish when it falls below zero or rises above `most_room`.
    pub room: Cell<i64>,
    pub most_room: Cell<i64>,
}

/// All that a thread has allocated. A scope copies both figures with one load and one store.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Allocated {
    pub blocks: u64,
    pub bytes: u64,
}

impl Allocated {
    #[inline]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            blocks: self.blocks.wrapping_sub(earlier.blocks),
            bytes: self.bytes.wrapping_sub(earlier.bytes),
        }
    }
}

/// The finest slot that is open now. Threads race on it freely: a stale value only sends a change
/// the slow way, or credits it to the slot before.
#[derive(Default)]
pub struct OpenHistorySlot {
    pub opened_cycles: Word<CycleTime>,
    pub remaining_cycles: Word<Cycles>,
    pub since_start_ns: Word<Nanos>,
    pub peak: Word,
}

blocks! {
SiteBlock {
site: Site,
at_peak: AtPeak,
}
}

impl Listed for SiteBlock {
    fn link(&self) -> &Link {
        self.site.link()
    }
}

const _: () = assert!(std::mem::offset_of!(SiteBlock, at_peak) == AtPeak::OFFSET);

pub struct SiteIndex {
    /// The first unused sample. The high half counts changes, so that a stale head never matches.
    pub unused: Word,
    pub site_bytes: Word,
    pub sample_bytes: Word,
    /// Open addressing by identity.
    pub modules: [Word; 2048],
    /// Chains through `Site::same_bucket`.
    pub sites: [Word; 4096],
}

const MAX_OPEN: usize = 8;

#[repr(C)]
pub struct Regions {
    pub open: Cell<usize>,
    pub regions: [Cell<Region>; MAX_OPEN],
}

impl Regions {
    pub fn clear(&self) {
        self.open.set(0);
        self.regions.iter().for_each(|region| region.set(Region::default()));
    }

    pub fn any_open(&self) -> bool {
        self.open.get() > 0
    }

    pub fn find(&self, token: u64) -> Option<&Cell<Region>> {
        self.regions.iter().find(|region| region.get().token == token)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Region {
    /// 0 while the place is free.
    pub token: u64,
    pub name: u64,
    pub start_ns: BootTime,
    pub heap_baseline: i64,
    pub stack_baseline: usize,
    pub last_point_ns: BootTime,
    pub last_point_use: u64,
    pub highest_use: u64,
}
