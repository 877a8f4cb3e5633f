//! The library that `profmon run` preloads. It exports none of `profmon.h`, so that a program's
//! own probe stays its own.
#![allow(unsafe_code)]

use profmon_probe::c::exec::Opaque;
use profmon_probe::c::malloc::Block;
use profmon_probe::c::preload::{self, find_next};
use std::ffi::{c_char, c_int};

// With a private copy of the unwinder, a short process need not load `libgcc_s`. The library never
// unwinds, but Rust's standard library refers to it.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh")]
unsafe extern "C" {}

profmon_probe::__export_malloc!("" "", with find_next);

profmon_probe::__export!(malloc as "" "" {
    fn malloc_usable_size(block: Block) with find_next -> usize;
});

profmon_probe::__export!(malloc as "__" "" {
    fn libc_malloc(size: usize) with find_next -> Block;
    fn libc_calloc(count: usize, size: usize) with find_next -> Block;
    fn libc_realloc(block: Block, size: usize) with find_next -> Block;
    fn libc_free(block: Block) with find_next;
    fn libc_memalign(alignment: usize, size: usize) with find_next -> Block;
    fn libc_valloc(size: usize) with find_next -> Block;
    fn libc_pvalloc(size: usize) with find_next -> Block;
});

profmon_probe::__export!(mmap as "" "" {
    fn mmap(wish: Block, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> Block;
    fn mmap64(wish: Block, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> Block;
    fn munmap(start: Block, bytes: usize) -> c_int;
    fn mremap(start: Block, bytes: usize, new_bytes: usize, flags: c_int, wish: Block) -> Block;
});

profmon_probe::__export!(exec as "" "" {
    fn execve(path: Opaque, words: Opaque, variables: Opaque) with find_next -> c_int;
    fn execv(path: Opaque, words: Opaque) with find_next -> c_int;
    fn execvp(name: Opaque, words: Opaque) with find_next -> c_int;
    fn execvpe(name: Opaque, words: Opaque, variables: Opaque) with find_next -> c_int;
    fn fexecve(file: c_int, words: Opaque, variables: Opaque) with find_next -> c_int;
    fn execveat(folder: c_int, path: Opaque, words: Opaque, variables: Opaque, flags: c_int) with find_next -> c_int;
});

profmon_probe::__export_variadic_exec! {
    execl as execv with find_next;
    execlp as execvp with find_next;
    execle as execle with find_next;
}

/// The address sanitizer refuses to start unless it is the first library, since an earlier one may
/// hide its `malloc`. This library hands all calls over to it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = preload::start;

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    preload::exit_at_once(status)
}

#[unsafe(export_name = "_Exit")]
extern "C" fn iso_exit(status: c_int) -> ! {
    preload::exit_at_once(status)
}
