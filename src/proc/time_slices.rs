//! Lets a thread of the monitor wake up on time.

/// A thread with short time slices is scheduled soon after it wakes, even on a busy machine, and
/// gets no more CPU time for that. Kernels before 6.12 ignore the request.
#[allow(unsafe_code)]
pub fn ask_for_short_slices() {
    let size = size_of::<libc::sched_attr>() as u32;
    // SAFETY: all zeros are a valid `sched_attr`, and both calls touch only its `size` bytes.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_read = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if is_read && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = 200_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
