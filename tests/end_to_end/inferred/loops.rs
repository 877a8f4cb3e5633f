//! A small event loop whose right answers are plain from its source.

use super::recorder::{NOBODY, Recorder, assert_calm, open_folder};
use crate::command::{PROFMON, error_of, number, output_of, profmon, succeed};
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_as_root};
use crate::program::Program;
use profmon::follow::{Followed, Sink};
use profmon::report::{Report, json};
use profmon_observer::{play, read_capture};
use std::process::Command;

/// `timeout` is that of the loop's `poll`, in milliseconds.
fn start(timeout: &str) -> Program {
    let workshop = Workshop::new();
    let path = workshop.compile("event_loop.c", &[""; 0]);
    let mut program = Program::spawn(as_user(NOBODY, path).arg(timeout));
    program.line();
    program
}

#[test]
fn a_saturated_loop_has_short_ticks_and_its_handlers_poll_is_a_stall() {
    isolated_as_root(|| {
        let mut program = start("0");
        let recorder = Recorder::start(Command::new(PROFMON), &program.pid, &[]);
        recorder.find_stall(&["look_up", "poll"], || program.step("stall").parse().unwrap());
        let lane = &recorder.report().unwrap()["ticks"][0];
        assert_eq!((&lane["name"], &lane["sampled"]), (&"serve".into(), &true.into()));
        assert!(number(&lane["p99_ns"]) < 1_000_000, "{lane:#}");
    });
}

#[test]
fn the_calls_of_a_function_are_ticks_with_a_budget() {
    isolated_as_root(|| {
        let mut program = start("10");
        let options = ["--tick", "handle", "--tick-budget", "250ms"];
        let recorder = Recorder::start(Command::new(PROFMON), &program.pid, &options);
        let tick = recorder.find_stall(&["look_up"], || program.step("stall").parse().unwrap());
        assert_eq!(tick["late"], true);
        let lane = &recorder.report().unwrap()["ticks"][0];
        assert_eq!((&lane["name"], number(&lane["budget_ns"])), (&"handle".into(), 250_000_000));
    });
}

#[test]
fn a_report_with_a_duration_times_a_function_and_an_even_loop_gives_no_finding() {
    isolated_as_root(|| {
        let program = start("10");
        let arguments = ["report", &program.pid, "--duration", "1s", "--tick", "handle", "--json"];
        let report: serde_json::Value = serde_json::from_str(&output_of(&arguments)).unwrap();
        assert_eq!(report["ticks"][0]["name"], "handle");
        assert_calm(&report);
        assert!(error_of(&["report", &program.pid, "--tick", "handle"]).contains("--duration"));
    });
}

#[test]
fn a_capture_plays_to_the_same_report_byte_for_byte() {
    isolated_as_root(|| {
        let (mut program, folder) = (start("10"), open_folder());
        let mut report = profmon(&["report", &program.pid, "--duration", "2s", "--json"]);
        (0..3).for_each(|_| program.tell("stall"));
        let live = succeed(report.env("PROFMON_CAPTURE", folder.path())).stdout;
        let steps = read_capture(&folder.path().join(format!("{}.capture", program.pid)));
        let mut followed = Followed::default();
        followed.forgets_the_past = true;
        play(steps.unwrap()).unwrap().iter().for_each(|update| followed.apply(0, update));
        let played = json::pretty(&Report::of(&followed.into_main_process())).unwrap();
        assert!(played.contains("\"serve\""), "{played}");
        assert_eq!(String::from_utf8(live).unwrap(), played);
    });
}

#[test]
fn a_misspelled_function_is_refused_with_the_nearest_name() {
    isolated_as_root(|| {
        let program = start("10");
        let error =
            error_of(&["record", &program.pid, "-o", "/dev/shm/none", "--tick", "look_upp"]);
        assert!(error.contains("the nearest are look_up,"), "{error}");
    });
}
