//! The monitor's own memory.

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
