//! Tells a signal that was sent to the whole process group from one that was sent to `run` alone.
//!
//! The program shares the group, so passing on the first kind would deliver it twice. The kernel
//! does not say how a signal was addressed. So an idle `cat` sits in the group with all signals
//! blocked, and what is pending there was sent to the group. A fork of profmon would not do,
//! because a command that signals every `profmon` by name would reach it too.

use super::kernel::SignalSet;
use std::ffi::c_int;
use std::process::{Child, Command, Stdio};

pub struct Witness {
    /// None if `cat` cannot be started. Every signal then counts as sent to `run` alone.
    process: Option<Child>,
    /// The group's signals that `run` has not asked about yet.
    unclaimed: SignalSet,
}

impl Witness {
    /// The calling thread must have all signals blocked, here and in `saw`.
    pub fn start() -> Self {
        Self { process: start_process(), unclaimed: SignalSet::default() }
    }

    /// The kernel signals the newest member of a group first, so the witness has it by now.
    pub fn saw(&mut self, signal: c_int) -> bool {
        if self.process.as_ref().is_some_and(|process| pending(process).contains(signal)) {
            // Only a new process has nothing pending.
            let used = std::mem::replace(&mut self.process, start_process());
            self.unclaimed.0 |= used.as_ref().map(pending).unwrap_or_default().0;
            end(used);
        }
        let saw = self.unclaimed.contains(signal);
        self.unclaimed = self.unclaimed.without(signal);
        saw
    }

    pub fn dismiss(&mut self) {
        end(self.process.take());
    }
}

/// It ends with its input, and so also when `run` is killed.
fn start_process() -> Option<Child> {
    let mut cat = Command::new(which::which("cat").unwrap_or_else(|_| "/bin/cat".into()));
    cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

fn pending(process: &Child) -> SignalSet {
    let status = procfs::process::Process::new(process.id() as i32).and_then(|it| it.status());
    SignalSet(status.map_or(0, |status| status.shdpnd))
}

fn end(process: Option<Child>) {
    if let Some(mut process) = process {
        let _ = process.kill();
        let _ = process.wait();
    }
}
