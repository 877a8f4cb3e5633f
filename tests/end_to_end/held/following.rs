//! Censuses over time: the finding, the screen, `diff` and `watch`.

use super::leaker::{Leaker, PYTHON_LEAKS, is_near, native_leaks};
use crate::cgroup::Cgroup;
use crate::command::{PROFMON, number, output_of, profmon, report, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::isolation::{is_root, isolated_with_users, skip};
use crate::program::Program;
use crate::pty::Pty;
use crate::pythons::SYSTEM_PYTHON;
use profmon::recording::folder::incidents_in;
use serde_json::Value;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The report of a recording that is still being written.
fn so_far(path: &str) -> Option<Value> {
    serde_json::from_slice(&profmon(&["report", path, "--json"]).output_in_time().stdout).ok()
}

/// Lets the program leak this many items twice a second, until the recording has such a finding.
fn leak_until(program: &mut Program, items: &str, path: &str, words: &str) -> String {
    let mut shown = Value::Null;
    wait_for(words, || {
        program.step(items);
        std::thread::sleep(Duration::from_millis(500));
        let findings = so_far(path)?["findings"].take();
        if std::mem::replace(&mut shown, findings.clone()) != findings {
            eprintln!("{findings:#}");
        }
        let mut findings = findings.as_array()?.iter().filter_map(Value::as_str);
        findings.find(|it| it.contains(words)).map(str::to_owned)
    })
}

fn record(pid: &str, path: &str) -> Program {
    Program::spawn(profmon(&["record", pid, "-o", path]).stderr(Stdio::null()))
}

#[test]
fn steady_growth_starts_censuses_and_the_finding_has_the_owner_and_the_line() {
    isolated_with_users(|| {
        let (workshop, mut leaker) = (Workshop::new(), Leaker::native("chain", 100));
        let path = workshop.path("chain.pmon");
        let _monitor = record(&leaker.program.pid, &path);
        let finding = leak_until(&mut leaker.program, "2000", &path, "% of that is held by");
        for part in ["Memory grew by ", "`newest` (leaks): ", " more each minute."] {
            assert!(finding.contains(part), "{finding}");
        }
        let report = so_far(&path).unwrap();
        assert!(report["memory"]["held"][0]["growth_bytes"].as_i64().unwrap() > 2 << 20);
        if report["memory"]["growth"][0]["stack"][0].is_string() {
            leak_until(&mut leaker.program, "2000", &path, "each minute. It is allocated in ");
        }
    });
}

#[test]
fn growing_fragmentation_is_not_called_a_leak() {
    isolated_with_users(|| {
        let (workshop, mut leaker) = (Workshop::new(), Leaker::native("fragments", 10));
        let path = workshop.path("fragments.pmon");
        let _monitor = record(&leaker.program.pid, &path);
        let finding = leak_until(&mut leaker.program, "60", &path, "(fragmentation)");
        assert!(
            finding.contains("That is not live memory") && !finding.contains("held by"),
            "{finding}"
        );
        let census = &so_far(&path).unwrap()["memory"]["census"];
        assert!(number(&census["free_bytes"]) > 10 * number(&census["live_bytes"]), "{census:#}");
    });
}

#[test]
fn under_run_a_python_programs_finding_has_the_owner() {
    isolated_with_users(|| {
        let workshop = Workshop::new();
        let path = workshop.path("run.pmon");
        let command = ["run", "-o", &path, "--", SYSTEM_PYTHON, PYTHON_LEAKS, "sessions", "1"];
        let mut program = Program::spawn(profmon(&command).stderr(Stdio::null()));
        program.line();
        let finding =
            leak_until(&mut program, "20", &path, "held by `sessions` (leaks.py): a list of ");
        assert!(!finding.contains("parse_request"), "{finding}");
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("hunter2"));
    });
}

#[test]
fn held_with_a_duration_takes_a_census_at_each_end() {
    isolated_with_users(|| {
        let leaker = Leaker::native("list", 2000);
        let command =
            ["report", &leaker.program.pid, "--held", "--duration", "1s", "--no-observe", "--json"];
        let report: Value = serde_json::from_str(&output_of(&command)).unwrap();
        let held = &report["memory"]["held"][0];
        assert_eq!(held["owner"], "newest");
        assert!(
            (1..number(&held["bytes"]) - leaker.bytes).contains(&number(&held["growth_bytes"])),
            "{held:#}"
        );
    });
}

#[test]
fn the_heap_view_takes_a_census_that_enter_walks_into_and_diff_compares() {
    isolated_with_users(|| {
        let workshop = Workshop::new();
        let paths = [2000, 6000].map(|orders| {
            let (leaker, path) =
                (Leaker::native("map", orders), workshop.path(&format!("{orders}.pmon")));
            let mut terminal = Pty::profmon(&["attach", &leaker.program.pid, "--record", &path]);
            terminal.shows("Overview");
            let screen = terminal.answers("2", "shop::orders (leaks)");
            assert!(screen.contains(" live ") && screen.contains("explained"), "{screen}");
            terminal.answers("\r", "└ shop::Order");
            terminal.send("q");
            assert_eq!(terminal.exit_status(), 0);
            assert!(is_near(number(&report(&path)["memory"]["held"][0]["bytes"]), leaker.bytes));
            path
        });
        let diff = output_of(&["diff", &paths[0], &paths[1]]);
        let row = diff.lines().find(|line| line.starts_with("held.shop::orders.live"));
        assert!(row.is_some_and(|row| row.contains('×')), "{diff}");
    });
}

#[test]
fn the_incident_of_an_oom_kill_says_who_held_the_memory() {
    if !is_root() {
        return skip("root");
    }
    let limit = (40 << 20).to_string();
    let Some(cgroup) = Cgroup::with([
        ("/sys/fs/cgroup", "memory.max", &limit),
        ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", &limit),
    ]) else {
        return skip("a cgroup with a limit on memory");
    };
    let workshop = Workshop::new();
    let folder = workshop.path("box");
    let name = format!("leaks_{}", std::process::id());
    std::os::unix::fs::symlink(native_leaks(&workshop), workshop.path(&name)).unwrap();
    let mut leaker = Leaker::start(Command::new(workshop.path(&name)).args(["chain", "0"]));
    cgroup.add(&leaker.program.pid);
    leaker.program.step("31000");
    let mut watch = Command::new(PROFMON);
    watch.args(["watch", &name, "--dir", &folder, "--after", "0s"]);
    let _watch = Program::spawn(watch.stderr(Stdio::null()));
    wait_for("a census in the history", || {
        so_far(&folder)?["memory"]["held"][0].as_object().map(|_| ())
    });
    leaker.program.tell("1000000000");
    let death = wait_for("the incident", || {
        incidents_in(folder.as_ref()).into_iter().find(|it| it.incident.cause.raw() == "oom")
    });
    let sentence = death.incident.sentence.to_string();
    assert!(sentence.contains(" was held by `newest` (leaks): "), "{sentence}");
}
