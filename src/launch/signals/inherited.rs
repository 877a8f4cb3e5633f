//! The state that this process was started with, which a program under `run` gets in turn.
//!
//! It has to be read before `main`. Rust's runtime ignores SIGPIPE and opens `/dev/null` for closed
//! standard streams, and glibc changes signals 32 and 33 when the first thread starts.
#![allow(unsafe_code)]

use super::kernel::{self, Action, SIGNALS, SignalSet};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

#[derive(Clone, Copy)]
struct Inherited {
    ignored: SignalSet,
    blocked: SignalSet,
    closed_streams: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

// SAFETY: the section holds pointers to functions of this type, and `read` needs no runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember() {
        inherited();
    }
    remember
};

fn inherited() -> Inherited {
    *INHERITED.get_or_init(|| Inherited {
        ignored: SIGNALS.filter(|&signal| Action::of(signal).is_ignored()).collect(),
        blocked: kernel::block(SignalSet::default()),
        // SAFETY: it only asks whether the descriptor is open.
        closed_streams: [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0),
    })
}

/// Whether this process started with `signal` ignored, as `nohup` leaves SIGHUP.
pub fn is_ignored(signal: i32) -> bool {
    inherited().ignored.contains(signal)
}

/// Makes `command` start with the ignored signals, the mask and the closed standard streams that
/// this process started with.
pub fn pass_state_on(command: &mut Command) {
    let Inherited { ignored, blocked, closed_streams } = inherited();
    let restore = move || {
        SIGNALS
            .for_each(|signal| Action::without_handler(ignored.contains(signal)).install(signal));
        kernel::set_mask(blocked);
        for (stream, _) in (0..).zip(closed_streams).filter(|&(_, is_closed)| is_closed) {
            // SAFETY: only `exec` follows in this child, and it does not use the descriptor.
            unsafe { libc::close(stream) };
        }
        Ok(())
    };
    // SAFETY: `restore` makes only system calls, which neither allocate nor lock.
    unsafe { command.pre_exec(restore) };
}
