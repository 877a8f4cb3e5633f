//! Memory use of a stretch of code.

use crate::{Name, live};
use std::marker::PhantomData;

/// A named stretch of code whose memory use is charted against its own start.
///
/// Use is the process's heap above what it was at the start (never below zero), plus the depth of
/// the stack below the start. It is read at each allocation and free on the region's thread, which
/// makes those slower. The region gives a point when 10 ms have passed or use has moved by over
/// 16 KiB, and each point holds the highest use since the one before. It needs
/// [`Allocator`](crate::Allocator). A thread can have 8 regions open.
///
/// ```
/// let region = profmon_probe::MemoryRegion::start("sort");
/// let mut numbers = vec![3_u64; 100_000];
/// numbers.sort();
/// region.finish();
/// ```
#[derive(Debug)]
#[must_use = "a region finishes when it is dropped"]
pub struct MemoryRegion(u64, PhantomData<*const ()>);

impl MemoryRegion {
    /// Starts a region on this thread.
    #[inline]
    pub fn start(name: impl Into<Name>) -> Self {
        Self(live::start_region(name.into()), PhantomData)
    }

    /// Records a point, and then measures time and memory use from here.
    #[inline]
    pub fn reset(&mut self) {
        live::reset_region(self.0);
    }

    /// Records the last point. Dropping the region does the same.
    #[inline]
    pub fn finish(self) {}
}

impl Drop for MemoryRegion {
    #[inline]
    fn drop(&mut self) {
        live::finish_region(self.0);
    }
}
