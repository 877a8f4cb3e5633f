//! Records how the program ended, and removes the segment if it ended well.

use super::{summary, thread};
use crate::live::heap::early;
use crate::live::state::session::{self, Session};
use crate::live::system::errno::KeepErrno;
use crate::live::system::resource_usage::resource_usage;
use crate::live::system::role;
use crate::segment::clock;
use crate::segment::file::FOLDER;
use std::ffi::{c_int, c_void};
use std::io::Write;

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void, c_int),
        argument: *mut c_void,
        owner: *const c_void,
    ) -> c_int;
    static __dso_handle: c_void;
}

pub fn watch() {
    // A library's handlers from before `main` run when the loader finishes it, and get no status.
    let stays_loaded = role::get().stays_loaded;
    let owner = if stays_loaded { std::ptr::null() } else { &raw const __dso_handle };
    // SAFETY: with an owner the handler runs at exit, or when this code is unloaded, and never
    // after that. The linker defines `__dso_handle` in every executable and library.
    unsafe { __cxa_atexit(at_exit, std::ptr::null_mut(), owner) };
}

/// glibc passes the exit status, or 0 at an unload. Other C libraries pass nothing.
extern "C" fn at_exit(_: *mut c_void, status: c_int) {
    let status = if cfg!(target_env = "gnu") { status as u8 } else { 0 };
    let _errno = KeepErrno::new();
    thread::stop_watching_exits();
    if let Some(session) = record(status) {
        summary::print_if_wanted(session);
    }
}

/// It neither allocates nor locks, since `_exit` may be called in a signal handler.
pub fn record(status: u8) -> Option<&'static Session> {
    // The child of a `vfork` sees its parent's session.
    let session = session::existing().filter(|session| session.name.pid == std::process::id())?;
    early::adopt_early_counts(session);
    let exit = &session.header().exit;
    exit.at_ns.set(session.anchor().ns);
    exit.cpu_ns.set(clock::read_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
    exit.resident_peak.set(resource_usage(libc::RUSAGE_SELF).ru_maxrss as u64 * 1024);
    exit.status.publish(u64::from(status) + 1);
    let mut path = [0; 80];
    if status == 0
        && !session.name.awaits_collector()
        && write!(&mut path[..], "{FOLDER}/{}\0", session.name).is_ok()
    {
        // SAFETY: the path ends with a zero.
        unsafe { libc::unlink(path.as_ptr().cast()) };
    }
    Some(session)
}
