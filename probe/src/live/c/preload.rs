//! The start and the end of a program that has the probe preloaded.

use super::{exec, malloc, mmap};
use crate::live::lifecycle::{exit, start};
use crate::live::system::role;
use crate::segment::Word;
use std::ffi::{c_char, c_int, c_void};

/// The `_exit` that this library hides. A sanitizer has its own, which may change the status.
static NEXT_EXIT: Word = Word::new();

/// Runs when the library is loaded. It must be linked so that it is never unloaded.
pub extern "C" fn start() {
    role::set_preloaded();
    // SAFETY: the name is a C string.
    NEXT_EXIT.set(unsafe { find_next(c"_exit".as_ptr()) }.expose_provenance() as u64);
    malloc::check_coverage(find_next);
    exec::find_hidden_functions(find_next);
    mmap::find_hidden_functions(find_next);
    // The probe tells `profmon run` of a failure. The program's own stderr is not the place.
    let _ = start::start();
}

/// Stands in for `_exit`, with which shells and forked children end, past every exit handler.
pub fn exit_at_once(status: c_int) -> ! {
    let _ = exit::record(Some(status as u8));
    // SAFETY: the word is 0, which is `None`, or the address of `_exit`.
    if let Some(next) =
        unsafe { std::mem::transmute::<u64, Option<extern "C" fn(c_int)>>(NEXT_EXIT.get()) }
    {
        next(status);
    }
    loop {
        // SAFETY: it ends the process, as the caller asked.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

/// The definition of `name` that this library hides.
///
/// # Safety
/// `name` is a C string.
pub unsafe extern "C" fn find_next(name: *const c_char) -> *mut c_void {
    // SAFETY: the caller's promise. `dlsym` goes by its return address, so it is no tail call.
    std::hint::black_box(unsafe { libc::dlsym(libc::RTLD_NEXT, name) })
}
