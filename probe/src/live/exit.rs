//! Records how the program ended, and removes the segment if it ended well.

use super::pages::KeepErrno;
use super::{create, heap, session, thread, tls, usage};
use crate::segment::clock;
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void, c_int),
        argument: *mut c_void,
        owner: *const c_void,
    ) -> c_int;
    static __dso_handle: c_void;
}

pub fn watch() {
    // SAFETY: with this owner the handler runs at exit, or when this code is unloaded, and never
    // after that. The linker defines `__dso_handle` in every executable and library.
    unsafe { __cxa_atexit(at_exit, std::ptr::null_mut(), &raw const __dso_handle) };
}

/// glibc passes the exit status, or 0 at an unload. Other C libraries pass nothing.
extern "C" fn at_exit(_: *mut c_void, status: c_int) {
    let status = if cfg!(target_env = "gnu") { status as u8 } else { 0 };
    let _errno = KeepErrno::new();
    thread::stop_watching_exits();
    let Some(session) = session::existing() else { return };
    heap::adopt_early_counts(session);
    let exit = &session.header().exit;
    exit.at_ns.set(session.anchor().ns);
    exit.cpu_ns.set(clock::read_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
    exit.resident_peak.set(usage::resident_peak());
    exit.status.publish(u64::from(status) + 1);
    super::summary::print_if_wanted(session);
    tls::slot().inside_probe(|| {
        if status == 0 && !session.name.awaits_collector() {
            let _ = std::fs::remove_file(create::path(session.name));
        }
    });
}
