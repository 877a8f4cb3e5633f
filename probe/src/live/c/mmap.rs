//! `mmap` and its relatives in the preload library. They count anonymous memory that can be written.
//!
//! What an allocator maps while it serves `malloc` is left out, since the heap has its blocks.
//!
//! # Safety
//! Each public function asks what the C function of its name does.
#![allow(missing_docs, clippy::missing_safety_doc)]

use super::malloc::{Block, Find};
use crate::live::entry::heap::attach;
use crate::live::heap::sites::mappings;
use crate::live::state::{session, tls};
use crate::live::system::errno::KeepErrno;
use crate::segment::Word;
use std::ffi::{c_int, c_long};
use std::ops::Range;

/// The functions that this library hides. Until its start, the system calls stand in for them.
static HIDDEN: [Word; 3] = [const { Word::new() }; 3];
const MMAP: (usize, c_long) = (0, libc::SYS_mmap);
const MUNMAP: (usize, c_long) = (1, libc::SYS_munmap);
const MREMAP: (usize, c_long) = (2, libc::SYS_mremap);
static PAGE_BYTES: Word = Word::new();

pub(super) fn find_hidden_functions(find: Find) {
    // SAFETY: it takes no pointer.
    PAGE_BYTES.set(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64);
    for (word, name) in HIDDEN.iter().zip([c"mmap", c"munmap", c"mremap"]) {
        // SAFETY: the name is a C string.
        word.set(unsafe { find(name.as_ptr()) }.expose_provenance() as u64);
    }
}

/// Both architectures pass all six arguments in registers, so a function that takes fewer ignores
/// the rest.
unsafe fn call((index, number): (usize, c_long), words: [usize; 6]) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: the word is 0, which is `None`, or the function's address. The arguments are the caller's.
    unsafe {
        match std::mem::transmute::<u64, Option<Function>>(HIDDEN[index].get()) {
            Some(function) => function(words[0], words[1], words[2], words[3], words[4], words[5]),
            None => {
                libc::syscall(number, words[0], words[1], words[2], words[3], words[4], words[5])
                    as usize
            }
        }
    }
}

/// None unless `start` is the start of a page, as it is in every call that can succeed.
fn pages(start: usize, bytes: usize) -> Option<Range<u64>> {
    let (start, page) = (start as u64, Some(PAGE_BYTES.get()).filter(|&page| page > 0)?);
    let end = start.checked_add((bytes as u64).checked_next_multiple_of(page)?)?;
    (start.is_multiple_of(page) && start < end).then_some(start..end)
}

fn count(start: usize, bytes: usize) {
    let (_errno, slot) = (KeepErrno::new(), tls::slot());
    if !slot.is_inside_probe()
        && !slot.is_inside_allocator.get()
        && let Some(range) = pages(start, bytes)
        && let Some(local) = tls::local().or_else(attach)
        && local.session().settings.sample_interval > 0
    {
        slot.inside_probe(|| mappings::add(local, range));
    }
}

fn uncount(start: usize, bytes: usize) -> bool {
    let _errno = KeepErrno::new();
    session::existing()
        .zip(pages(start, bytes))
        .is_some_and(|(session, it)| mappings::remove(session, &it))
}

pub unsafe fn mmap(
    wish: Block,
    bytes: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Block {
    let arguments = [
        wish.expose_provenance(),
        bytes,
        access as usize,
        flags as usize,
        file as usize,
        offset as usize,
    ];
    // SAFETY: the caller's arguments go on unchanged, here and below.
    let start = unsafe { call(MMAP, arguments) };
    if flags & libc::MAP_FIXED != 0 {
        uncount(start, bytes);
    }
    if flags & libc::MAP_ANONYMOUS != 0 && access & libc::PROT_WRITE != 0 {
        count(start, bytes);
    }
    std::ptr::with_exposed_provenance_mut(start)
}

pub use mmap as mmap64;

pub unsafe fn munmap(start: Block, bytes: usize) -> c_int {
    uncount(start.addr(), bytes);
    // SAFETY: as in `mmap`.
    unsafe { call(MUNMAP, [start.expose_provenance(), bytes, 0, 0, 0, 0]) as c_int }
}

/// `wish` is whatever its register holds, unless the flags ask for it.
pub unsafe fn mremap(
    start: Block,
    bytes: usize,
    new_bytes: usize,
    flags: c_int,
    wish: Block,
) -> Block {
    let was_counted = uncount(start.addr(), bytes);
    let wish = if flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) == 0 {
        0
    } else {
        wish.expose_provenance()
    };
    // SAFETY: as in `mmap`.
    let moved = unsafe {
        call(MREMAP, [start.expose_provenance(), bytes, new_bytes, flags as usize, wish, 0])
    };
    if flags & libc::MREMAP_FIXED != 0 {
        uncount(moved, new_bytes);
    }
    match (was_counted, moved) {
        (false, _) => {}
        (true, usize::MAX) => count(start.addr(), bytes),
        (true, _) => count(moved, new_bytes),
    }
    std::ptr::with_exposed_provenance_mut(moved)
}
