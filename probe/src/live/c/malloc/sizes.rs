//! Learns the size of a block: from its allocator, or from a table if the allocator cannot tell.

use crate::live::heap::flaws;
use crate::live::state::address_table::AddressTable;
use crate::live::state::tls;
use crate::segment::{HeapFlaw, Word};
use std::ffi::c_void;

type UsableSize = unsafe extern "C" fn(*mut c_void) -> usize;

/// The address of the next `malloc_usable_size`, or 0.
static NEXT_USABLE_SIZE: Word = Word::new();
/// The same if it belongs to the allocator in use, and otherwise 0.
static OWN_USABLE_SIZE: Word = Word::new();
/// The address of the allocator's `nallocx`, which gives the usable size for a request, or 0.
static ROUND_UP: Word = Word::new();
/// The size of each live block that the allocator could not tell.
static REQUESTED: AddressTable = AddressTable::new();

/// # Safety
/// `usable_size` is 0, or the address of a `malloc_usable_size`.
pub unsafe fn set_up(usable_size: usize, is_the_allocators: bool) {
    NEXT_USABLE_SIZE.set(usable_size as u64);
    OWN_USABLE_SIZE.set(if is_the_allocators { usable_size as u64 } else { 0 });
}

/// tcmalloc gives every block the size 0 until its constructor has run, and the true size later.
/// `nallocx` knows the true size from the start.
///
/// # Safety
/// `nallocx` is the address of that function.
pub unsafe fn round_up_with(nallocx: usize) {
    ROUND_UP.set(nallocx as u64);
}

/// 0 if the allocator cannot tell.
///
/// # Safety
/// The block is live and from the next allocator. The thread is marked as inside the allocator,
/// because tcmalloc allocates when it is first asked.
#[inline]
pub unsafe fn from_allocator(block: *mut c_void) -> usize {
    // SAFETY: the caller's promise.
    function(&OWN_USABLE_SIZE).map_or(0, |usable_size| unsafe { usable_size(block) })
}

#[inline]
fn function(address: &Word) -> Option<UsableSize> {
    // SAFETY: `set_up` was promised such a function. Zero is `None`.
    unsafe { std::mem::transmute::<u64, Option<UsableSize>>(address.get()) }
}

/// # Safety
/// The block is live and from glibc on x86-64.
#[inline]
pub unsafe fn in_glibc(block: *mut c_void) -> usize {
    const HAS_OWN_MAPPING: usize = 2;
    // SAFETY: glibc keeps a block's size and three flags in the word before it. That size includes
    // the word itself.
    unsafe {
        let header = block.cast::<usize>().sub(1).read_volatile();
        if header & HAS_OWN_MAPPING != 0 {
            // What a mapping holds besides its block differs between versions of glibc.
            return for_the_program(block);
        }
        (header & !7).wrapping_sub(8)
    }
}

/// What `malloc_usable_size` would say without the probe.
///
/// # Safety
/// The block is live.
#[cold]
#[inline(never)]
pub unsafe fn for_the_program(block: *mut c_void) -> usize {
    if function(&OWN_USABLE_SIZE).is_none()
        && let Some(requested) = REQUESTED.get(block.addr())
    {
        return requested as usize;
    }
    // SAFETY: the caller's promise.
    function(&NEXT_USABLE_SIZE).map_or(0, |usable_size| unsafe { usable_size(block) })
}

/// The size to count for a block that was just allocated. None if it cannot be counted.
///
/// # Safety
/// The block is live and from the next allocator.
#[inline]
pub unsafe fn of_new(block: *mut c_void, requested: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    match tls::slot().inside_allocator(|| unsafe { from_allocator(block) }) {
        0 => remember(block, requested),
        size => Some(size),
    }
}

#[inline(never)]
fn remember(block: *mut c_void, requested: usize) -> Option<usize> {
    type RoundUp = unsafe extern "C" fn(usize, std::ffi::c_int) -> usize;
    // SAFETY: `round_up_with` was promised such a function, and zero is `None`.
    let size = unsafe {
        let round_up = std::mem::transmute::<u64, Option<RoundUp>>(ROUND_UP.get());
        round_up.map_or(requested, |round_up| round_up(requested.max(1), 0))
    };
    let has_room = REQUESTED.insert(block.addr(), size as u64, true);
    if !has_room {
        flaws::note(HeapFlaw::UnseenAllocations);
    }
    has_room.then_some(size)
}

/// The size to count for a block that is about to be freed. None if it was never counted.
///
/// # Safety
/// As for `of_new`.
#[inline]
pub unsafe fn of_old(block: *mut c_void) -> Option<usize> {
    // SAFETY: the caller's promise.
    match tls::slot().inside_allocator(|| unsafe { from_allocator(block) }) {
        0 => forget(block),
        size => Some(size),
    }
}

#[inline(never)]
pub fn forget(block: *mut c_void) -> Option<usize> {
    REQUESTED.remove(block.addr()).map(|requested| requested as usize)
}
