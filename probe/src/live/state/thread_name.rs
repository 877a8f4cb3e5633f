//! Keeps the name in a thread's block up to date.

use super::local::Local;
use crate::live::system::errno::KeepErrno;
use crate::segment::Thread;

pub fn own_name(tid: u64) -> [u8; 16] {
    let mut name = [0; 16];
    if tid == u64::from(std::process::id()) {
        name[..4].copy_from_slice(b"main");
    } else {
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    }
    name
}

pub fn rename(thread: &Thread, name: &[u8]) {
    if !thread.name.is(name) {
        thread.mixed.set(u64::from(thread.tenants.get() > 1));
        thread.name.set(name);
    }
}

/// Reads the name again, since many threads set it only after their first allocation.
pub fn refresh_name(local: &Local) {
    if !local.prepared.get() {
        let _errno = KeepErrno::new();
        rename(local.thread(), &own_name(local.thread().tid.get()));
    }
}
