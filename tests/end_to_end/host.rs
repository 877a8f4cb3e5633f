//! The host runs on whatever it does to the probe, and what is lost is counted.

use crate::command::{named, number};
use crate::deadline::InTime;
use crate::isolation::{isolated, isolated_if_possible};
use crate::post_mortem::open_on;
use crate::program::{Program, path_of, segments_of};
use serde_json::Value;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// Returns the command for one case of the program `host`.
pub fn host(arguments: &[&str]) -> Command {
    let mut command = Command::new(path_of("host"));
    command.args(arguments);
    command
}

pub fn total(report: &Value, counter: &str) -> u64 {
    number(&named(&report["counters"], counter)["total"])
}

/// Returns the count of `name` in one of the report's lists, summed over all threads.
pub fn count(report: &Value, list: &str, name: &str) -> u64 {
    let rows = report[list].as_array().unwrap().iter().filter(|row| row["name"] == name);
    rows.map(|row| number(&row["count"])).sum()
}

pub fn finds(report: &Value, words: &str) -> bool {
    report["findings"].as_array().unwrap().iter().any(|it| it.as_str().unwrap().contains(words))
}

/// Returns the size of the program's private memory plus that of its segment.
fn memory_bytes(program: &Program) -> u64 {
    let process = procfs::process::Process::new(program.pid.parse().unwrap()).unwrap();
    let segment = segments_of(&program.pid)[0].metadata().unwrap();
    process.status().unwrap().rssanon.unwrap() * 1024 + segment.blocks() * 512
}

#[test]
fn caught_panics_close_their_scopes_and_are_forgotten() {
    let report = Program::start("host", &["caught-panics"]).report();
    let counts = [("ticks", "request"), ("scopes", "handle"), ("scopes", "clean up")];
    assert_eq!(counts.map(|(list, name)| count(&report, list, name)), [100; 3]);
    assert_eq!(count(&report, "intervals", "wait"), 100);
    assert_eq!(open_on(&report, "main"), "idle");
    assert!(!finds(&report, "panicked") && report["dropped"]["misnested"] == 0);
}

#[test]
fn leaked_and_misordered_guards_end_with_the_scope_around_them_and_are_counted() {
    let report = Program::start("host", &["leaks"]).report();
    assert_eq!(["outer", "inner", "leaked"].map(|name| count(&report, "scopes", name)), [100; 3]);
    assert_eq!(["frame", "leaked tick"].map(|name| count(&report, "ticks", name)), [100; 2]);
    assert_eq!(report["dropped"]["misnested"], 400);
    assert_eq!(open_on(&report, "main"), "");
}

#[test]
fn a_scope_over_an_await_in_two_tasks_is_counted_with_advice() {
    let report = Program::start("host", &["tasks"]).report();
    assert_eq!(count(&report, "scopes", "request"), 2);
    assert!(finds(&report, "across an await or a switch of fibers, use interval!"));
}

#[test]
fn a_million_names_share_one_row_in_flat_memory_and_leave_room_for_a_fixed_one() {
    let mut host = Program::start("host", &["names"]);
    let before = memory_bytes(&host);
    host.step("");
    assert!(memory_bytes(&host) < before + (1 << 20));
    let report = host.report();
    assert_eq!([count(&report, "scopes", "fixed"), count(&report, "ticks", "fixed tick")], [3, 3]);
    let scopes = report["scopes"].as_array().unwrap();
    let calls: u64 = scopes.iter().map(|scope| number(&scope["count"])).sum();
    assert_eq!(calls, 16 * 5000 + 995_000 + 3);
    assert_eq!(count(&report, "scopes", "(other names)"), report["dropped"]["names"]);
    assert!(scopes.len() <= 4096 + 2 && finds(&report, "overflow row"));
}

