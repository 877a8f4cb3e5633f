//! Memory straight from the kernel.

use super::errno::KeepErrno;
use std::ptr;

/// The smallest page on any supported system.
pub const PAGE: usize = 4096;

/// A type whose all-zero bytes are a valid value.
///
/// # Safety
/// All-zero bytes must be a valid value of the type.
pub unsafe trait Zeroed {}

// SAFETY: any bytes will do.
unsafe impl<T> Zeroed for std::mem::MaybeUninit<T> {}

/// A zeroed `T` that lasts as long as the probe. Its pages cost memory once they are touched.
pub fn leak_zeroed<T: Zeroed>() -> Option<&'static mut T> {
    // SAFETY: the mapping is page-aligned, zeroed, large enough, and known to nobody else.
    map_zeroed(size_of::<T>()).map(|address| unsafe { &mut *address.cast::<T>() })
}

pub fn map_zeroed(bytes: usize) -> Option<*mut libc::c_void> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    // It bypasses `mmap`, where a preloaded probe would count this memory as the program's.
    let address = unsafe {
        libc::syscall(
            libc::SYS_mmap,
            0_usize,
            bytes,
            i64::from(access),
            i64::from(flags),
            -1_i64,
            0_usize,
        )
    };
    (address != -1).then(|| ptr::with_exposed_provenance_mut(address as usize))
}

/// # Safety
/// These bytes are a mapping of the probe's own, and nothing uses them again.
pub unsafe fn unmap<T>(start: *const T, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.cast_mut().cast(), bytes) };
}

/// Makes the pages of `memory` exist, without changing them. False if there is no room.
///
/// A full tmpfs answers a program's own write with `SIGBUS`, but a write by the kernel with an
/// error. So the kernel is asked to OR zero into each page, which `FUTEX_WAKE_OP` does atomically,
/// on every Linux, with no descriptor. The memory must be writable, and change only atomically or
/// on this thread.
pub fn reserve<T: ?Sized>(memory: &T) -> bool {
    let start = ptr::from_ref(memory).addr() & !3;
    let end = start + size_of_val(memory);
    std::iter::once(start)
        .chain(((start + 1).next_multiple_of(PAGE)..end).step_by(PAGE))
        .all(reserve_page)
}

/// Likewise for 64 KiB of stack below the caller, or for as much of that as the stack has.
pub fn reserve_stack() {
    let here = 0_u64;
    let here = ptr::from_ref(&here).addr();
    let mut words = (0..=(64 << 10) + PAGE).step_by(PAGE).map(|depth| here - depth);
    let _ = words.all(|word| grow_stack_to(word) && reserve_page(word));
}

/// The main thread's stack grows when it is read or written, but not for a futex. A read by the
/// program itself would crash at the end of a stack, so the kernel is asked to read a signal mask
/// there. It then refuses the operation, which does not exist. False if the word cannot be read.
fn grow_stack_to(word: usize) -> bool {
    let _errno = KeepErrno::new();
    // SAFETY: the kernel checks the address, and changes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, word, 0_usize, 8_usize) };
    std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

fn reserve_page(word: usize) -> bool {
    let or_zero = libc::FUTEX_OP(libc::FUTEX_OP_OR, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    let _errno = KeepErrno::new();
    // SAFETY: the kernel checks the address, the word keeps its value, and nobody waits on it.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0, word, or_zero) >= 0 }
}
