//! Missing data never reads as "nothing wrong".

use crate::clocks::played;
use crate::command::table;
use crate::command::{error_of, named, number, output_of, report, wait_for};
use crate::gate::check;
use crate::program::{Program, path_of};
use crate::recording::{catch_up, record, scratch_file};
use jiff::{SignedDuration, Timestamp};
use profmon_units::WallTime;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::process::Command;

const MILLISECOND: u64 = 1_000_000;

fn signal(program: &Program, signal: Signal) {
    kill_process(Pid::from_child(&program.child), signal).unwrap();
}

fn stop(program: &Program) {
    signal(program, Signal::STOP);
    wait_for("the stop", || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", program.pid)).unwrap();
        stat.contains(") T ").then_some(())
    });
}

/// Returns the time at which that much has passed.
fn let_pass(milliseconds: i64) -> Timestamp {
    let end = Timestamp::now() + SignedDuration::from_millis(milliseconds);
    wait_for("the clock", || Some(Timestamp::now()).filter(|now| *now > end))
}

fn report_with(file: &str, range: &[&str]) -> Value {
    serde_json::from_str(&output_of(&[&["report", file, "--json"], range].concat())).unwrap()
}

#[test]
fn one_long_duration_is_a_finding_without_any_budget() {
    let mut durations = vec![MILLISECOND; 200];
    durations[120] = 150 * MILLISECOND;
    let findings = played(&["durations"], &durations).report()["findings"].to_string();
    for subject in ["each on main", "The interval each"] {
        let words = format!("{subject} took 150 ms (usually 1.01 ms)");
        assert!(findings.contains(&words), "{findings}");
    }
    assert!(!findings.contains("The scope each"), "it is a part of the tick: {findings}");
    let steady = played(&["durations"], &[100 * MILLISECOND, 150 * MILLISECOND].repeat(50));
    assert!(!steady.report()["findings"].to_string().contains("(usually "));
}

