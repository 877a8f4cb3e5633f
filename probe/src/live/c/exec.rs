//! `execve` and its relatives in the preload library. They note that the program is being replaced.
//!
//! The C library calls its own `execve` directly, so each relative needs a function here. Rust cannot
//! define `execl` and the others that take a variable number of arguments.
//!
//! # Safety
//! Each public function asks what the C function of its name does.
#![allow(missing_docs, clippy::missing_safety_doc)]

use super::malloc::Find;
use crate::live::lifecycle::exit;
use crate::segment::Word;
use std::ffi::{CStr, c_int};

/// An argument that is only passed on.
pub type Opaque = usize;

const NAMES: [&CStr; 5] = [c"execve", c"execv", c"execvp", c"execvpe", c"fexecve"];
/// The functions that this library hides, in the order of `NAMES`.
static HIDDEN: [Word; 5] = [const { Word::new() }; 5];

/// They are looked up ahead, since the loader's lock may be held for good in a forked child.
pub(super) fn find_hidden_functions(find: Find) {
    for (word, name) in HIDDEN.iter().zip(NAMES) {
        // SAFETY: the name is a C string.
        word.set(unsafe { find(name.as_ptr()) }.expose_provenance() as u64);
    }
}

/// Both architectures pass these arguments in registers, so a function that takes two ignores the third.
unsafe fn call(index: usize, [a, b, c]: [Opaque; 3], find: Find) -> c_int {
    type Function = unsafe extern "C" fn(Opaque, Opaque, Opaque) -> c_int;
    // Another library's constructor may run before this one's.
    if HIDDEN[index].get() == 0 {
        find_hidden_functions(find);
    }
    // SAFETY: the word is 0, which is `None`, or the function's address.
    let hidden = unsafe { std::mem::transmute::<u64, Option<Function>>(HIDDEN[index].get()) };
    // SAFETY: the arguments are the caller's.
    hidden.map_or(-1, |hidden| exit::record_exec(|| unsafe { hidden(a, b, c) }))
}

pub unsafe fn execve(path: Opaque, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: the caller's promises are those of the hidden function.
    unsafe { call(0, [path, words, variables], find) }
}

pub unsafe fn execv(path: Opaque, words: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(1, [path, words, 0], find) }
}

pub unsafe fn execvp(name: Opaque, words: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(2, [name, words, 0], find) }
}

pub unsafe fn execvpe(name: Opaque, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(3, [name, words, variables], find) }
}

pub unsafe fn fexecve(file: c_int, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(4, [file as Opaque, words, variables], find) }
}
