//! `execve` and its relatives in the preload library. They note that the program is being replaced.
//!
//! The C library calls its own `execve` directly, so each relative needs a function here.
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

const NAMES: [&CStr; 6] = [c"execve", c"execv", c"execvp", c"execvpe", c"fexecve", c"execveat"];
/// The functions that this library hides, in the order of `NAMES`.
static HIDDEN: [Word; NAMES.len()] = [const { Word::new() }; NAMES.len()];

/// They are looked up ahead, since the loader's lock may be held for good in a forked child.
pub(super) fn find_hidden_functions(find: Find) {
    for (word, name) in HIDDEN.iter().zip(NAMES) {
        // SAFETY: the name is a C string.
        word.set(unsafe { find(name.as_ptr()) }.expose_provenance() as u64);
    }
}

/// Both architectures pass these arguments in registers, so a function that takes fewer ignores the rest.
type Function = unsafe extern "C" fn(Opaque, Opaque, Opaque, Opaque, Opaque) -> c_int;

unsafe fn call(index: usize, [a, b, c, d, e]: [Opaque; 5], find: Find) -> c_int {
    // Another library's constructor may run before this one's.
    if HIDDEN[0].get() == 0 {
        find_hidden_functions(find);
    }
    // SAFETY: the word is 0, which is `None`, or the function's address.
    let hidden = unsafe { std::mem::transmute::<u64, Option<Function>>(HIDDEN[index].get()) };
    // SAFETY: the arguments are the caller's.
    exit::record_exec(|| unsafe {
        match hidden {
            Some(hidden) => hidden(a, b, c, d, e),
            // glibc has this function only from 2.34 on.
            None if NAMES[index] == c"execveat" => {
                libc::syscall(libc::SYS_execveat, a, b, c, d, e) as c_int
            }
            None => -1,
        }
    })
}

pub unsafe fn execve(path: Opaque, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: the caller's promises are those of the hidden function.
    unsafe { call(0, [path, words, variables, 0, 0], find) }
}

pub unsafe fn execv(path: Opaque, words: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(1, [path, words, 0, 0, 0], find) }
}

pub unsafe fn execvp(name: Opaque, words: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(2, [name, words, 0, 0, 0], find) }
}

pub unsafe fn execvpe(name: Opaque, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(3, [name, words, variables, 0, 0], find) }
}

pub unsafe fn fexecve(file: c_int, words: Opaque, variables: Opaque, find: Find) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(4, [file as Opaque, words, variables, 0, 0], find) }
}

pub unsafe fn execveat(
    folder: c_int,
    path: Opaque,
    words: Opaque,
    variables: Opaque,
    flags: c_int,
    find: Find,
) -> c_int {
    // SAFETY: as in `execve`.
    unsafe { call(5, [folder as Opaque, path, words, variables, flags as Opaque], find) }
}

/// `execle`, with its arguments in an array. The variables follow the null that ends the words.
pub unsafe fn execle(path: Opaque, words: Opaque, find: Find) -> c_int {
    let first = std::ptr::with_exposed_provenance::<Opaque>(words);
    // SAFETY: the caller of `execle` passes that null, and one argument after it.
    unsafe {
        let count = (0..usize::MAX).take_while(|index| *first.add(*index) != 0).count();
        execve(path, words, *first.add(count + 1), find)
    }
}

/// Exports `name(path, ...)`, which calls `function(path, array of the other arguments, find)`.
///
/// Stable Rust cannot define a function with a variable number of arguments. So assembly stores the
/// arguments that came in registers just below those that came on the stack, which makes one array.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_variadic_exec {
    ($($name:ident as $function:ident with $find:ident;)+) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "pop r11",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push r11",
                ".cfi_def_cfa_offset 48",
                ".cfi_offset rip, -48",
                "call {}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                ".cfi_endproc",
                sym $name::with_array,
            );
            #[cfg(target_arch = "aarch64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "mov x29, sp",
                "str x1, [sp, 24]",
                "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {}",
                "ldp x29, x30, [sp], 80",
                "ret",
                ".cfi_endproc",
                sym $name::with_array,
            );
        }

        mod $name {
            pub(super) unsafe extern "C" fn with_array(path: usize, words: usize) -> ::std::ffi::c_int {
                // SAFETY: the caller keeps the promises that the C declaration asks for.
                unsafe { $crate::c::exec::$function(path, words, super::$find) }
            }
        }
    )+};
}
