//! Makes `run` transparent to signals.

use super::Handle;
use anyhow::Result;
use rustix::process::{DumpableBehavior, Signal};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

pub type Caught = SignalsInfo<WithRawSiginfo>;

/// As `nohup` leaves SIGHUP. A handler would undo that, for this process and for its children.
pub fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|it| it.status());
    status.is_ok_and(|status| status.sigign >> (signal - 1) & 1 == 1)
}

pub fn catch() -> Result<Caught> {
    let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXFSZ];
    Ok(Caught::new(signals.into_iter().filter(|&signal| !is_ignored(signal)))?)
}

pub fn pass_on(mut caught: Caught, program: Handle, has_own_terminal: bool) -> Result<()> {
    let work = move || {
        for about in caught.forever() {
            let is_key = about.si_code == libc::SI_KERNEL && about.si_signo != SIGHUP;
            match Signal::from_named_raw(about.si_signo) {
                // It is about the recording, whose write then fails.
                Some(Signal::XFSZ) | None => {}
                Some(signal) if !is_key => program.send(signal),
                Some(signal) if has_own_terminal => program.send_to_group(signal),
                // The program has it already, and a second Ctrl-C often means "do not clean up".
                Some(_) => {}
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(work)?;
    Ok(())
}

/// Dies of the signal that the program died of, or else returns its exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(0) as u8);
    };
    // A core dump of this process would replace the program's.
    let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
