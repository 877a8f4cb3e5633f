//! Signal masks and actions through raw system calls.
//!
//! glibc's functions refuse signals 32 and 33, which it keeps for its threads. A program inherits
//! and receives those two like any others. All functions here are async-signal-safe.
#![allow(unsafe_code)]

use rustix::process::Pid;
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

pub const SIGNALS: RangeInclusive<c_int> = 1..=64;

/// Bit 0 stands for signal 1.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn contains(self, signal: c_int) -> bool {
        self.0 >> (signal - 1) & 1 == 1
    }

    pub fn without(self, signal: c_int) -> Self {
        Self(self.0 & !(1 << (signal - 1)))
    }
}

impl FromIterator<c_int> for SignalSet {
    fn from_iter<Signals: IntoIterator<Item = c_int>>(signals: Signals) -> Self {
        Self(signals.into_iter().fold(0, |set, signal| set | 1 << (signal - 1)))
    }
}

/// The kernel's `struct sigaction` on x86-64 and aarch64.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: SignalSet,
}

impl Action {
    pub fn of(signal: c_int) -> Self {
        let mut action = Self::default();
        // SAFETY: `action` has the kernel's layout, and is valid for the write.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0_usize, &raw mut action, 8_usize) };
        action
    }

    pub fn without_handler(is_ignored: bool) -> Self {
        Self { handler: if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }, ..Self::default() }
    }

    pub fn is_ignored(self) -> bool {
        self.handler == libc::SIG_IGN
    }

    /// The kernel refuses it for SIGKILL and SIGSTOP.
    pub fn install(self, signal: c_int) {
        // SAFETY: an `Action` has no handler, or one that was installed in this process before.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &raw const self, 0_usize, 8_usize) };
    }
}

/// Sets the calling thread's mask, and returns the previous one.
pub fn set_mask(mask: SignalSet) -> SignalSet {
    change_mask(libc::SIG_SETMASK, mask)
}

/// Adds to the calling thread's mask, and returns the previous one.
pub fn block(signals: SignalSet) -> SignalSet {
    change_mask(libc::SIG_BLOCK, signals)
}

fn change_mask(how: c_int, signals: SignalSet) -> SignalSet {
    let mut before = SignalSet::default();
    // SAFETY: both sets have the size that is passed.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const signals, &raw mut before, 8_usize)
    };
    before
}

/// Unblocks all signals, and waits until `pipe` is readable or one signal handler has run.
pub fn await_signal_or(pipe: BorrowedFd<'_>) {
    let mut poll = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one `pollfd`, and zeros are an empty set.
    unsafe { libc::ppoll(&raw mut poll, 1, ptr::null(), &std::mem::zeroed()) };
}

/// Sends the signal that `about` describes. One from `sigqueue` keeps its value and its sender.
pub fn send_on(about: &libc::siginfo_t, pid: Pid) {
    let (pid, signal) = (pid.as_raw_pid(), about.si_signo);
    // SAFETY: both calls only read their arguments.
    unsafe {
        if about.si_code == libc::SI_QUEUE {
            libc::syscall(libc::SYS_rt_sigqueueinfo, pid, signal, ptr::from_ref(about));
        } else {
            libc::kill(pid, signal);
        }
    }
}

/// The process that sent the signal. None if the kernel raised it.
pub fn sender(about: &libc::siginfo_t) -> Option<libc::pid_t> {
    let is_sent = [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&about.si_code);
    // SAFETY: for these codes the union holds a pid.
    is_sent.then(|| unsafe { about.si_pid() })
}

/// Lets `signal` end or stop this process. After a stop, it returns when the process continues.
pub fn suffer_default_action(signal: c_int) {
    let action = Action::of(signal);
    Action::without_handler(false).install(signal);
    let mask = change_mask(libc::SIG_UNBLOCK, SignalSet::from_iter([signal]));
    // glibc has `gettid` only from 2.30 on.
    let thread = rustix::thread::gettid().as_raw_nonzero().get();
    // SAFETY: it signals the calling thread, and touches no memory.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signal) };
    set_mask(mask);
    action.install(signal);
}
