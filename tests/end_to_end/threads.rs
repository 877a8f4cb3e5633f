//! The threads and the limits of a process that has no probe.

use crate::command::{error_of, named, number, output_of, wait_for};
use crate::program::Program;
use serde_json::Value;
use std::process::Command;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1/recording.pmon");

/// Python has at least 60 of 64 descriptors open. `spinner` runs, and the main thread reads a pipe.
const SCRIPT: &str = "
import ctypes, os, resource, sys, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
def spin():
    ctypes.CDLL(None).prctl(15, b'spinner')
    while os.open('/dev/null', os.O_RDONLY) < 59: pass
    print('ready', flush=True)
    while True: pass
threading.Thread(target=spin, daemon=True).start()
sys.stdin.read()
";

fn python() -> Program {
    let mut program = Program::spawn(Command::new("/usr/bin/python3").args(["-c", SCRIPT]));
    program.line();
    program
}

#[test]
fn a_report_with_a_duration_says_what_each_thread_does_and_what_runs_out() {
    let python = python();
    let report = wait_for("the main thread to read", || {
        let text = output_of(&["report", &python.pid, "--duration", "1.2s", "--json"]);
        let report: Value = serde_json::from_str(&text).unwrap();
        let doing = report["tasks"][0]["sentence"].as_str()?;
        doing.starts_with("waiting for a pipe (read on").then_some(report)
    });
    assert!(report["tasks"][0]["stack"].to_string().contains("read"), "{:#}", report["tasks"]);
    let spinner = named(&report["tasks"], "spinner");
    assert!(spinner["state"] == "running" && spinner["written_bytes"] == 0, "{spinner:#}");
    assert_eq!(named(&python.report()["tasks"], "spinner")["written_bytes"], 6);
    let descriptors = named(&report["limits"], "descriptors");
    let open = std::fs::read_dir(format!("/proc/{}/fd", python.pid)).unwrap().count();
    assert_eq!([&descriptors["used"], &descriptors["limit"]], [open, 64]);
    let finding = format!("Close to a limit: descriptors {open} of 64");
    assert!(report["findings"].to_string().contains(&finding));
}

#[test]
fn all_of_a_report_with_a_duration_covers_that_time_and_not_the_life_before() {
    let python = python();
    let cpu_ns = || number(&named(&python.report()["tasks"], "spinner")["cpu_ns"]);
    let before = wait_for("a past", || Some(cpu_ns()).filter(|&ns| ns > 500_000_000));
    let start = std::time::Instant::now();
    let text = output_of(&["report", &python.pid, "--duration", "1.5s", "--json"]);
    let (elapsed, report) = (start.elapsed(), serde_json::from_str::<Value>(&text).unwrap());
    assert!(u128::from(number(&report["process"]["wall_ns"])) < elapsed.as_nanos());
    let of_thread = number(&named(&report["tasks"], "spinner")["cpu_ns"]);
    assert!((1..cpu_ns() - before).contains(&of_thread), "{of_thread}");
    // The process's CPU time comes in steps of 10 ms, and is read just before its threads'.
    assert!(of_thread.abs_diff(number(&report["process"]["cpu_ns"])) < 100_000_000, "{report:#}");

    let rover = Program::start("rover", &[]);
    let text = output_of(&["report", &rover.pid, "--duration", "0.1s", "--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(named(&report["counters"], "frames")["total"], 0);
    assert!(!report["findings"].to_string().contains("late"), "{:#}", report["findings"]);
}

#[test]
fn bad_options_are_refused_before_the_time_to_observe_begins() {
    let (pid, folder) = (std::process::id().to_string(), tempfile::tempdir().unwrap());
    let refusal = |more: &[&str]| error_of(&[&["report", &pid, "--duration", "1h"], more].concat());
    assert!(refusal(&["--tick-budget", "5"]).contains("needs a unit"));
    assert!(refusal(&["--tick-budget", "0ms"]).contains("every tick"));
    let missing = folder.path().join("missing/x");
    assert!(refusal(&["-o", missing.to_str().unwrap()]).contains("No such file or directory"));
    assert!(refusal(&["-o", folder.path().to_str().unwrap()]).contains("is a folder"));
    let recording = folder.path().join("run.pmon");
    std::fs::copy(RECORDING, &recording).unwrap();
    assert!(refusal(&["-o", recording.to_str().unwrap()]).contains("is a recording"));
}

#[test]
fn a_duration_needs_a_process() {
    assert!(error_of(&["report", RECORDING, "--duration", "1s"]).contains("--from"));
}

#[test]
fn ls_with_a_filter_lists_processes_without_a_probe() {
    let python = python();
    let is_listed = |arguments: &[&str]| {
        output_of(arguments).lines().any(|line| line.split_whitespace().next() == Some(&python.pid))
    };
    assert_eq!(
        [&["ls"][..], &["ls", "PYTHON"], &["ls", "no such name"]].map(is_listed),
        [false, true, false]
    );
}
