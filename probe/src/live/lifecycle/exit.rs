//! Records how the program ended, and removes the segment if it ended well.

use super::{summary, thread};
use crate::live::heap::early;
use crate::live::state::session::{self, Session};
use crate::live::system::errno::KeepErrno;
use crate::live::system::resource_usage::resource_usage;
use crate::live::system::role;
use crate::segment::file::FOLDER;
use crate::segment::{Exit, Word, clock};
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

/// 1 once the loader has begun to finish the library that holds the probe.
static IS_FINISHED: Word = Word::new();

// SAFETY: the section holds pointers to functions of this type. The loader calls them from the last
// to the first, and the first is the C runtime's, which runs the library's exit handlers.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_FINISH: extern "C" fn() = {
    extern "C" fn note() {
        IS_FINISHED.set(1);
    }
    note
};

pub fn watch() {
    // The reference makes a linker take the static from an archive.
    std::hint::black_box(&AT_FINISH);
    let stays_loaded = role::get().stays_loaded;
    let owner = if stays_loaded { std::ptr::null() } else { &raw const __dso_handle };
    // SAFETY: with an owner the handler runs at exit, or when this code is unloaded, and never
    // after that. The linker defines `__dso_handle` in every executable and library.
    unsafe { __cxa_atexit(at_exit, std::ptr::null_mut(), owner) };
}

/// glibc passes the exit status, and other C libraries pass nothing. But glibc passes 0 if the
/// handler runs because its library is finished: at an unload, or at the exit if the handler is from
/// before `main`.
extern "C" fn at_exit(_: *mut c_void, status: c_int) {
    let is_known = cfg!(target_env = "gnu") && (role::get().stays_loaded || IS_FINISHED.get() == 0);
    let _errno = KeepErrno::new();
    thread::stop_watching_exits();
    if let Some(session) = record(is_known.then_some(status as u8)) {
        summary::print_if_wanted(session);
    }
}

/// Notes the process's last figures. None in the child of a `vfork`, which sees its parent's session.
fn note_last_figures() -> Option<&'static Session> {
    let session = session::existing().filter(|session| session.name.pid == std::process::id())?;
    early::adopt_early_counts(session);
    let exit = &session.header().exit;
    exit.at_ns.set(session.anchor().ns);
    exit.cpu_ns.set(clock::read_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
    exit.resident_peak.set(resource_usage(libc::RUSAGE_SELF).ru_maxrss as u64 * 1024);
    Some(session)
}

/// `exec` returns only if it fails. Otherwise the segment says that the program was replaced, which
/// nobody could tell from a crash once the next program has ended.
#[cfg(feature = "__c")]
pub fn record_exec(exec: impl FnOnce() -> c_int) -> c_int {
    let status = note_last_figures().map(|session| &session.header().exit.status);
    let status = status.filter(|status| status.replace(0, Exit::REPLACED));
    let result = exec();
    status.inspect(|status| _ = status.replace(Exit::REPLACED, 0));
    result
}

/// It neither allocates nor locks, since `_exit` may be called in a signal handler.
pub fn record(status: Option<u8>) -> Option<&'static Session> {
    let session = note_last_figures()?;
    let word = status.map_or(Exit::UNKNOWN_STATUS, |status| u64::from(status) + 1);
    session.header().exit.status.publish(word);
    let mut path = [0; 80];
    if status.unwrap_or(0) == 0
        && !session.name.awaits_collector()
        && write!(&mut path[..], "{FOLDER}/{}\0", session.name).is_ok()
    {
        // SAFETY: the path ends with a zero.
        unsafe { libc::unlink(path.as_ptr().cast()) };
    }
    Some(session)
}
