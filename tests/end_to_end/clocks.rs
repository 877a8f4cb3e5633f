//! Durations that are known exactly, and clocks that misbehave.

use crate::command::{named, number, output_of};
use crate::program::{Program, path_of};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;
use std::process::Command;

const MILLISECOND: u64 = 1_000_000;

/// Runs a case of the program `scripted` to its end.
pub fn played(arguments: &[&str], input: &[u64]) -> Program {
    let mut program = Program::spawn(Command::new(path_of("scripted")).args(arguments));
    for line in input {
        program.tell(&line.to_string());
    }
    assert_eq!(program.finish().code(), Some(1));
    program
}

fn figures<const COUNT: usize>(series: &Value, keys: [&str; COUNT]) -> [u64; COUNT] {
    keys.map(|key| number(&series[key]))
}

#[test]
fn percentiles_are_within_two_percent_of_a_sorted_list_and_the_rest_is_exact() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut durations: Vec<u64> =
        (0..3000).map(|_| u64::from(random.next_u32() >> (random.next_u32() % 26))).collect();
    let report = played(&["durations"], &durations).report();
    durations.sort_unstable();
    for list in ["ticks", "scopes", "intervals"] {
        let each = named(&report[list], "each");
        let exact = [3000, durations.iter().sum(), durations[0], durations[2999]];
        assert_eq!(figures(each, ["count", "total_ns", "min_ns", "max_ns"]), exact);
        for (key, rank) in [("p50_ns", 1500), ("p90_ns", 2700), ("p99_ns", 2970), ("p999_ns", 2997)]
        {
            let (found, exact) = (number(&each[key]), durations[rank - 1]);
            assert!(found.abs_diff(exact) <= exact / 50, "{list} {key}: {found} for {exact}");
        }
    }
}

#[test]
fn recursion_counts_its_time_once_and_self_time_leaves_out_what_is_inside() {
    for levels in [5, 200] {
        let report = played(&["recursion", &levels.to_string()], &[]).report();
        let times =
            |name| figures(named(&report["scopes"], name), ["count", "total_ns", "self_ns"]);
        assert_eq!(times("descend"), [levels, levels * 3 * MILLISECOND, levels * MILLISECOND]);
        assert_eq!(times("leaf"), [levels, levels * 2 * MILLISECOND, levels * 2 * MILLISECOND]);
    }
}

#[test]
fn a_tick_inside_a_full_one_has_its_own_scopes_and_marks() {
    let report = played(&["nested"], &[]).report();
    let [level, frame] = ["level", "frame"].map(|name| &named(&report["ticks"], name)["latest"]);
    let scopes = |tick: &Value| tick["scopes"].as_array().unwrap().clone();
    assert_eq!((scopes(frame).len(), number(&frame["scopes_left_out"])), (3, 0));
    assert_eq!(frame["marks"], serde_json::json!(["frame 20"]));
    assert!(scopes(level).iter().all(|scope| scope["name"] == "load"));
    assert_eq!(scopes(level).len() as u64 + number(&level["scopes_left_out"]), 20 * 104);
    assert_eq!(report["findings"][0], "The process is dead (exit status 1), with no scope open.");
}

#[test]
fn intervals_without_elements_or_cycles_count_but_leave_the_cost_per_element_alone() {
    let report = played(&["elements"], &[]).report();
    let [parse, empty] = ["parse", "empty"].map(|name| named(&report["intervals"], name));
    assert_eq!(figures(parse, ["count", "total_ns", "min_ns", "elements"]), [4, 3500, 0, 30]);
    let cycles = 3000.0 / report["process"]["ns_per_cycle"].as_f64().unwrap();
    assert_eq!(parse["cycles_per_1000_elements"], cycles as u64 * 1000 / 30);
    assert_eq!(figures(empty, ["count", "max_ns", "elements"]), [1, 0, 0]);
    assert!(empty["cycles_per_1000_elements"].is_null());
}

