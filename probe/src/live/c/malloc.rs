//! The `malloc` family, counted, on top of the next allocator in the loader's order.
//!
//! `free` is not told a size, so both sides count the usable one. C++'s `new` and `delete`, and
//! `reallocarray`, `strdup` and the like, all end in these functions.
//!
//! # Safety
//! Each function asks what the C function of its name does.
#![allow(missing_docs, clippy::missing_safety_doc)]

use crate::live::{count_allocation, count_free, count_reallocation};
use crate::segment::Word;
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

pub type Block = *mut c_void;
/// Gives the next definition of a name after the module that replaces `malloc`. Only that module
/// can ask for it: from `libprofmon.so`, an allocator that is loaded before it would be skipped.
pub type Find = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type Plain = unsafe extern "C" fn(usize) -> Block;
type WithTwoSizes = unsafe extern "C" fn(usize, usize) -> Block;

struct Next {
    /// The allocator is glibc's, whose sizes can be read without a call.
    has_glibc_headers: bool,
    malloc: Plain,
    free: unsafe extern "C" fn(Block),
    calloc: WithTwoSizes,
    realloc: unsafe extern "C" fn(Block, usize) -> Block,
    /// None unless it belongs to the same allocator as `malloc`.
    usable_size: Option<unsafe extern "C" fn(Block) -> usize>,
    posix_memalign: Option<unsafe extern "C" fn(*mut Block, usize, usize) -> c_int>,
    aligned_alloc: Option<WithTwoSizes>,
    memalign: Option<WithTwoSizes>,
    valloc: Option<Plain>,
    pvalloc: Option<Plain>,
}

static NEXT: OnceLock<Next> = OnceLock::new();

/// None while the functions are being looked up, which may itself allocate.
#[inline]
fn next(find: Find) -> Option<&'static Next> {
    NEXT.get().or_else(|| look_up(find))
}

#[cold]
fn look_up(find: Find) -> Option<&'static Next> {
    /// # Safety
    /// `Function` is the pointer type of the function of this name.
    unsafe fn symbol<Function>(find: Find, name: &CStr) -> Option<Function> {
        // SAFETY: a null pointer is `None`, and any other is that function.
        unsafe { std::mem::transmute_copy(&find(name.as_ptr())) }
    }
    static BEGUN: Word = Word::new();
    if !BEGUN.replace(0, 1) {
        return None;
    }
    let allocator = library_of(find, c"malloc");
    let is_glibc = cfg!(all(target_arch = "x86_64", target_env = "gnu"))
        && allocator == library_of(find, c"gnu_get_libc_version");
    // SAFETY: the fields have the types that the C library declares.
    let next = unsafe {
        Next {
            has_glibc_headers: is_glibc,
            malloc: symbol(find, c"malloc")?,
            free: symbol(find, c"free")?,
            calloc: symbol(find, c"calloc")?,
            realloc: symbol(find, c"realloc")?,
            usable_size: symbol(find, c"malloc_usable_size")
                .filter(|_| allocator == library_of(find, c"malloc_usable_size")),
            posix_memalign: symbol(find, c"posix_memalign"),
            aligned_alloc: symbol(find, c"aligned_alloc"),
            memalign: symbol(find, c"memalign"),
            valloc: symbol(find, c"valloc"),
            pvalloc: symbol(find, c"pvalloc"),
        }
    };
    Some(NEXT.get_or_init(|| next))
}

/// Where the library that has the next definition of `name` is loaded.
fn library_of(find: Find, name: &CStr) -> *mut c_void {
    // SAFETY: zeros are valid for `about`, and stay if nothing is found.
    unsafe {
        let mut about: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(find(name.as_ptr()), &raw mut about);
        about.dli_fbase
    }
}

impl Next {
    /// 0 if the allocator cannot tell; its blocks are then counted without their bytes.
    #[inline]
    unsafe fn size(&self, block: Block) -> usize {
        const IS_MAPPED: usize = 2;
        // SAFETY: the block is live. glibc keeps its size, with three flags, in the word before it.
        // That word is part of the size, and so is one more if the block has its own mapping.
        unsafe {
            if self.has_glibc_headers {
                let header = block.cast::<usize>().sub(1).read_volatile();
                (header & !7).wrapping_sub(8 + (header & IS_MAPPED) * 4)
            } else {
                self.usable_size.map_or(0, |usable_size| usable_size(block))
            }
        }
    }

    /// `block` is null or fresh from this allocator.
    #[inline]
    unsafe fn counted(&self, block: Block) -> Block {
        if !block.is_null() {
            // SAFETY: the caller's promise.
            count_allocation(block.addr(), unsafe { self.size(block) });
        }
        block
    }
}

