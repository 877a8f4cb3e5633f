//! The global allocator that counts the heap.
#![allow(unsafe_code)]

use crate::live;
use std::alloc::{GlobalAlloc, Layout, System};

/// Counts the heap from the process's first byte, in the sizes that the program asks for,
/// and samples the call sites that allocate (`PROFMON_SAMPLE`).
///
/// ```
/// #[global_allocator]
/// static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();
/// ```
#[derive(Debug)]
pub struct Allocator<Inner = System>(Inner);

impl Allocator {
    /// Wraps the system's allocator.
    pub const fn system() -> Self {
        Self(System)
    }
}

impl<Inner: GlobalAlloc> Allocator<Inner> {
    /// Wraps any other allocator.
    ///
    /// ```
    /// use profmon_probe::Allocator;
    /// # use std::alloc::System as Jemalloc;
    ///
    /// #[global_allocator]
    /// static HEAP: Allocator<Jemalloc> = Allocator::wrap(Jemalloc);
    /// ```
    pub const fn wrap(inner: Inner) -> Self {
        Self(inner)
    }

    /// This is not inlined, so that `dealloc` need not save registers. Its caller must meet the
    /// safety conditions of `dealloc`.
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_slowly(&self, block: *mut u8, layout: Layout) {
        live::count_free(block.addr(), layout.size());
        // SAFETY: the caller's promises are the ones `Inner` asks for.
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[inline]
fn counted(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        live::count_allocation(block.addr(), size);
    }
    block
}

// SAFETY: each call goes to `Inner` unchanged and returns its result; counting never unwinds.
unsafe impl<Inner: GlobalAlloc> GlobalAlloc for Allocator<Inner> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones `Inner` asks for.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe {
            if live::try_count_free(block.addr(), layout.size()) {
                self.0.dealloc(block, layout);
            } else {
                self.dealloc_slowly(block, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        live::count_reallocation(block.addr(), layout.size(), || {
            // SAFETY: as in `alloc`.
            (unsafe { self.0.realloc(block, layout, size) }, size)
        })
    }
}