#[test]
fn past_each_cap_the_totals_hold_and_the_rest_is_counted() {
    let report = Program::start("host", &["caps"]).report();
    assert_eq!(count(&report, "scopes", "deep"), 4159);
    assert_eq!(report["dropped"]["deep_scopes"], 5000 - 4159);
    assert_eq!(count(&report, "scopes", "small"), 10_000);
    let wide = &named(&report["ticks"], "wide")["latest"];
    let kept = wide["scopes"].as_array().unwrap();
    assert!(kept.len() >= 256 && kept.last().unwrap()["name"] == "stall");
    assert_eq!(kept.len() as u64 + number(&wide["scopes_left_out"]), 10_001);
    assert_eq!(total(&report, &format!("{}…e1fb2f65", "日".repeat(63))), 1);
    assert_eq!(report["marks"][0]["text"], "é".repeat(60));
}

#[test]
fn a_hundred_thousand_short_threads_give_exact_totals_and_no_growth() {
    let mut host = Program::start("host", &["short-threads"]);
    // Each thread waits its turn for a CPU, so on a busy machine one deadline would not do for all.
    let run = |host: &mut Program, thousands| (0..thousands).for_each(|_| drop(host.step("1000")));
    run(&mut host, 20);
    let before = memory_bytes(&host);
    run(&mut host, 80);
    // Memory may grow a little, because each lane's ring fills and rare durations need new buckets.
    assert!(memory_bytes(&host) < before + (1 << 20), "{before}, {}", memory_bytes(&host));
    let report = host.report();
    let counts = [count(&report, "ticks", "job"), count(&report, "scopes", "step")];
    assert_eq!((counts, total(&report, "jobs")), ([100_000; 2], 100_000));
    assert!(report["threads"].as_array().unwrap().len() <= 40);
    assert!(number(&report["heap"]["live_bytes"]) < 10_000);
}

#[test]
fn probes_work_in_thread_local_destructors_and_after_main() {
    isolated_if_possible(|| {
        let mut host = Program::spawn(&mut host(&["destructors"]));
        assert_eq!(host.finish().code(), Some(7));
        let report = host.report();
        assert_eq!(total(&report, "jobs"), 22);
        assert_eq!(named(&report["gauges"], "jobs")["value"], 22);
        // After the probe has seen a thread's end, its tick, scope and mark are lost.
        assert_eq!([count(&report, "ticks", "job"), count(&report, "scopes", "step")], [12, 12]);
        assert_eq!(report["dropped"]["reentrant"], 30);
    });
}

#[test]
fn a_signal_handler_that_interrupts_the_probe_loses_only_what_is_counted() {
    let mut host = Program::spawn(&mut host(&["signals"]));
    let line = host.line();
    let (rounds, signals) = line.split_once(' ').unwrap();
    let [rounds, signals]: [u64; 2] = [rounds, signals].map(|text| text.parse().unwrap());
    let report = host.report();
    assert_eq!(total(&report, "shared"), rounds + signals);
    assert_eq!(named(&report["gauges"], "shared")["value"], rounds + signals);
    let own = [("ticks", "loop"), ("scopes", "in loop"), ("intervals", "in loop")];
    assert_eq!(own.map(|(list, name)| count(&report, list, name)), [rounds; 3]);
    assert_eq!(count(&report, "scopes", "in handler"), signals);
    // A handler that finds the probe busy loses its tick, its interval and its mark.
    let lost = number(&report["dropped"]["reentrant"]) / 3;
    let kept = [count(&report, "ticks", "handler"), count(&report, "intervals", "in handler")];
    assert!(lost > 0 && kept == [signals - lost; 2], "{kept:?} and {lost} of {signals}");
    assert_eq!(
        (open_on(&report, "main"), &report["dropped"]["misnested"]),
        (String::new(), &0.into())
    );
}

#[test]
fn a_signal_handler_may_interrupt_the_making_of_a_segment() {
    isolated(|| assert!(host(&["signals-at-first-use"]).status_in_time().success()));
}
