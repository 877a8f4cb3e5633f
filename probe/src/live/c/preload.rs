//! The start and the end of a program that has the probe preloaded.

use crate::live::lifecycle::{exit, start};
use crate::live::system::role;
use std::ffi::{c_char, c_int, c_void};
use std::io::Write;

/// Runs when the library is loaded. It must be linked so that it is never unloaded.
pub extern "C" fn start() {
    role::set_preloaded();
    if let Err(error) = start::start() {
        let pid = std::process::id();
        let _ = writeln!(std::io::stderr(), "profmon: process {pid} is not recorded: {error}");
    }
}

/// Stands in for `_exit`, with which shells and forked children end, past every exit handler.
pub fn exit_at_once(status: c_int) -> ! {
    let _ = exit::record(status as u8);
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
