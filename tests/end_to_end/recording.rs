//! `record`, and what reads its files.

use crate::command::{
    PROFMON, error_of, named, number, output_of, profmon, report, table, wait_for,
};
use crate::deadline::InTime;
use crate::program::Program;
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// Returns once the recording has begun.
pub fn record(pid: &str, file: &Path) -> Program {
    let recorder = Program::spawn(&mut profmon(&["record", pid, "-o", file.to_str().unwrap()]));
    wait_for("the first block", || report_so_far(file));
    recorder
}

fn report_so_far(file: &Path) -> Option<Value> {
    let output = profmon(&["report", file.to_str().unwrap(), "--json"]).output_in_time();
    serde_json::from_slice(&output.stdout).ok()
}

pub fn scratch_file() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.pmon").to_str().unwrap().to_owned();
    (folder, file)
}

/// Waits until the file reaches past the present, and returns a time that lies between the two.
pub fn catch_up(file: &str) -> String {
    let later = |than: jiff::Timestamp| {
        wait_for("a later update", || {
            let process = report_so_far(file.as_ref())?["process"].take();
            let from: jiff::Timestamp = process["from"].as_str()?.parse().ok()?;
            let end = from + std::time::Duration::from_nanos(number(&process["wall_ns"]));
            (end > than + jiff::SignedDuration::from_millis(10)).then_some(jiff::Timestamp::now())
        })
    };
    let between = later(jiff::Timestamp::now());
    later(between);
    between.to_string()
}

/// A recording of `rover` from its first pause to its exit.
pub struct Rounds {
    pub file: String,
    /// A time in the pause after each round but the last.
    pub pauses: Vec<String>,
    _folder: TempDir,
}

impl Rounds {
    pub fn record(rounds: usize) -> Self {
        let (folder, file) = scratch_file();
        let mut rover = Program::start("rover", &[]);
        let mut recorder = record(&rover.pid, file.as_ref());
        let mut pauses = Vec::new();
        for _ in 1..rounds {
            pauses.push(catch_up(&file));
            rover.step("again");
        }
        assert!(rover.finish().success() && recorder.finish().success());
        Self { file, pauses, _folder: folder }
    }
}

#[test]
fn a_recording_begins_with_the_history_and_ends_with_the_target() {
    let report = report(&Rounds::record(2).file);
    assert_eq!(report["process"]["state"], "exited");
    let lane = named(&report["ticks"], "control");
    assert_eq!(lane["count"], 200);
    let slowest = lane["slowest"].as_array().unwrap();
    assert!([40, 140].iter().all(|number| slowest.iter().any(|tick| tick["number"] == *number)));
}

#[test]
fn a_range_has_its_own_totals_and_ticks() {
    let Rounds { file, pauses, _folder } = Rounds::record(3);
    let (from, to) = (["--from", &pauses[0]], ["--to", &pauses[1]]);
    for (range, ticks) in
        [(from.to_vec(), 101..=300), (to.to_vec(), 1..=200), ([from, to].concat(), 101..=200)]
    {
        let text = output_of(&[&["report", &file, "--json"], &range[..]].concat());
        let report: Value = serde_json::from_str(&text).unwrap();
        let (lane, count) = (named(&report["ticks"], "control"), ticks.clone().count());
        assert_eq!([&lane["count"], &named(&report["counters"], "frames")["total"]], [count; 2]);
        assert_eq!(lane["latest"]["number"], *ticks.end());
        assert!(
            lane["slowest"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| ticks.contains(&number(&it["number"])))
        );
        assert_eq!(number(&report["heap"]["peak_bytes"]) >= 64 << 20, ticks.contains(&1));
    }
    assert!(
        error_of(&["report", &file, "--from", &pauses[1], "--to", &pauses[0]]).contains("covers")
    );
}

