//! Calls one function of the next allocator, and counts what the call did.
//!
//! An allocator's functions may call each other through the loader, and so through the probe:
//! `calloc` may call `malloc`, and `delete` may call `free`. Only the outermost call counts.
//!
//! # Safety
//! Each method asks that the function exists and is of the method's kind, and that the arguments are
//! valid for it. All its parameters and its result are integers or pointers, six at most. Those
//! travel in registers on both architectures, so one signature serves for all.

#![allow(clippy::inline_always, reason = "`malloc` and `free` must stay one frame each")]

use super::{bootstrap, sizes};
use crate::live::heap::flaws;
use crate::live::state::tls;
use crate::live::{count_allocation, count_free, count_reallocation};
use crate::segment::{HeapFlaw, Word};
use std::ffi::{CStr, c_int, c_void};
use std::ptr;

type Block = *mut c_void;

pub struct Function {
    pub name: &'static CStr,
    /// 0 if the function does not exist.
    address: Word,
    /// 0 if its calls are only passed on.
    is_counted: Word,
}

impl Function {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: Word::new(), is_counted: Word::new() }
    }

    pub fn address(&self) -> usize {
        self.address.get() as usize
    }

    pub fn exists(&self) -> bool {
        self.address() != 0
    }

    pub fn set_address(&self, address: usize) {
        self.address.set(address as u64);
    }

    pub fn set_counted(&self, is_counted: bool) {
        self.is_counted.set(is_counted.into());
    }

    #[inline]
    fn counts_now(&self) -> bool {
        self.is_counted.get() != 0 && !tls::slot().is_inside_allocator.get()
    }

    #[inline]
    pub unsafe fn call<const COUNT: usize>(&self, arguments: [usize; COUNT]) -> Block {
        type Unary = unsafe extern "C" fn(usize) -> Block;
        type Any = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> Block;
        let at = |index: usize| if index < COUNT { arguments[index] } else { 0 };
        // SAFETY: see the module's comment.
        unsafe {
            if COUNT == 1 {
                return std::mem::transmute::<usize, Unary>(self.address())(at(0));
            }
            let function = std::mem::transmute::<usize, Any>(self.address());
            function(at(0), at(1), at(2), at(3), at(4), at(5))
        }
    }

    /// Calls that the allocator makes meanwhile are not counted.
    #[inline]
    unsafe fn call_as_outermost<const COUNT: usize>(&self, arguments: [usize; COUNT]) -> Block {
        // SAFETY: see the module's comment, here and below.
        tls::slot().inside_allocator(|| unsafe { self.call(arguments) })
    }

    /// The function returns a new block, or null.
    #[inline(always)]
    pub unsafe fn allocate<const COUNT: usize>(
        &self,
        arguments: [usize; COUNT],
        requested: usize,
    ) -> Block {
        // SAFETY: as above.
        unsafe {
            if !self.counts_now() {
                return self.call(arguments);
            }
            let (block, size) = tls::slot().inside_allocator(|| {
                let block = self.call(arguments);
                (block, if block.is_null() { 0 } else { sizes::from_allocator(block) })
            });
            if size == 0 { counted(block, requested) } else { count(block, size) }
        }
    }

    /// As `allocate`, for C++'s `new`. It may run the program's new-handler, whose own allocations
    /// count, and it may throw. So nothing is set here that would have to be reset afterwards.
    ///
    /// An exception passes through this frame. That works because the C libraries are built with
    /// unwind tables and with `panic = "abort"`, which leaves a frame nothing to clean up.
    #[inline(never)]
    pub unsafe fn allocate_or_throw(&self, arguments: [usize; 6], requested: usize) -> Block {
        let latest_block = &tls::slot().latest_block;
        // SAFETY: as above.
        unsafe {
            if !self.counts_now() {
                return self.call(arguments);
            }
            latest_block.set(0);
            let block = self.call(arguments);
            if latest_block.get() == block.addr() { block } else { counted(block, requested) }
        }
    }

    /// The function stores a new block through its first argument, and returns 0 or an error.
    #[inline(never)]
    pub unsafe fn allocate_into<const COUNT: usize>(
        &self,
        arguments: [usize; COUNT],
        requested: usize,
    ) -> c_int {
        // SAFETY: as above.
        unsafe {
            if !self.counts_now() {
                return self.call(arguments).addr() as c_int;
            }
            let error = self.call_as_outermost(arguments).addr() as c_int;
            if error == 0 {
                counted(*ptr::with_exposed_provenance::<Block>(arguments[0]), requested);
            }
            error
        }
    }

    /// The function frees its first argument.
    #[inline(always)]
    pub unsafe fn free<const COUNT: usize>(&self, arguments: [usize; COUNT]) {
        let block: Block = ptr::with_exposed_provenance_mut(arguments[0]);
        // SAFETY: as above.
        unsafe {
            if !self.counts_now() || block.is_null() {
                self.call(arguments);
            } else if bootstrap::rest(block).is_none() {
                // With `inside_allocator`, the compiler makes this a frame of its own.
                tls::slot().is_inside_allocator.set(true);
                match sizes::from_allocator(block) {
                    0 => count_free_by_table(block),
                    size => count_free(block.addr(), size),
                }
                self.call(arguments);
                tls::slot().is_inside_allocator.set(false);
            }
        }
    }

    /// The function returns the block at `address` in another size, or null if it failed.
    #[inline(never)]
    pub unsafe fn resize<const COUNT: usize>(
        &self,
        arguments: [usize; COUNT],
        address: usize,
        requested: usize,
    ) -> Block {
        let block: Block = ptr::with_exposed_provenance_mut(address);
        // SAFETY: as above.
        unsafe {
            let is_known = self.counts_now() && !block.is_null();
            let Some(size) = is_known.then(|| sizes::of_old(block)).flatten() else {
                return self.allocate(arguments, requested);
            };
            if requested == 0 {
                // Null then means that the block was freed, and not a failure.
                count_free(address, size);
                return self.allocate(arguments, 0);
            }
            let resize = || {
                let moved = self.call_as_outermost(arguments);
                let live = if moved.is_null() { (block, size) } else { (moved, requested) };
                (moved.cast(), sizes::of_new(live.0, live.1).unwrap_or(0))
            };
            count_reallocation(address, size, resize).cast()
        }
    }

    /// The function may change the size of its first argument, which stays where it is.
    pub unsafe fn resize_in_place(&self, arguments: [usize; 6]) -> Block {
        let block: Block = ptr::with_exposed_provenance_mut(arguments[0]);
        // SAFETY: as above.
        unsafe {
            let is_known = self.counts_now() && !block.is_null();
            let Some(size) = is_known.then(|| sizes::of_old(block)).flatten() else {
                return self.call(arguments);
            };
            let mut result = ptr::null_mut();
            count_reallocation(block.addr(), size, || {
                result = self.call_as_outermost(arguments);
                let now = sizes::of_new(block, size).unwrap_or(size);
                (if now == size { ptr::null_mut() } else { block.cast() }, now)
            });
            result
        }
    }

    /// The function frees many blocks at once, and does not say which.
    pub unsafe fn free_in_bulk(&self, arguments: [usize; 6]) -> Block {
        flaws::note(HeapFlaw::UnseenFrees);
        // SAFETY: as above.
        unsafe { self.call(arguments) }
    }
}

/// # Safety
/// `block` is null or fresh from the next allocator.
#[inline(never)]
unsafe fn counted(block: Block, requested: usize) -> Block {
    // SAFETY: the caller's promise.
    let size = (!block.is_null()).then(|| unsafe { sizes::of_new(block, requested) }).flatten();
    size.map_or(block, |size| count(block, size))
}

#[inline(never)]
fn count_free_by_table(block: Block) {
    sizes::forget(block).into_iter().for_each(|size| count_free(block.addr(), size));
}

#[inline]
fn count(block: Block, size: usize) -> Block {
    count_allocation(block.addr(), size);
    tls::slot().latest_block.set(block.addr());
    block
}
