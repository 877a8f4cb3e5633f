//! The threads and the limits of a process that has no probe.

use crate::command::{error_of, named, number, output_of, wait_for};
use crate::program::Program;
use serde_json::Value;
use std::process::Command;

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
    assert!(spinner["state"] == "running" && number(&spinner["written_bytes"]) == 6, "{spinner:#}");
    let descriptors = named(&report["limits"], "descriptors");
    let open = std::fs::read_dir(format!("/proc/{}/fd", python.pid)).unwrap().count();
    assert_eq!([&descriptors["used"], &descriptors["limit"]], [open, 64]);
    let finding = format!("Close to a limit: descriptors {open} of 64");
    assert!(report["findings"].to_string().contains(&finding));
}

#[test]
fn a_duration_needs_a_process() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1/recording.pmon");
    assert!(error_of(&["report", file, "--duration", "1s"]).contains("--from"));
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