#[test]
fn a_stopped_recorder_leaves_a_gap_that_every_reader_knows_of() {
    let (_folder, file) = scratch_file();
    let mut rover = Program::start("rover", &[]);
    let mut recorder = record(&rover.pid, file.as_ref());
    let before = catch_up(&file);
    stop(&recorder);
    let early = let_pass(300).to_string();
    rover.step("again");
    let late = let_pass(1500).to_string();
    signal(&recorder, Signal::CONT);
    catch_up(&file);
    rover.step("again");
    assert!(rover.finish().success() && recorder.finish().success());

    let whole = report(&file);
    let holds = |gap: &Value| {
        gap["from"].as_str() < Some(&early) && gap["to"].as_str() >= Some(&late[..19])
    };
    assert!(whole["gaps"].as_array().unwrap().iter().any(holds), "{:#}", whole["gaps"]);
    assert!(whole["findings"].to_string().contains("Nobody was reading for"));
    let ticks =
        |range: &[&str]| named(&report_with(&file, range)["ticks"], "control")["count"].clone();
    assert_eq!([ticks(&[]), ticks(&["--from", &before])], [300, 200]);
    assert_eq!(ticks(&["--from", &late]), 100, "the round in the gap is before this range");
    assert_eq!(ticks(&["--from", &early, "--to", &late]), Value::Null);

    for range in [
        &["--from", &early, "--to", &late][..],
        &["--from", &before, "--to", &late],
        &["--from", &early],
    ] {
        let command = [&["check", &file, "-b", "tick.control.count<150"], range].concat();
        assert!(error_of(&command).contains("nobody was reading"), "{range:?}");
        assert_ne!(report_with(&file, range)["gaps"], serde_json::json!([]), "{range:?}");
    }
    let (status, text) = check(&file, &["tick.control.count==300"]);
    assert!(status == 0 && text.contains("Nobody was reading"), "{text}");

    let longest_gap = table(&file, &[]).into_iter().filter(|row| row["kind"] == "gap");
    let longest_gap = longest_gap.map(|row| row["duration_ns"].parse::<u64>().unwrap()).max();
    assert!(longest_gap > Some(1800 * MILLISECOND));
    for (format, words) in [
        ("chrome", r#""cat":"gap""#),
        ("hdr", "#Nobody was"),
        ("openmetrics", "gap_seconds_total{"),
    ] {
        assert!(output_of(&["export", &file, "--format", format]).contains(words), "{format}");
    }
    assert!(output_of(&["diff", &file, &file]).contains("Nobody was reading"));
}

#[test]
fn a_stopped_target_says_so_first_and_the_recording_remembers_it() {
    let (_folder, file) = scratch_file();
    let mut rover = Program::start("rover", &[]);
    let mut recorder = record(&rover.pid, file.as_ref());
    let before = catch_up(&file);
    stop(&rover);
    assert_eq!(rover.report()["process"]["stopped_by"], "signal");
    let text = output_of(&["report", &rover.pid]);
    assert!(text.lines().next().unwrap().contains("stopped by a signal since before "), "{text}");
    assert!(
        text.contains("Findings\n  The process is stopped by a signal. Its last tick ended at"),
        "{text}"
    );
    assert!(check(&rover.pid, &["tick.control.count>0"]).1.contains("is stopped"));
    catch_up(&file);
    assert!(report(&file)["findings"][0].as_str().unwrap().contains("stopped by a signal since"));

    signal(&rover, Signal::CONT);
    assert_eq!(rover.report()["process"]["stopped_by"], Value::Null);
    assert!(rover.finish().success() && recorder.finish().success());
    let whole = report(&file);
    assert!(whole["findings"].to_string().contains("was stopped by a signal for"), "{whole:#}");
    assert_eq!(whole["stops"].as_array().unwrap().len(), 1);
    assert_eq!(report_with(&file, &["--to", &before])["stops"], serde_json::json!([]));
    assert_eq!(table(&file, &[]).iter().filter(|row| row["kind"] == "stop").count(), 1);
}

#[test]
fn a_budget_that_lost_data_could_break_does_not_pass() {
    let mut command = Command::new(path_of("scripted"));
    let mut program = Program::spawn(command.arg("crowded").env("PROFMON_SIZE", "256KiB"));
    program.finish();
    let report = program.report();
    let (calls, lost) =
        (number(&named(&report["scopes"], "work")["count"]), number(&report["dropped"]["events"]));
    assert!(calls > 0 && lost > 0, "{report:#}");
    let status = |budget: &str| check(&program.pid, &[budget]).0;
    let (unsure, text) = check(&program.pid, &["scope.work.max<1s"]);
    assert!(
        unsure == 2 && text.contains("UNSURE") && text.contains("raise PROFMON_SIZE"),
        "{text}"
    );
    assert_eq!(status(&format!("scope.work.count<={calls}")), 2);
    assert_eq!(status(&format!("scope.work.count>={calls}")), 0, "more calls cannot break it");
    assert_eq!(status("scope.work.max<1us"), 1, "no loss can mend it");
    assert_eq!(status("process.wall>0"), 0);
}

#[test]
fn a_tick_that_hangs_does_not_pass_a_limit_on_the_longest() {
    let victim = Program::start("victim", &["1"]);
    let longest = number(&named(&victim.report()["ticks"], "control")["max_ns"]);
    let budget = format!("tick.control.max<={longest}ns");
    let text = wait_for("the open tick to be the longest", || {
        let (status, text) = check(&victim.pid, &[&budget]);
        (status == 2).then_some(text)
    });
    assert!(text.contains("one tick has not ended after"), "{text}");
}

#[test]
fn a_time_of_day_far_from_the_target_is_an_error() {
    let rover = Program::start("rover", &[]);
    let long_ago = Timestamp::now() - SignedDuration::from_hours(13);
    let time = WallTime(long_ago.as_nanosecond() as i64).format("%H:%M");
    let error = error_of(&["report", &rover.pid, "--from", &time]);
    assert!(error.contains("the target covers") && error.contains("`30s`"), "{error}");
}
