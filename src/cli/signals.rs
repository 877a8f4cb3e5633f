//! The signals that ask a command to finish.

use crate::launch::is_ignored;
use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Calls `finish` at Ctrl-C, SIGTERM and a hang-up without `nohup`, instead of dying.
pub fn on_request_to_finish(finish: impl Fn() + Send + 'static) -> Result<()> {
    // With SIGXFSZ caught, a limit on the file's size is a write error like a full disk.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    if !is_ignored(SIGHUP) {
        signals.add_signal(SIGHUP)?;
    }
    let requests =
        move || signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(|_| finish());
    std::thread::Builder::new().name("signals".into()).spawn(requests)?;
    Ok(())
}
