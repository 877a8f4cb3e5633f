//! Keeps `errno` as the host left it.

/// Puts `errno` back when it is dropped.
pub struct KeepErrno(libc::c_int);

impl KeepErrno {
    pub fn new() -> Self {
        // SAFETY: the C library gives each thread a valid `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}
