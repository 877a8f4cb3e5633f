//! Keeps a forked child from writing to its parent's segment, and makes a fork wait while a segment
//! is being created.

use crate::live::heap::early;
use crate::live::state::{local, session, tls};
use crate::live::system::errno::KeepErrno;
use crate::live::system::wait::wait_until;
use crate::segment::Word;

/// The thread that is creating a segment or forking, as the address of its slot, or 0.
static GATE: Word = Word::new();
static IS_WATCHING: Word = Word::new();

/// Registers the fork handlers. Two threads may both do so, so the handlers must bear running twice.
fn watch() {
    if IS_WATCHING.get() == 0 {
        // SAFETY: the C library forgets the handlers if the code that registered them is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(leave_gate), Some(in_child)) };
        IS_WATCHING.set(1);
    }
}

/// Makes forks wait for `work`. A child that was forked in the middle of it would inherit the
/// segment's lock, and locks of the C library that no thread is left to release.
pub fn hold_off<T>(work: impl FnOnce() -> T) -> T {
    watch();
    enter_gate();
    let result = work();
    leave_gate();
    result
}

fn own_slot() -> u64 {
    std::ptr::from_ref(tls::slot()).addr() as u64
}

fn enter_gate() {
    wait_until(|| GATE.get() == own_slot() || GATE.replace(0, own_slot()));
}

extern "C" fn leave_gate() {
    GATE.replace(own_slot(), 0);
}

extern "C" fn before() {
    let _errno = KeepErrno::new();
    enter_gate();
    if let Some(session) = session::existing() {
        early::note_inheritance(session);
    }
}

extern "C" fn in_child() {
    let _errno = KeepErrno::new();
    GATE.set(0);
    tls::slot().reset();
    let Some(parent) = session::forget_parent() else { return };
    local::forget_all();
    early::inherit();
    let (address, size) = (std::ptr::from_ref(parent.header()), parent.arena.view.size() as usize);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: zeroed private pages replace the segment, so the parent's memory is released with
    // the parent, and probe code that the fork interrupted writes where nobody reads. It bypasses
    // `mmap`, where a preloaded probe would count these pages as the program's.
    unsafe {
        libc::syscall(
            libc::SYS_mmap,
            address,
            size,
            i64::from(libc::PROT_READ | libc::PROT_WRITE),
            i64::from(flags),
            -1_i64,
            0_usize,
        )
    };
}
