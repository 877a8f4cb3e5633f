//! Keeps a forked child out of its parent's segment.

use super::pages::KeepErrno;
use super::{heap, session, tls};

pub fn watch() {
    // SAFETY: the C library forgets the handlers if the code that registered them is unloaded.
    unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
}

extern "C" fn before() {
    if let Some(session) = session::existing() {
        heap::note_inheritance(session);
    }
}

extern "C" fn in_child() {
    let _errno = KeepErrno::new();
    tls::slot().reset();
    let Some(parent) = session::forget_parent() else { return };
    heap::inherit();
    let (address, size) = (std::ptr::from_ref(parent.header()), parent.arena.view.size() as usize);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: zeroed private pages replace the segment, so the parent's memory is released with
    // the parent, and probe code that the fork interrupted writes where nobody reads.
    unsafe {
        libc::mmap(
            address.cast_mut().cast(),
            size,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
}
