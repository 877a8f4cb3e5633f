//! The monitor's own memory.

/// Once a large block is freed, glibc lets each thread keep twice as much for good. Fixed limits prevent that.
#[allow(unsafe_code)]
pub fn limit_kept_memory() {
    #[cfg(target_env = "gnu")]
    for (limit, bytes) in [(libc::M_MMAP_THRESHOLD, 1 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: the allocator takes its own lock to change a setting.
        unsafe { libc::mallopt(limit, bytes) };
    }
}

/// Without this call, glibc would keep the megabytes that a large table took.
#[allow(unsafe_code)]
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only touches memory that is free.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// The monitor's own resident bytes: those of its heap, and those of mapped files.
pub fn resident_bytes() -> [u64; 2] {
    let pages = procfs::process::Process::myself().and_then(|it| it.statm());
    pages.map_or([0; 2], |it| {
        [it.resident.saturating_sub(it.shared), it.shared].map(|it| it * procfs::page_size())
    })
}
