//! A program under `run` sees the signals, the mask and the dispositions that it would see bare.
//!
//! Signals go only to processes and process groups that the test itself has made.

use crate::command::{succeed, wait_for};
use crate::compiler::{Workshop, quietly};
use crate::deadline::InTime;
use crate::program::Program;
use crate::run::NO_FLAGS;
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

/// The kernel delivers it after every other signal that is pending.
const LAST: i32 = 64;

struct Bench {
    workshop: Workshop,
    signals: String,
}

impl Bench {
    fn new() -> Self {
        let workshop = Workshop::new();
        Self { signals: workshop.compile("signals.c", NO_FLAGS), workshop }
    }

    /// `inner`, started with these sets of ignored and blocked signals.
    fn starting_with(&self, [ignored, blocked]: [u64; 2], inner: &Command) -> Command {
        let mut command = Command::new(&self.signals);
        command.args(["exec", &format!("{ignored:x}"), &format!("{blocked:x}")]);
        command.arg(inner.get_program()).args(inner.get_args()).stderr(Stdio::piped());
        command.env("XDG_CACHE_HOME", self.workshop.path("cache"));
        command
    }

    /// `run` in a new process group, and the program's pid. The program prints what it receives.
    fn listener(&self, state: [u64; 2]) -> (Program, String) {
        let mut command = self.starting_with(state, &self.workshop.run(&[&self.signals]));
        let mut run = Program::spawn(command.process_group(0));
        let pid = run.line();
        (run, pid)
    }

    fn send(&self, pid: &str, signal: i32) {
        quietly(Command::new(&self.signals).args(["send", pid, &signal.to_string()]));
    }

    fn end(&self, mut run: Program, program: &str) {
        self.send(program, SIGKILL);
        assert_eq!(run.finish().signal(), Some(SIGKILL));
    }
}

fn catchable() -> impl Iterator<Item = i32> {
    (1..=LAST).filter(|signal| ![SIGKILL, SIGSTOP].contains(signal))
}

fn is_stopped(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

#[test]
fn the_program_starts_with_the_ignored_and_blocked_signals_that_run_was_given() {
    let bench = Bench::new();
    let show = ["grep", "^Sig[IB]", "/proc/self/status"];
    let odd = 0x5555_5555_5555_5555;
    for state in [[0, 0], [u64::MAX, u64::MAX], [odd, !odd], [!odd, odd]] {
        let bare = succeed(&mut bench.starting_with(state, Command::new(show[0]).args(&show[1..])));
        let under_run = succeed(&mut bench.starting_with(state, &bench.workshop.run(&show)));
        assert_eq!(String::from_utf8(under_run.stdout), String::from_utf8(bare.stdout));
    }
}

#[test]
fn a_closed_standard_stream_stays_closed() {
    let workshop = Workshop::new();
    let run = workshop.run(&["sh", "-c", "test ! -e /proc/self/fd/0 -a -e /proc/self/fd/1"]);
    let mut shell = Command::new("sh");
    shell.args(["-c", "exec \"$@\" <&-", "sh"]).arg(run.get_program()).args(run.get_args());
    succeed(shell.env("XDG_CACHE_HOME", workshop.path("cache")));
}

#[test]
fn every_signal_is_passed_on_even_if_it_was_ignored_and_blocked() {
    let bench = Bench::new();
    for state in [[0, 0], [u64::MAX, u64::MAX]] {
        let (mut run, program) = bench.listener(state);
        for signal in catchable() {
            bench.send(&run.pid, signal);
            assert_eq!(run.line(), signal.to_string());
        }
        bench.end(run, &program);
    }
}

#[test]
fn queued_signals_keep_their_number_their_order_and_their_values() {
    let bench = Bench::new();
    let (mut run, program) = bench.listener([0, 0]);
    quietly(Command::new(&bench.signals).args(["queue", &run.pid, "40", "300"]));
    (1..=300).for_each(|value| assert_eq!(run.line(), format!("40 {value}")));
    bench.end(run, &program);
}

#[test]
fn a_signal_to_the_process_group_arrives_once() {
    let bench = Bench::new();
    let (mut run, program) = bench.listener([0, 0]);
    for signal in [SIGTERM, 40, SIGTERM, 40] {
        for receiver in [format!("-{}", run.pid), run.pid.clone()] {
            bench.send(&receiver, signal);
            assert_eq!(run.line(), signal.to_string());
            bench.send(&run.pid, LAST);
            assert_eq!(run.line(), LAST.to_string());
        }
    }
    bench.end(run, &program);
}

#[test]
fn a_signal_to_the_parent_reaches_the_parent_of_run() {
    let workshop = Workshop::new();
    let run = workshop.run(&["sh", "-c", "kill -USR1 $PPID; read line; echo alive"]);
    let script = "trap 'echo parent' USR1; exec 3<&0; \"$@\" <&3 & wait; wait";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(run.get_program()).args(run.get_args());
    shell.env("XDG_CACHE_HOME", workshop.path("cache")).stderr(Stdio::null());
    let mut shell = Program::spawn(&mut shell);
    assert_eq!(shell.line(), "parent");
    assert_eq!(shell.step(""), "alive");
    assert!(shell.finish().success());
}

#[test]
fn run_stops_with_its_job_but_not_with_a_program_that_was_stopped_by_pid() {
    let bench = Bench::new();
    let script = "trap 'echo caught' USR1; echo $$; until read line; do :; done";
    let mut run = Program::spawn(bench.workshop.run(&["sh", "-c", script]).process_group(0));
    let program = run.line();
    for receiver in [run.pid.clone(), format!("-{}", run.pid)] {
        bench.send(&receiver, SIGTSTP);
        wait_for("both to stop", || (is_stopped(&program) && is_stopped(&run.pid)).then_some(()));
        bench.send(&receiver, SIGCONT);
        bench.send(&run.pid, SIGUSR1);
        assert_eq!(run.line(), "caught");
    }
    bench.send(&program, SIGSTOP);
    wait_for("its stop", || is_stopped(&program).then_some(()));
    bench.send(&program, SIGCONT);
    run.tell("");
    assert!(run.finish().success());
}

#[test]
fn run_dies_of_the_signal_that_the_program_died_of() {
    let bench = Bench::new();
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGPIPE, libc::SIGPWR, SIGKILL, 32, 33, 40] {
        let run = bench.workshop.run(&[&bench.signals, "die", &signal.to_string()]);
        let output = bench.starting_with([u64::MAX, 0], &run).output_in_time();
        assert_eq!(output.status.signal(), Some(signal));
    }
}
