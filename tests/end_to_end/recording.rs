//! `record`, and what reads its files.

use crate::command::{named, profmon, report, wait_for};
use crate::program::Program;
use serde_json::Value;
use std::path::Path;

/// Returns once the recording has begun.
pub fn record(pid: &str, file: &Path) -> Program {
    let recorder = Program::spawn(&mut profmon(&["record", pid, "-o", file.to_str().unwrap()]));
    wait_for("the first block", || report_so_far(file));
    recorder
}

fn report_so_far(file: &Path) -> Option<Value> {
    let output = profmon(&["report", file.to_str().unwrap(), "--json"]).output().unwrap();
    serde_json::from_slice(&output.stdout).ok()
}

#[test]
fn a_recording_begins_with_the_history_and_ends_with_the_target() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rover.pmon");
    let mut rover = Program::start("rover", &[]);
    let mut recorder = record(&rover.pid, &file);
    rover.step("again");
    assert!(rover.finish().success() && recorder.finish().success());
    let report = report(file.to_str().unwrap());
    assert_eq!(report["process"]["state"], "exited");
    let lane = named(&report["ticks"], "control");
    assert_eq!(lane["count"], 200);
    let slowest = lane["slowest"].as_array().unwrap();
    assert!([40, 140].iter().all(|number| slowest.iter().any(|tick| tick["number"] == *number)));
}
