//! The `malloc` family, counted, on top of the next allocator in the loader's order.
//!
//! `free` is not told a size, so both sides count the usable one. With glibc's allocator, C++'s
//! `new` and `delete`, `strdup` and the like all end in these functions, and the four busiest take a
//! short path. Other allocators have more entry points, which `extensions` covers.
//!
//! # Safety
//! Each public function asks what the C function of its name does.
#![allow(missing_docs, clippy::missing_safety_doc)]

mod bootstrap;
mod dynamic_section;
mod extensions;
mod function;
mod next;
mod rebind;
mod sizes;
mod standard;

pub use next::Find;
pub(super) use next::check_coverage;

use crate::live::{count_allocation, count_free, count_reallocation};
use next::GLIBC;
use std::ffi::{c_int, c_void};
use std::ptr;

pub type Block = *mut c_void;

/// `block` is null or fresh from glibc.
#[inline]
unsafe fn counted(block: Block) -> Block {
    if !block.is_null() {
        // SAFETY: the caller's promise.
        count_allocation(block.addr(), unsafe { sizes::in_glibc(block) });
    }
    block
}

#[inline]
pub unsafe fn malloc(size: usize, find: Find) -> Block {
    // SAFETY: the caller's arguments go on unchanged, here and in the functions below.
    unsafe {
        match GLIBC.malloc.get() {
            Some(malloc) => counted(malloc(size)),
            None => any_malloc(size, find),
        }
    }
}

#[inline(never)]
unsafe fn any_malloc(size: usize, find: Find) -> Block {
    if !next::is_known(find) {
        return bootstrap::take(size);
    }
    // SAFETY: as in `malloc`.
    unsafe { standard::MALLOC.allocate([size], size) }
}

#[inline]
pub unsafe fn calloc(count: usize, size: usize, find: Find) -> Block {
    // SAFETY: as in `malloc`.
    unsafe {
        match GLIBC.calloc.get() {
            Some(calloc) => counted(calloc(count, size)),
            None => any_calloc(count, size, find),
        }
    }
}

#[inline(never)]
unsafe fn any_calloc(count: usize, size: usize, find: Find) -> Block {
    let bytes = count.saturating_mul(size);
    if !next::is_known(find) {
        return bootstrap::take(bytes);
    }
    // SAFETY: as in `malloc`.
    unsafe { standard::CALLOC.allocate([count, size], bytes) }
}

#[inline]
pub unsafe fn free(block: Block, find: Find) {
    if block.is_null() || bootstrap::rest(block).is_some() {
        return;
    }
    // SAFETY: as in `malloc`.
    unsafe {
        let Some(free) = GLIBC.free.get() else { return any_free(block, find) };
        count_free(block.addr(), sizes::in_glibc(block));
        free(block);
    }
}

#[inline(never)]
unsafe fn any_free(block: Block, find: Find) {
    if next::is_known(find) {
        // SAFETY: as in `malloc`.
        unsafe { standard::FREE.free([block.expose_provenance()]) };
    }
}

#[inline]
pub unsafe fn realloc(block: Block, size: usize, find: Find) -> Block {
    let is_plain = size != 0 && bootstrap::rest(block).is_none();
    // SAFETY: as in `malloc`.
    unsafe {
        let Some(realloc) = GLIBC.realloc.get().filter(|_| is_plain) else {
            return any_realloc(block, size, find);
        };
        if block.is_null() {
            return counted(realloc(block, size));
        }
        let resize = || {
            let moved = realloc(block, size);
            (moved.cast(), if moved.is_null() { 0 } else { sizes::in_glibc(moved) })
        };
        count_reallocation(block.addr(), sizes::in_glibc(block), resize).cast()
    }
}

#[inline(never)]
unsafe fn any_realloc(block: Block, size: usize, find: Find) -> Block {
    // SAFETY: as in `malloc`. The copy stays inside both the bootstrap buffer and the new block.
    unsafe {
        if let Some(rest) = bootstrap::rest(block) {
            let moved = any_malloc(size, find);
            if !moved.is_null() {
                ptr::copy(block.cast::<u8>(), moved.cast(), size.min(rest));
            }
            return moved;
        }
        if !next::is_known(find) {
            return bootstrap::take(size);
        }
        let address = block.expose_provenance();
        standard::REALLOC.resize([address, size], address, size)
    }
}

pub unsafe fn posix_memalign(
    block: *mut Block,
    alignment: usize,
    size: usize,
    find: Find,
) -> c_int {
    let arguments = [block.expose_provenance(), alignment, size];
    // SAFETY: as in `malloc`.
    unsafe {
        if GLIBC.is_in_use() {
            let error = standard::POSIX_MEMALIGN.call(arguments).addr() as c_int;
            if error == 0 {
                counted(*block);
            }
            return error;
        }
        if !next::is_known(find) || !standard::POSIX_MEMALIGN.exists() {
            return libc::ENOMEM;
        }
        standard::POSIX_MEMALIGN.allocate_into(arguments, size)
    }
}

macro_rules! allocating {
    ($($name:ident($($argument:ident),+) = $function:ident, $bytes:expr;)+) => {$(
        pub unsafe fn $name($($argument: usize),+, find: Find) -> Block {
            #[inline(never)]
            unsafe fn in_any($($argument: usize),+, find: Find) -> Block {
                if !next::is_known(find) || !standard::$function.exists() {
                    return ptr::null_mut();
                }
                // SAFETY: as in `malloc`.
                unsafe { standard::$function.allocate([$($argument),+], $bytes) }
            }
            // SAFETY: as in `malloc`.
            unsafe {
                if GLIBC.is_in_use() {
                    counted(standard::$function.call([$($argument),+]))
                } else {
                    in_any($($argument),+, find)
                }
            }
        }
    )+};
}

allocating! {
    aligned_alloc(alignment, size) = ALIGNED_ALLOC, size;
    memalign(alignment, size) = MEMALIGN, size;
    valloc(size) = VALLOC, size;
    pvalloc(size) = PVALLOC, size;
    libc_malloc(size) = LIBC_MALLOC, size;
    libc_calloc(count, size) = LIBC_CALLOC, count.saturating_mul(size);
    libc_memalign(alignment, size) = LIBC_MEMALIGN, size;
    libc_valloc(size) = LIBC_VALLOC, size;
    libc_pvalloc(size) = LIBC_PVALLOC, size;
}

pub unsafe fn libc_realloc(block: Block, size: usize, find: Find) -> Block {
    let address = block.expose_provenance();
    // SAFETY: as in `malloc`.
    unsafe {
        if bootstrap::rest(block).is_some() || !next::is_known(find) {
            return any_realloc(block, size, find);
        }
        standard::LIBC_REALLOC.resize([address, size], address, size)
    }
}

pub unsafe fn libc_free(block: Block, find: Find) {
    if bootstrap::rest(block).is_none() && next::is_known(find) {
        // SAFETY: as in `malloc`.
        unsafe { standard::LIBC_FREE.free([block.expose_provenance()]) };
    }
}

/// The preload library passes this on too, so that a probe above it finds one allocator.
pub unsafe fn malloc_usable_size(block: Block, find: Find) -> usize {
    if block.is_null() || bootstrap::rest(block).is_some() || !next::is_known(find) {
        return 0;
    }
    // SAFETY: as in `malloc`.
    unsafe { sizes::for_the_program(block) }
}