/// Serves the lookup. Its blocks are zeroed, not counted, and never used again.
#[repr(align(16))]
struct Bootstrap(UnsafeCell<[u8; 8192]>);

// SAFETY: each byte is handed out once.
unsafe impl Sync for Bootstrap {}

static BOOTSTRAP: Bootstrap = Bootstrap(UnsafeCell::new([0; 8192]));

impl Bootstrap {
    #[cold]
    fn take(&self, size: usize) -> Block {
        static TAKEN: Word = Word::new();
        let size = size.clamp(1, 2 * size_of::<Self>()).next_multiple_of(16);
        let start = TAKEN.add(size as u64) as usize;
        let fits = start + size <= size_of::<Self>();
        if fits { self.0.get().wrapping_byte_add(start).cast() } else { ptr::null_mut() }
    }

    /// The bytes from `block` to the end, if it is one of these.
    #[inline]
    fn rest(&self, block: Block) -> Option<usize> {
        let start = block.addr().wrapping_sub(self.0.get().addr());
        (start < size_of::<Self>()).then(|| size_of::<Self>() - start)
    }
}

#[inline]
pub unsafe fn malloc(size: usize, find: Find) -> Block {
    let Some(next) = next(find) else { return BOOTSTRAP.take(size) };
    // SAFETY: the caller's arguments go on unchanged, here and in the functions below.
    unsafe { next.counted((next.malloc)(size)) }
}

#[inline]
pub unsafe fn calloc(count: usize, size: usize, find: Find) -> Block {
    let Some(next) = next(find) else { return BOOTSTRAP.take(count.saturating_mul(size)) };
    // SAFETY: as in `malloc`.
    unsafe { next.counted((next.calloc)(count, size)) }
}

#[inline]
pub unsafe fn free(block: Block, find: Find) {
    if block.is_null() || BOOTSTRAP.rest(block).is_some() {
        return;
    }
    let Some(next) = next(find) else { return };
    // SAFETY: as in `malloc`.
    unsafe {
        count_free(block.addr(), next.size(block));
        (next.free)(block);
    }
}

#[inline]
pub unsafe fn realloc(block: Block, size: usize, find: Find) -> Block {
    // SAFETY: as in `malloc`. The copy stays inside both the bootstrap buffer and the new block.
    unsafe {
        if let Some(rest) = BOOTSTRAP.rest(block) {
            let moved = malloc(size, find);
            if !moved.is_null() {
                ptr::copy(block.cast::<u8>(), moved.cast(), size.min(rest));
            }
            return moved;
        }
        let Some(next) = next(find) else { return BOOTSTRAP.take(size) };
        if block.is_null() {
            return next.counted((next.realloc)(block, size));
        }
        if size == 0 {
            // Null then means that the block was freed, and not a failure.
            count_free(block.addr(), next.size(block));
            return next.counted((next.realloc)(block, 0));
        }
        let resize = || {
            let moved = (next.realloc)(block, size);
            (moved.cast(), if moved.is_null() { 0 } else { next.size(moved) })
        };
        count_reallocation(block.addr(), next.size(block), resize).cast()
    }
}

pub unsafe fn posix_memalign(
    block: *mut Block,
    alignment: usize,
    size: usize,
    find: Find,
) -> c_int {
    let Some(next @ &Next { posix_memalign: Some(allocate), .. }) = next(find) else {
        return libc::ENOMEM;
    };
    // SAFETY: as in `malloc`.
    unsafe {
        let error = allocate(block, alignment, size);
        if error == 0 {
            next.counted(*block);
        }
        error
    }
}

macro_rules! aligned_forms {
    ($($name:ident($($argument:ident),+);)+) => {$(
        pub unsafe fn $name($($argument: usize),+, find: Find) -> Block {
            let Some(next @ &Next { $name: Some(allocate), .. }) = next(find) else {
                return ptr::null_mut();
            };
            // SAFETY: as in `malloc`.
            unsafe { next.counted(allocate($($argument),+)) }
        }
    )+};
}

aligned_forms! {
    aligned_alloc(alignment, size);
    memalign(alignment, size);
    valloc(size);
    pvalloc(size);
}

/// The preload library passes this on too, so that a probe above it finds one allocator.
pub unsafe fn malloc_usable_size(block: Block, find: Find) -> usize {
    match next(find) {
        // SAFETY: as in `malloc`.
        Some(next) if !block.is_null() && BOOTSTRAP.rest(block).is_none() => unsafe {
            next.size(block)
        },
        _ => 0,
    }
}