#[test]
fn a_range_of_a_process_has_ticks_and_no_made_up_totals() {
    let rover = Program::start("rover", &[]);
    let time = named(&rover.report()["ticks"], "control")["latest"]["time"].clone();
    let text = output_of(&["report", &rover.pid, "--json", "--to", time.as_str().unwrap()]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let lane = named(&report["ticks"], "control");
    assert!(lane["count"].is_null() && named(&report["counters"], "frames")["total"].is_null());
    assert!((99..=100).contains(&number(&lane["latest"]["number"])));
}

#[test]
fn the_report_of_a_recording_equals_that_of_its_process() {
    let (_folder, file) = scratch_file();
    let mut rover = Program::start("rover", &[]);
    // The observer would add what a later reader of the segment cannot know.
    let mut recorder =
        Program::spawn(&mut profmon(&["record", &rover.pid, "-o", &file, "--no-observe"]));
    wait_for("the first block", || report_so_far(file.as_ref()));
    // Until the probe has had this long to measure the counter's rate, a monitor uses its own.
    std::thread::sleep(std::time::Duration::from_millis(100));
    rover.step("again");
    // A dead process no longer changes, so both readers see the same data.
    rover.kill();
    assert!(recorder.finish().success());
    let (replayed, live) = (report(&file), rover.report());
    assert_eq!(replayed["process"]["state"], "died");
    for part in ["heap", "counters", "gauges", "scopes", "intervals", "ticks", "dropped"] {
        assert_eq!(replayed[part], live[part], "{part}");
    }
}

#[test]
fn a_recorder_under_nohup_outlasts_a_hang_up() {
    use rustix::process::{Pid, Signal, kill_process};
    let ((_folder, file), mut rover) = (scratch_file(), Program::start("rover", &[]));
    let mut nohup = std::process::Command::new("nohup");
    let mut recorder = Program::spawn(nohup.args([PROFMON, "record", &rover.pid, "-o", &file]));
    let size = || std::fs::metadata(&file).map_or(0, |about| about.len());
    wait_for("the recording", || (size() > 0).then_some(()));
    kill_process(Pid::from_child(&recorder.child), Signal::HUP).unwrap();
    catch_up(&file);
    rover.step("again");
    rover.kill();
    assert!(recorder.finish().success());
    assert_eq!(named(&report(&file)["ticks"], "control")["count"], 200);
}

#[test]
fn a_recorder_ends_cleanly_when_asked_and_leaves_a_note_when_killed() {
    use rustix::process::{Pid, Signal, kill_process};
    let mut rover = Program::start("rover", &[]);
    for (round, signal) in (2..).zip([Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL]) {
        let (_folder, file) = scratch_file();
        let mut recorder = record(&rover.pid, file.as_ref());
        rover.step("again");
        if signal == Signal::KILL {
            catch_up(&file);
        }
        kill_process(Pid::from_child(&recorder.child), signal).unwrap();
        let is_clean = recorder.finish().success();
        let report = report(&file);
        assert_eq!(named(&report["ticks"], "control")["count"], round * 100);
        let has_note = report["findings"].to_string().contains("was not closed");
        assert_eq!((is_clean, has_note), (signal != Signal::KILL, signal == Signal::KILL));
    }
}

#[test]
fn a_full_disk_is_an_error_and_what_was_written_opens() {
    let ((_folder, file), mut rover) = (scratch_file(), Program::start("rover", &[]));
    // To a writer, a limit on the file's size is a disk that fills in the middle of a block.
    let script = r#"ulimit -f 64; exec "$0" record "$1" -o "$2" 2>&1"#;
    let mut recorder =
        Program::spawn(Command::new("sh").args(["-c", script, PROFMON, &rover.pid, &file]));
    recorder.line();
    let status = wait_for("the disk to fill", || {
        rover.step("again");
        recorder.child.try_wait().unwrap()
    });
    assert_eq!(status.code(), Some(2));
    assert!(recorder.line().contains("what it holds so far can be opened"));
    let report = report(&file);
    assert!(number(&named(&report["ticks"], "control")["count"]) >= 100);
    assert!(report["findings"].to_string().contains("was not closed"));
}

#[test]
fn a_recording_is_private_and_overwrites_nothing_unasked() {
    let ((_folder, file), rover) = (scratch_file(), Program::start("rover", &[]));
    let command = ["record", &rover.pid, "-o", &file, "--duration", "0s"];
    let mode = || std::fs::metadata(&file).unwrap().permissions().mode() & 0o777;
    output_of(&command);
    assert_eq!(mode(), 0o600);
    let before = std::fs::read(&file).unwrap();
    assert!(error_of(&command).contains("--force"));
    assert!(error_of(&["report", &file, "-o", &file]).contains("is a recording"));
    assert_eq!(std::fs::read(&file).unwrap(), before);

    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    output_of(&[&command[..], &["--force"]].concat());
    assert!(mode() == 0o600 && std::fs::read(&file).unwrap() != before);
    let segment = crate::program::segments_of(&rover.pid).remove(0);
    let message = error_of(&["record", &rover.pid, "-o", segment.to_str().unwrap(), "--force"]);
    assert!(message.contains("is a segment"), "{message}");
}

#[test]
fn a_file_that_is_no_recording_gets_a_message() {
    let (folder, file) = scratch_file();
    assert!(error_of(&["report", &file]).contains("No such file"));
    for (content, expected) in [("", "is empty"), ("{}", "is not a profmon recording")] {
        std::fs::write(&file, content).unwrap();
        assert!(error_of(&["report", &file]).contains(expected));
    }
    assert!(error_of(&["report", folder.path().to_str().unwrap()]).contains("not a regular file"));
}

#[test]
fn sixty_real_ticks_among_millions_of_empty_ones_are_all_recorded() {
    let ((_folder, file), mut spinner) = (scratch_file(), Program::start("spinner", &[]));
    // The probe keeps 32 unusual ticks, so the recorder needs a CPU twice a second. Root can see to that.
    let _ = rustix::process::setpriority_process(None, -15);
    let mut recorder = record(&spinner.pid, file.as_ref());
    let count: u64 = spinner.step("go").parse().unwrap();
    assert!(spinner.finish().success() && recorder.finish().success());
    let rows = table(&file, &[]);
    let rows_of = |kind, name| {
        rows.iter().filter(|it| it["kind"] == kind && it["name"] == name).count() as u64
    };
    assert_eq!(rows_of("scope", "real"), 60);
    let report = report(&file);
    assert_eq!(named(&report["ticks"], "poll")["count"], count);
    assert_eq!(rows_of("tick", "poll") + number(&report["dropped"]["overwritten_ticks"]), count);
}
