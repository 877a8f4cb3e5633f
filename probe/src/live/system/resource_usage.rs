//! What the kernel has counted for a thread or a process.

pub fn resource_usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: the struct is all integers, and valid for the write.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &raw mut usage);
        usage
    }
}