#[test]
fn a_counter_that_passes_the_top_stays_there_and_says_so() {
    let report = played(&["overflow"], &[]).report();
    for (name, total) in [("alone", u64::MAX), ("together", u64::MAX), ("short", u64::MAX - 1)] {
        assert_eq!(named(&report["counters"], name)["total"], total, "{name}");
        let finding = format!("Counter {name} has reached its top");
        assert_eq!(crate::host::finds(&report, &finding), total == u64::MAX, "{name}");
    }
}

/// These tests need a CPU on which a program can trap and answer its own reads of the cycle
/// counter.
#[cfg(target_arch = "x86_64")]
mod counter {
    use super::*;
    use crate::command::report;
    use profmon::target::reader_for;

    const HOUR: u64 = 3_600_000 * MILLISECOND;

    #[test]
    fn a_step_back_is_taken_as_zero_and_counted() {
        let report = played(&["step-back"], &[]).report();
        for (list, name) in [("ticks", "frame"), ("scopes", "draw"), ("intervals", "wait")] {
            let found = figures(named(&report[list], name), ["count", "min_ns", "max_ns"]);
            assert_eq!([found[0], found[1], (found[2] + 500) / 1000], [100, 0, 5000], "{name}");
        }
        assert_eq!(report["dropped"]["clock_steps"], 3);
    }

    #[test]
    fn a_jump_or_a_restart_changes_no_duration_and_a_suspend_is_a_gap() {
        for (case, asleep_ns) in [("jump", 0), ("restart", HOUR)] {
            let program = played(&[case], &[]);
            let frame = &program.report()["ticks"][0];
            let found = figures(frame, ["count", "min_ns", "max_ns"]);
            assert_eq!(found, [200, 5 * MILLISECOND, 5 * MILLISECOND], "{case}");
            let update = reader_for(&program.pid).unwrap().read().unwrap();
            let ticks = &update.ticks.values().next().unwrap().0;
            for pair in ticks.windows(2) {
                let gap = 10 * MILLISECOND + if pair[1].number == 101 { asleep_ns } else { 0 };
                assert_eq!((pair[1].start_ns - pair[0].start_ns).0, gap, "{case} {pair:?}");
            }
        }
    }

    #[test]
    fn a_ticks_time_of_day_matches_the_programs_log_through_drift_and_a_step_of_a_year() {
        let mut program = played(&["drift"], &[]);
        let logged: [i128; 2] = [program.line(), program.line()].map(|line| line.parse().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("drift.pmon").display().to_string();
        output_of(&["record", &program.pid, "-o", &file]);
        for report in [program.report(), report(&file)] {
            let slowest = report["ticks"][0]["slowest"].as_array().unwrap();
            for (tick_number, logged_ns) in [461, 562].into_iter().zip(logged) {
                let tick = slowest.iter().find(|tick| tick["number"] == tick_number).unwrap();
                let time: jiff::Timestamp = tick["time"].as_str().unwrap().parse().unwrap();
                assert!((time.as_nanosecond() - logged_ns).abs() < 1_000_000, "{tick}");
            }
            assert!((HOUR..HOUR + HOUR / 100).contains(&number(&report["process"]["wall_ns"])));
        }
    }

    #[test]
    fn extreme_numbers_neither_wrap_nor_leave_their_order() {
        let program = played(&["extremes"], &[]);
        let report = program.report();
        for list in ["ticks", "scopes", "intervals"] {
            let extreme = named(&report[list], "extreme");
            let keys = ["min_ns", "p50_ns", "p90_ns", "p999_ns", "max_ns", "total_ns"];
            let found = figures(extreme, keys);
            assert!(found.is_sorted() && found[0] == 0 && found[4] >= 1 << 62, "{list} {found:?}");
            assert!(found[1].abs_diff(720 * HOUR) < 720 * HOUR / 50, "{list} {found:?}");
        }
        assert_eq!(report["intervals"][0]["elements"], u64::MAX);
        let value = |name| &named(&report["gauges"], name)["value"];
        assert_eq!(
            ["lowest", "negative", "zero", "highest"].map(value),
            [i64::MIN, -5, 0, i64::MAX]
        );
        assert!(value("nan").is_null() && value("infinite").is_null());
        assert!(output_of(&["report", &program.pid]).contains("NaN"));
    }
}
