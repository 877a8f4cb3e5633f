//! Serves allocations while the next allocator is being looked up, which may itself allocate.
//!
//! These blocks are zeroed, not counted, and never used again.

use crate::segment::Word;
use std::cell::UnsafeCell;
use std::ffi::c_void;

const BYTES: usize = 8192;

#[repr(align(16))]
struct Buffer(UnsafeCell<[u8; BYTES]>);

// SAFETY: each byte is handed out once.
unsafe impl Sync for Buffer {}

static BUFFER: Buffer = Buffer(UnsafeCell::new([0; BYTES]));

#[cold]
pub fn take(size: usize) -> *mut c_void {
    static TAKEN: Word = Word::new();
    let size = size.clamp(1, 2 * BYTES).next_multiple_of(16);
    let start = TAKEN.add(size as u64) as usize;
    if start + size > BYTES {
        return std::ptr::null_mut();
    }
    BUFFER.0.get().wrapping_byte_add(start).cast()
}

/// The bytes from `block` to the end of the buffer. None if the block lies elsewhere.
#[inline]
pub fn rest(block: *mut c_void) -> Option<usize> {
    let start = block.addr().wrapping_sub(BUFFER.0.get().addr());
    (start < BYTES).then(|| BYTES - start)
}
