//! What only looks like a stall, and culprits that are only bystanders.

use super::habits::{self, observe};
use super::recorder::{NOBODY, Recorder, assert_calm, open_folder};
use crate::command::{PROFMON, wait_for};
use crate::isolation::{as_user, isolated_as_root, isolated_with_users};
use crate::program::Program;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;

/// A hang is a finding only while it lasts, so this looks at every report for some seconds.
fn stays_calm(recorder: &mut Recorder, seconds: u64) {
    let age = |report: &serde_json::Value| report["process"]["wall_ns"].as_u64().unwrap();
    let end_ns = age(&recorder.until("a report", |_| true)) + seconds * 1_000_000_000;
    recorder.until("more of the recording", |report| {
        assert_calm(report);
        age(report) > end_ns
    });
    assert_calm(&recorder.finish());
}

fn stays_calm_after_a_line(habit: &str) {
    observe(&[habit], &[], |mut program, mut recorder| {
        recorder.wait_for("a lane", |_| Some(()));
        program.tell("go");
        stays_calm(&mut recorder, 4);
    });
}

#[test]
fn the_idle_threads_of_a_pool_are_no_stall() {
    stays_calm_after_a_line("pool");
}

#[test]
fn threads_that_wait_for_their_turn_are_no_hang() {
    stays_calm_after_a_line("turns");
}

#[test]
fn a_loop_that_moves_to_another_wait_is_no_hang() {
    stays_calm_after_a_line("moves");
}

#[test]
fn work_after_the_end_of_a_loop_is_no_pass() {
    stays_calm_after_a_line("ends");
}

#[test]
fn work_after_the_end_of_an_asyncio_loop_is_no_pass() {
    let script = "import asyncio, select, sys
async def serve():
    while not select.select([sys.stdin], [], [], 0)[0]:
        await asyncio.sleep(0.01)
asyncio.run(serve())
while True: pass";
    let mut program = Program::spawn(Command::new("/usr/bin/python3").args(["-c", script]));
    let mut recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
    recorder.wait_for("a lane", |_| Some(()));
    program.tell("go");
    stays_calm(&mut recorder, 3);
}

/// Each script waits in `select` until it is given a line, and then computes for ever.
const AFTER_A_LINE: [(&str, bool); 3] = [
    ("while not has_line(): pass\ncrunch()", false),
    ("def serve():\n    while not has_line(): pass\nserve()\ncrunch()", false),
    (
        "def serve():\n    while not has_line(): pass\n    raise EOFError\n\
         while True:\n    try: serve()\n    except EOFError:\n        crunch()",
        true,
    ),
];

#[test]
fn work_after_the_loop_of_a_script_is_no_pass_and_work_inside_an_outer_loop_is_one() {
    let start = "import select, sys
def has_line(): return select.select([sys.stdin], [], [], 0.01)[0]
def crunch():
    while True: pass
";
    for python in crate::pythons::interpreters() {
        for (script, is_a_hang) in AFTER_A_LINE {
            eprintln!("{python:?}: {script}");
            let script = format!("{start}{script}");
            let mut program = Program::spawn(Command::new(&python).args(["-c", &script]));
            let mut recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
            recorder.wait_for("a lane", |_| Some(()));
            program.tell("go");
            if is_a_hang {
                recorder.until("the hang", |it| it["findings"].to_string().contains("crunch"));
            } else {
                stays_calm(&mut recorder, 2);
            }
        }
    }
}

#[test]
fn work_after_the_loop_of_a_java_method_is_no_pass_and_work_inside_it_is_one() {
    let workshop = crate::compiler::Workshop::new();
    let Some(mut command) = crate::toolchains::java(&workshop, "Chore") else { return };
    for is_a_hang in [false, true] {
        let mut program = Program::spawn(command.args(is_a_hang.then_some("inside")));
        program.line();
        let mut recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
        recorder.wait_for("a lane", |_| Some(()));
        program.tell("go");
        if is_a_hang {
            let has_hang = |it: &serde_json::Value| it["findings"].to_string().contains("crunch");
            let findings = recorder.until("the hang", has_hang)["findings"].to_string();
            assert!(!findings.contains("unless"), "{findings}");
        } else {
            stays_calm(&mut recorder, 2);
        }
    }
}

#[test]
fn threads_that_have_ended_are_no_hang() {
    observe(&["churn"], &[], |_program, mut recorder| stays_calm(&mut recorder, 3));
}

