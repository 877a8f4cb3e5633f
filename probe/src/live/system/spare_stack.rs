//! A second stack for the probe's deep work inside `malloc`.
//!
//! The caller's stack may be a coroutine's, with only a few hundred bytes to spare, and nothing
//! tells the probe so. Sampling and a thread's first use therefore always run on this one.

use super::errno::KeepErrno;
use super::pages::{self, PAGE};
use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

/// Enough for an unoptimised build, and for a signal handler on top. The lowest page is a guard.
const BYTES: usize = 128 << 10;

#[repr(transparent)]
pub struct SpareStack(NonNull<c_void>);

impl SpareStack {
    pub fn new() -> Option<Self> {
        let _errno = KeepErrno::new();
        let start = NonNull::new(pages::map_zeroed(BYTES)?)?;
        // SAFETY: the page is part of the new mapping, which nothing uses yet.
        unsafe { libc::mprotect(start.as_ptr(), PAGE, libc::PROT_NONE) };
        tell_valgrind(start.addr().get());
        Some(Self(start))
    }

    /// Makes the pages that `run` needs exist.
    pub fn reserve(&self) -> bool {
        let upper_half = self.0.as_ptr().wrapping_byte_add(BYTES / 2).cast::<[u8; BYTES / 2]>();
        // SAFETY: the bytes are mapped, and nothing runs on the stack while it is borrowed here.
        pages::reserve(unsafe { &*upper_half })
    }

    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        unsafe extern "C" fn call<Work: FnMut()>(work: *mut c_void) {
            // SAFETY: `switch` passes the pointer on, and the closure outlives the call.
            unsafe { (*work.cast::<Work>())() }
        }
        fn call_of<Work: FnMut()>(_: &Work) -> unsafe extern "C" fn(*mut c_void) {
            call::<Work>
        }
        let (mut work, mut result) = (ManuallyDrop::new(Some(work)), None);
        let mut once = || result = work.take().map(|work| work());
        let (call, top) = (call_of(&once), self.0.as_ptr().wrapping_byte_add(BYTES));
        // SAFETY: `top` ends a mapping that only this call uses, and is aligned to a page.
        unsafe { switch((&raw mut once).cast(), call, top) };
        result
    }

    /// As `run`, with signals held back. A garbage collector that stops threads with a signal scans
    /// from the stack pointer to the stack's base, and would crash if it found them on this stack.
    pub fn run_without_signals<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        // A blocked fault would end the process, past the program's own handler.
        const FAULTS: u64 =
            1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1) | 1 << (libc::SIGSYS - 1);
        let _errno = KeepErrno::new();
        let before = change_mask(libc::SIG_BLOCK, !FAULTS);
        let result = self.run(work);
        if let Some(mask) = before {
            change_mask(libc::SIG_SETMASK, mask);
        }
        result
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing runs on it.
        unsafe { libc::munmap(self.0.as_ptr(), BYTES) };
    }
}

/// Returns the previous mask, unless the call was refused.
fn change_mask(how: libc::c_int, mask: u64) -> Option<u64> {
    let mut before = 0_u64;
    // SAFETY: both sets have the size that is passed.
    let result = unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const mask, &raw mut before, 8_usize)
    };
    (result == 0).then_some(before)
}

/// Calls `function(argument)` with the stack pointer at `top`. The frame pointer keeps the old one,
/// and the unwind table says so, which lets a debugger or a profiler walk through.
#[unsafe(naked)]
unsafe extern "C" fn switch(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    top: *mut c_void,
) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
    );
}

/// valgrind takes a move to an unknown stack nearby for one huge frame, and then reports errors in
/// all memory between the two. Its client request does nothing on a real processor.
fn tell_valgrind(start: usize) {
    const STACK_REGISTER: usize = 0x1501;
    let request = [STACK_REGISTER, start, start + BYTES, 0, 0, 0];
    let request = ptr::from_ref(&request);
    // SAFETY: the rotations add up to whole turns, and the last instruction changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request, inout("rdx") 0_usize => _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10", in("x4") request, inout("x3") 0_usize => _, options(nostack));
    }
}
