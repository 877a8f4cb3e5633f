//! Gives every wait a deadline, so that a broken test fails instead of hanging.
//!
//! `clippy.toml` refuses the standard library's unbounded waits in these tests.
#![allow(clippy::disallowed_methods, reason = "this is where those waits get their deadline")]

use crate::turns::share_machine;
use rustix::process::{Pid, Signal, kill_process};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Far more than any step needs, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `wait`, which blocks on processes that the calling thread started. If it takes longer than
/// `limit`, those processes are killed and the test fails.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, wait: impl FnOnce() -> T) -> T {
    share_machine();
    let test = fs::canonicalize("/proc/thread-self").unwrap();
    let (result, is_late) = thread::scope(|threads| {
        let (still_waiting, waiting) = mpsc::channel::<()>();
        let watchdog = threads.spawn(move || {
            let is_late = waiting.recv_timeout(limit) == Err(Timeout);
            if is_late {
                kill_descendants(&test);
            }
            // An orphan can keep a pipe open, and a blocked thread cannot be made to fail.
            if is_late && waiting.recv_timeout(PATIENCE) == Err(Timeout) {
                let _ = writeln!(std::io::stderr(), "gave up waiting for {what}");
                std::process::exit(101);
            }
            is_late
        });
        let result = wait();
        drop(still_waiting);
        (result, watchdog.join().unwrap())
    });
    assert!(!is_late, "gave up waiting for {what}");
    result
}

/// `thread` is a thread's folder in `/proc`.
fn kill_descendants(thread: &Path) {
    for child in fs::read_to_string(thread.join("children")).unwrap_or_default().split_whitespace()
    {
        let pid = Pid::from_raw(child.parse().unwrap()).unwrap();
        // A stopped process starts no further children.
        let _ = kill_process(pid, Signal::STOP);
        for thread in fs::read_dir(format!("/proc/{child}/task")).into_iter().flatten().flatten() {
            kill_descendants(&thread.path());
        }
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// The waits of a `Command` or a `Child`, with a deadline.
pub trait InTime: Sized {
    fn output_in_time(self) -> Output;
    fn status_in_time(self) -> ExitStatus;
}

impl InTime for &mut Command {
    #[track_caller]
    fn output_in_time(self) -> Output {
        let what = format!("{self:?}");
        within(PATIENCE, &what, || self.output()).unwrap_or_else(|error| panic!("{what}: {error}"))
    }

    #[track_caller]
    fn status_in_time(self) -> ExitStatus {
        let what = format!("{self:?}");
        within(PATIENCE, &what, || self.status()).unwrap_or_else(|error| panic!("{what}: {error}"))
    }
}

impl InTime for Child {
    #[track_caller]
    fn output_in_time(self) -> Output {
        within(PATIENCE, "the end of a process", || self.wait_with_output()).unwrap()
    }

    #[track_caller]
    fn status_in_time(mut self) -> ExitStatus {
        end_of(&mut self)
    }
}

/// Closes the child's stdin, and waits for its end.
#[track_caller]
pub fn end_of(child: &mut Child) -> ExitStatus {
    within(PATIENCE, "the end of a process", || child.wait()).unwrap()
}

#[test]
fn a_wait_that_overruns_fails_and_kills_the_children_and_their_children() {
    let start = Instant::now();
    let outcome = std::panic::catch_unwind(|| {
        // The output ends only when `sleep` has ended too.
        let mut shell = Command::new("sh");
        shell.args(["-c", "sleep 1000; true"]).stdin(Stdio::null());
        let shell = shell.stdout(Stdio::piped()).spawn().unwrap();
        within(Duration::from_millis(200), "a sleeper", || shell.wait_with_output())
    });
    assert_eq!(
        *outcome.unwrap_err().downcast::<String>().unwrap(),
        "gave up waiting for a sleeper"
    );
    assert!(start.elapsed() < PATIENCE);
}
