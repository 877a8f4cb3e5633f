//! Decides where each signal that `run` receives would have gone without `run`, and sends it there.

use super::catch::{self, Caught};
use super::kernel::{self, SIGNALS, SignalSet};
use super::witness::Witness;
use crate::launch::handle::Handle;
use anyhow::Result;
use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};
use libc::{SIGTERM, SIGVTALRM, SIGWINCH, siginfo_t};
use parking_lot::Mutex;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// After the program's end, `run` needs a moment to finish the recording. If that takes longer than
/// this, a request to end is obeyed.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

const STOP_REQUESTS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// The kernel raises these for the job as a whole: at a hang-up, when a group is orphaned, and for
/// a timer that was set before `run` started. Its other signals concern the monitor's own work.
const FOR_THE_JOB: [c_int; 5] = [SIGHUP, SIGCONT, SIGALRM, SIGVTALRM, SIGPROF];
/// A terminal sends these to a whole process group.
const FROM_THE_TERMINAL: [c_int; 6] = [SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];

/// Holds signals from its start, and passes them on once it knows the program.
pub struct Relay(Arc<Shared>);

#[derive(Default)]
struct Shared {
    witness: OnceLock<Mutex<Witness>>,
    program: OnceLock<Handle>,
}

impl Relay {
    /// With a screen, the program has a terminal of its own, and job control is the screen's.
    pub fn start(has_screen: bool) -> Result<Self> {
        let is_caught = |signal: &c_int| !(has_screen && STOP_REQUESTS.contains(signal));
        let signals = SIGNALS.filter(is_caught).collect();
        let caught = Caught::new(signals)?;
        let relay = Self(Arc::default());
        let shared = relay.0.clone();
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            kernel::block(SignalSet(u64::MAX));
            let witness = shared.witness.get_or_init(|| Mutex::new(Witness::start()));
            let program = shared.program.wait();
            let mut job =
                Job { program, witness, has_screen, is_asked_to_stop: false, ended: None };
            loop {
                job.receive(&caught.next());
            }
        })?;
        catch::install_handlers(signals);
        relay.0.witness.wait();
        Ok(relay)
    }

    pub fn pass_on_to(&self, program: Handle) {
        let _ = self.0.program.set(program);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(witness) = self.0.witness.get() {
            witness.lock().dismiss();
        }
    }
}

struct Job<'a> {
    program: &'a Handle,
    witness: &'a Mutex<Witness>,
    has_screen: bool,
    is_asked_to_stop: bool,
    /// When the program was first seen to have ended.
    ended: Option<Instant>,
}

impl Job<'_> {
    fn receive(&mut self, about: &siginfo_t) {
        let signal = about.si_signo;
        if signal == libc::SIGCHLD && self.program.with_pid(has_ended) != Some(false) {
            self.ended.get_or_insert_with(Instant::now);
        }
        let is_overdue = self.ended.is_some_and(|at| at.elapsed() > TIME_TO_FINISH);
        if is_overdue && !self.has_screen && [SIGINT, SIGQUIT, SIGTERM].contains(&signal) {
            kernel::suffer_default_action(signal);
        }
        let is_for_the_job = match kernel::sender(about) {
            // A write of the monitor's that fails raises SIGPIPE or SIGXFSZ in its own name.
            Some(sender) => sender != process::getpid().as_raw_pid(),
            None => FOR_THE_JOB.contains(&signal) || FROM_THE_TERMINAL.contains(&signal),
        };
        if is_for_the_job {
            let is_for_the_group = self.witness.lock().saw(signal);
            self.program.with_pid(|pid| self.deliver(about, is_for_the_group, pid));
        }
        self.is_asked_to_stop |= STOP_REQUESTS.contains(&signal);
        self.is_asked_to_stop &= signal != SIGCONT;
        // The shell waits for `run` to stop. A program that someone stops by its own pid may also
        // be continued that way, so `run` then keeps running.
        if self.is_asked_to_stop
            && let Some(signal) = self.program.with_pid(stopping_signal).flatten()
        {
            self.is_asked_to_stop = false;
            kernel::suffer_default_action(signal);
        }
    }

    fn deliver(&self, about: &siginfo_t, is_for_the_group: bool, program: Pid) {
        let (signal, sender) = (about.si_signo, kernel::sender(about));
        let is_from_terminal = sender.is_none() && FROM_THE_TERMINAL.contains(&signal);
        if is_from_terminal && self.has_screen {
            // The console passes on the terminal's size.
            if let Some(key) = Signal::from_named_raw(signal).filter(|_| signal != SIGWINCH) {
                let _ = process::kill_process_group(program, key);
            }
        } else if is_for_the_group || is_from_terminal {
            if process::getpgid(Some(program)) != Ok(process::getpgrp()) {
                kernel::send_on(about, program);
            }
        } else if sender == Some(program.as_raw_pid()) {
            // The program signals its parent, as some servers do when they are ready.
            if let Some(parent) = process::getppid() {
                kernel::send_on(about, parent);
            }
        } else {
            kernel::send_on(about, program);
        }
    }
}

fn has_ended(program: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(process::waitid(WaitId::Pid(program), options), Ok(None))
}

/// None unless the program is stopped.
fn stopping_signal(program: Pid) -> Option<c_int> {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::Pid(program), options).ok()??.stopping_signal()
}
