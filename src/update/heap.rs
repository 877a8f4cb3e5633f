//! The heap's totals, its call sites and its regions.

use super::{Merge, NameId, StackId, ThreadId};
use profmon_units::Time;
use std::collections::BTreeMap;

pub type SiteId = u32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heap {
    pub live_bytes: u64,
    pub peak_bytes: u64,
    /// None if the probe is too old to know what each site held then.
    pub peak_ns: Option<Time>,
    /// None unless it is counted, as under `run`.
    pub mapped: Option<Mapped>,
    /// Mean bytes between two samples of call sites; 0 if none are taken.
    pub sample_interval: u64,
    /// False if the probe that counts is a preloaded one, and the program's own counts nothing.
    pub is_known_to_scopes: bool,
    /// Class `k` holds the sizes from 2^k up to 2^(k+1) - 1.
    pub classes: BTreeMap<u8, HeapCounts>,
}

/// The anonymous memory that the program has mapped by itself. It is no part of the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapped {
    pub live_bytes: u64,
    pub peak_bytes: u64,
}

/// The live bytes of the largest sites, at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings(pub BTreeMap<SiteId, u64>);

impl Merge for Holdings {
    fn merge(&mut self, later: &Self) {
        let total = |it: &Self| it.0.values().fold(0, |sum, bytes| bytes.saturating_add(sum));
        if total(later) > total(self) {
            self.clone_from(later);
        }
    }
}

/// Why a heap is not counted, or why its counts cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeapFlaw {
    /// The program's calls of `malloc` do not reach the probe.
    MallocReplaced,
    Sanitizer,
    /// The allocator has functions besides the C library's, and the probe could not hook them.
    UnhookedFunctions,
    UnseenAllocations,
    UnseenFrees,
}

impl HeapFlaw {
    pub fn stops_counting(self) -> bool {
        matches!(self, Self::MallocReplaced | Self::Sanitizer)
    }
}

impl Heap {
    pub fn counts(&self) -> HeapCounts {
        self.classes.values().fold(HeapCounts::default(), |sum, &class| sum.plus(class))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapCounts {
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub frees: u64,
    pub freed_bytes: u64,
}

impl HeapCounts {
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn live_bytes(self) -> u64 {
        self.allocated_bytes.saturating_sub(self.freed_bytes)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            allocations: with(self.allocations, other.allocations),
            allocated_bytes: with(self.allocated_bytes, other.allocated_bytes),
            frees: with(self.frees, other.frees),
            freed_bytes: with(self.freed_bytes, other.freed_bytes),
        }
    }
}

/// A memory region's highest use since its point before.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionPoint {
    pub name: NameId,
    pub thread: ThreadId,
    /// The region's start or last reset.
    pub start_ns: Time,
    pub at_ns: Time,
    pub bytes: u64,
}

/// What one call site has allocated. All figures but `samples` are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SiteCounts {
    pub stack: StackId,
    pub samples: u64,
    pub heap: HeapCounts,
    pub peak_bytes: u64,
    /// What it held when the whole heap peaked.
    pub at_peak_bytes: u64,
    /// The variance of that estimate, divided by the sample interval.
    pub at_peak_uncertain: u64,
    /// Bytes an hour that the site has kept, over the later half of the run.
    pub growth: u64,
}