#[test]
fn a_wait_that_resumes_after_a_stop_is_idle() {
    isolated_with_users(|| {
        let program = habits::start(&["long_poll"]);
        let mut recorder = Recorder::spawn(as_user(NOBODY, PROFMON), &program.pid, &[]);
        recorder.wait_for("a lane", |_| Some(()));
        kill_process(Pid::from_child(&program.child), Signal::STOP).unwrap();
        let stat = format!("/proc/{}/stat", program.pid);
        wait_for("the stop", || std::fs::read_to_string(&stat).ok()?.contains(") T").then_some(()));
        kill_process(Pid::from_child(&program.child), Signal::CONT).unwrap();
        recorder.go_on_for(3);
        let report = recorder.finish();
        let longest = &report["ticks"][0]["slowest"][0];
        let is_held_up = longest["cause"]["kind"] == "preempted";
        assert!(longest["duration_ns"].as_u64() < Some(100_000_000) || is_held_up, "{longest:#}");
    });
}

#[test]
fn work_that_also_waits_for_a_cpu_is_work() {
    observe(&["crowded", "3"], &[], |mut program, recorder| {
        let tick = recorder.find_stall(&["crunch"], || program.step("go").parse().unwrap());
        let sentence = tick["cause"]["sentence"].as_str().unwrap();
        let (first, second) = sentence.split_once("; also ").unwrap();
        assert!(first.contains("more work on the CPU in crunch"), "{sentence}");
        assert!(second.ends_with("waiting for a CPU"), "{sentence}");
    });
}

#[test]
fn a_competitor_is_named_by_its_process() {
    isolated_as_root(|| {
        let mut program = habits::start(&["outrun", "3"]);
        let recorder = Recorder::start(Command::new(PROFMON), &program.pid, &[]);
        let tick = recorder.find_stall(&["rival"], || program.step("go").parse().unwrap());
        assert!(!tick["cause"].to_string().contains("own name"), "{tick:#}");
    });
}

#[test]
fn the_holder_of_a_file_lock_has_the_same_file_and_not_only_the_same_path() {
    isolated_as_root(|| {
        let folder = open_folder();
        let (root, path) = (folder.path().display(), format!("{}/lock", folder.path().display()));
        let habits = habits::command(&[]).get_program().display().to_string();
        let script = format!("mount -t tmpfs tmpfs {root} && exec {habits} locks {path}");
        let mut namesake =
            Program::spawn(Command::new("unshare").args(["-m", "sh", "-c", &script]));
        let mut holder = habits::start(&["locks", &path]);
        assert_eq!(
            [namesake.line(), namesake.line(), holder.line()],
            ["ready", "locked", "locked"]
        );
        let waiter = habits::start(&["locks", &path]);
        let finding =
            Recorder::spawn(Command::new(PROFMON), &waiter.pid, &[]).finding_with(&["held by"]);
        assert!(finding.contains(&format!("held by process {} ", holder.pid)), "{finding}");
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_calls_of_a_32_bit_process_are_not_misread() {
    let workshop = crate::compiler::Workshop::new();
    let path = workshop.compile("sleeper_32.c", &["-m32", "-static", "-nostdlib", "-fno-pic"]);
    let program = Program::spawn(&mut Command::new(path));
    let mut recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
    recorder.finding_with(&["32-bit"]);
    recorder.go_on_for(2);
    let report = recorder.finish();
    assert_eq!(report["verdict"], "unmeasured", "{report:#}");
    assert!(!report["tasks"].to_string().contains("disk"), "{report:#}");
}

#[test]
fn code_that_only_touches_memory_first_is_not_blamed_for_a_leak() {
    let script = "import time
sessions = []
def parse_request(): return len(b'x' * 2_000_000)
def remember_session(): sessions.append(b'y' * 100_000)
print('ready')
while True: parse_request(); remember_session(); time.sleep(0.004)";
    isolated_with_users(|| {
        let mut program = Program::spawn(Command::new("/usr/bin/python3").args(["-uc", script]));
        program.line();
        let mut recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
        let first = recorder.finding_with(&["Memory grew by "]);
        let all = first + &recorder.finish()["findings"].to_string();
        assert!(
            !all.contains("% of it in parse_request") && !all.contains("› parse_request ("),
            "{all}"
        );
    });
}
