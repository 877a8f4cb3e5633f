//! How late ticks start, and which outliers survive a flood, on clocks that the program moves.

use crate::command::{error_of, number, output_of, profmon, report};
use crate::deadline::InTime;
use crate::program::{Program, path_of};
use profmon::target::reader_for;
use profmon_model::Model;
use serde_json::Value;
use std::process::Command;

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1_000_000;
const ON_TIME: (u64, u64) = (0, 50 * MICROSECOND);

/// Plays these ticks, each as how late it starts and how long it takes, in a loop of 1 kHz.
fn played(ticks: &[(u64, u64)]) -> Program {
    let mut program = Program::spawn(Command::new(path_of("scripted")).arg("periodic"));
    for (late_ns, ns) in ticks {
        program.tell(&format!("{late_ns} {ns}"));
    }
    assert_eq!(program.finish().code(), Some(1));
    program
}

/// Tick 100 starts 40 ms late and tick 200 starts 3 ms late. The other even ticks are 20 µs late.
fn two_late_starts() -> Program {
    let late_ns = |number: u64| match number {
        100 => 40 * MILLISECOND,
        200 => 3 * MILLISECOND,
        _ => (1 - number % 2) * 20 * MICROSECOND,
    };
    played(&(1..=1000).map(|number| (late_ns(number), ON_TIME.1)).collect::<Vec<_>>())
}

fn model_of(program: &Program) -> Model {
    let mut model = Model::default();
    model.apply(&reader_for(&program.pid).unwrap().read().unwrap());
    model
}

#[test]
fn a_report_and_a_recording_say_how_late_each_tick_started() {
    let program = two_late_starts();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("servo.pmon").display().to_string();
    output_of(&["record", &program.pid, "-o", &file]);
    for report in [program.report(), report(&file)] {
        let lane = &report["ticks"][0];
        assert_eq!([&lane["max_ns"], &lane["late_by_max_ns"]], [ON_TIME.1, 40 * MILLISECOND]);
        assert!(number(&lane["late_by_p99_ns"]).abs_diff(20 * MICROSECOND) < 400, "{lane:#}");
        assert_eq!([&lane["late_starts"], &lane["missed_periods"]], [2, 43]);
        let starts = lane["worst_starts"].as_array().unwrap();
        let figures = |tick: &Value| (number(&tick["number"]), number(&tick["late_by_ns"]));
        let first = [(100, 40 * MILLISECOND), (200, 3 * MILLISECOND), (2, 20 * MICROSECOND)];
        assert_eq!(starts[..3].iter().map(figures).collect::<Vec<_>>(), first);
        assert_eq!((starts.len(), figures(&lane["latest"])), (8, (1000, 20 * MICROSECOND)));
        assert!(lane["slowest"][0]["number"] == 1 && lane["slowest"][0]["late_by_ns"].is_null());
    }
    let text = output_of(&["report", &program.pid]);
    let first_tick = text.lines().skip_while(|line| !line.trim().starts_with('#'));
    let first_tick: String = first_tick.take(2).collect();
    assert!(first_tick.contains("#100 ") && first_tick.contains("40.0 ms late"), "{text}");
}

#[test]
fn check_and_prometheus_get_the_figure() {
    let program = two_late_starts();
    let status = |budget| {
        profmon(&["check", &program.pid, "--budget", budget]).output_in_time().status.code()
    };
    let budgets =
        ["tick.servo.late_by < 41ms", "tick.servo.late_by < 39ms", "tick.servo.late_by_p99 < 1ms"];
    assert_eq!(budgets.map(status), [0, 1, 0].map(Some));
    let page = output_of(&["export", &program.pid, "--format", "openmetrics"]);
    let bucket = |bound: &str| {
        let mut lines =
            page.lines().filter(|line| line.starts_with("profmon_tick_late_by_seconds"));
        let line = lines.find(|line| line.contains(&format!("thread=\"main\",le=\"{bound}\"")));
        line.unwrap().rsplit(' ').next().unwrap()
    };
    assert_eq!(["1e-07", "0.001", "0.03", "0.05"].map(bucket), ["499", "997", "998", "999"]);
}

#[test]
fn a_lane_without_a_period_has_no_figure() {
    let rover = Program::start("rover", &[]);
    let lane = &rover.report()["ticks"][0];
    assert!(lane["late_by_max_ns"].is_null() && lane["latest"]["late_by_ns"].is_null());
    assert_eq!(lane["worst_starts"], serde_json::json!([]));
    let message = error_of(&["check", &rover.pid, "--budget", "tick.control.late_by < 1ms"]);
    assert!(message.contains("period"), "{message}");
}

#[test]
fn a_flood_of_small_outliers_flushes_no_large_one_from_the_probe_or_the_monitor() {
    let large = [(40 * MILLISECOND, ON_TIME.1), (0, 990 * MICROSECOND)];
    let mut ticks = vec![ON_TIME; 20];
    ticks.extend(large.repeat(15));
    // The lane's ring goes round, so only the kept ticks are left of the start.
    ticks.extend([(0, 510 * MICROSECOND)].repeat(5000));
    let model = model_of(&played(&ticks));
    let lane = model.lanes.values().next().unwrap();
    assert!(lane.recent.iter().filter(|tick| tick.number < 1000).count() < 60);
    let kept: Vec<u64> = lane.late.iter().map(|tick| tick.number).collect();
    assert_eq!(kept[..30], (21..=50).collect::<Vec<_>>());
    assert_eq!(kept[64..], (5051 - 192..=5050).collect::<Vec<_>>());
}

#[test]
fn the_worst_tick_is_the_one_that_lost_the_most_time() {
    let worst = |odd: &[(u64, u64)]| {
        let model = model_of(&played(&[&[ON_TIME; 10], odd, &[ON_TIME; 10]].concat()));
        model.lanes.values().next().unwrap().worst().unwrap().number
    };
    let (slow, late) = ((0, 900 * MICROSECOND), |ns| (ns, ON_TIME.1));
    assert_eq!(worst(&[slow, ON_TIME, late(40 * MILLISECOND)]), 13);
    assert_eq!(worst(&[slow, ON_TIME, late(600 * MICROSECOND)]), 11);
    // A tick of 30 ms makes the next one late.
    assert_eq!(worst(&[(0, 30 * MILLISECOND), late(30 * MILLISECOND)]), 11);
}

#[test]
fn a_tick_that_finds_no_room_anywhere_counts_as_one_lost_tree() {
    let mut command = Command::new(path_of("scripted"));
    let mut program = Program::spawn(command.arg("large-trees").env("PROFMON_SIZE", "64KiB"));
    program.finish();
    let report = program.report();
    assert_eq!([&report["ticks"][0]["count"], &report["dropped"]["trees"]], [20, 20]);
}

#[test]
fn the_ticks_screen_shows_the_worst_start_and_w_opens_it() {
    let program = two_late_starts();
    let mut pty = crate::pty::Pty::profmon(&["attach", &program.pid]);
    pty.resize(200, 60);
    pty.shows("servo");
    let screen = pty.answers("3", "#200");
    assert!(screen.lines().any(|it| it.contains("#100") && it.contains("40.0 ms")), "{screen}");
    pty.answers("w", "› #100");
}
