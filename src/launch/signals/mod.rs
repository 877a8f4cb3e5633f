//! Makes `run` transparent to signals: the program starts with the state that `run` was given,
//! receives each signal once, and `run` ends as the program ended.

mod catch;
mod inherited;
mod kernel;
mod relay;
mod witness;

pub use inherited::{is_ignored, pass_state_on};
pub use relay::Relay;

use rustix::process::DumpableBehavior;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// Dies of the signal that the program died of, or else returns its exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(0) as u8);
    };
    // A core dump of this process would replace the program's.
    let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    kernel::suffer_default_action(signal);
    // The first process of a pid namespace cannot kill itself.
    ExitCode::from(128 + signal as u8)
}
