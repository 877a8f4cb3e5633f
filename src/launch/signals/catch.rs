//! Catches signals, and queues each with its details for one thread to read.
//!
//! `signal_hook` does not serve here: it refuses SIGSEGV and the other faults, cannot catch 32 and
//! 33, and drops real-time signals that queue up.
#![allow(unsafe_code)]

use super::kernel::{self, Action, SIGNALS, SignalSet};
use anyhow::Result;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t};
use rustix::fs::{OFlags, fcntl_setfl};
use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;

/// The kernel raises these for an instruction that failed. A process can also send them.
const FAULTS: [c_int; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

struct Shared {
    queue: OwnedFd,
    /// The handlers that `FAULTS` had before.
    fault_handlers: [Option<Handler>; FAULTS.len()],
}

static SHARED: OnceLock<Shared> = OnceLock::new();

/// The reading end of the queue. A process has one at most.
pub struct Caught(OwnedFd);

impl Caught {
    /// Blocks `signals` on this thread and on those that it starts from now on. Their handler then
    /// runs inside `next`, one signal at a time, which keeps real-time signals in order.
    pub fn new(signals: SignalSet) -> Result<Self> {
        // A fault that is blocked ends the process, and SIGBUS has to be survived.
        kernel::block(FAULTS.into_iter().fold(signals, SignalSet::without));
        crate::source::survive_truncated_segments();
        let (reader, queue) = std::io::pipe()?;
        let [reader, queue]: [OwnedFd; 2] = [reader.into(), queue.into()];
        fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        fcntl_setfl(&queue, OFlags::NONBLOCK)?;
        let _ = SHARED.set(Shared { queue, fault_handlers: FAULTS.map(handler_of) });
        Ok(Self(reader))
    }

    /// Waits for a signal. The calling thread must have all signals blocked.
    pub fn next(&self) -> siginfo_t {
        loop {
            let mut bytes = [0; size_of::<siginfo_t>()];
            if rustix::io::read(&self.0, &mut bytes) == Ok(bytes.len()) {
                // SAFETY: the handler wrote a whole `siginfo_t`, and such small writes are atomic.
                return unsafe { bytes.as_ptr().cast::<siginfo_t>().read_unaligned() };
            }
            kernel::await_signal_or(self.0.as_fd());
        }
    }
}

/// Call it after the first thread has started, since glibc then sets its own handler for 33.
pub fn install_handlers(signals: SignalSet) {
    // The C library adds the code that returns from a handler, so one signal is set through it.
    // SAFETY: zeros are a valid `sigaction`, and `on_signal` has the type that `SA_SIGINFO` needs.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigfillset(&raw mut action.sa_mask);
        libc::sigaction(libc::SIGTERM, &raw const action, std::ptr::null_mut());
    }
    let action = Action::of(libc::SIGTERM);
    SIGNALS.filter(|&signal| signals.contains(signal)).for_each(|signal| action.install(signal));
}

fn handler_of(signal: c_int) -> Option<Handler> {
    // SAFETY: zeros are a valid `sigaction`. With `SA_SIGINFO`, its handler has this type.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        let is_set = action.sa_flags & libc::SA_SIGINFO != 0 && action.sa_sigaction > libc::SIG_IGN;
        is_set.then(|| std::mem::transmute::<usize, Handler>(action.sa_sigaction))
    }
}

extern "C" fn on_signal(signal: c_int, about: *mut siginfo_t, context: *mut c_void) {
    let Some(shared) = SHARED.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let is_sent = kernel::sender(unsafe { &*about }).is_some();
    if let Some(fault) = FAULTS.iter().position(|&fault| fault == signal && !is_sent) {
        return match shared.fault_handlers[fault] {
            Some(handler) => handler(signal, about, context),
            None => kernel::suffer_default_action(signal),
        };
    }
    // SAFETY: `about` has this size, and each thread has an `errno` of its own.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(shared.queue.as_raw_fd(), about.cast(), size_of::<siginfo_t>());
        *libc::__errno_location() = errno;
    }
}
