//! The programs that cost most are attached only while they can explain something.

use super::record;
use crate::command::{PROFMON, number, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::inferred::{Recorder, free_port, is_installed, put_ahead};
use crate::isolation::isolated_as_root;
use crate::program::Program;
use crate::pty::{self, Pty};
use aya::programs::loaded_programs;
use std::fs;
use std::process::{Command, Stdio};

/// Whether the monitor has a program attached whose name starts so.
fn is_attached(name: &str, recorder: &Recorder) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", recorder.pid())).unwrap().flatten();
    let links: String = descriptors
        .flat_map(|it| fs::read_to_string(it.path()))
        .filter(|it| it.contains("link_id:"))
        .collect();
    let mut programs =
        loaded_programs().flatten().filter(|it| it.name().starts_with(name.as_bytes())).peekable();
    assert!(programs.peek().is_some(), "{name}");
    programs.any(|it| links.contains(&format!("prog_id:\t{}\n", it.id())))
}

#[test]
fn context_switches_are_shed_where_nothing_is_timed_and_come_back_for_a_loop() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let path = workshop.compile("frantic.c", &[""; 0]);
        // With a small share of a CPU, the program would switch too seldom for anything to be shed.
        rustix::process::setpriority_process(None, -10).unwrap();
        let mut program = Program::spawn(&mut Command::new(path));
        program.line();
        let Some(recorder) = record(&program.pid) else { return };
        let mut pty = Pty::spawn(pty::command(PROFMON, &["attach", &program.pid]), 160, 24);
        let screen = pty.shows("sheds context switches");
        assert!(screen.contains(" monitor ") && screen.contains(" in target "), "{screen}");
        drop(pty);
        wait_for("the programs to leave the scheduler", || {
            (!is_attached("sched_switch", &recorder)).then_some(())
        });

        program.tell("loop");
        recorder.wait_for("the lane", |_| Some(()));
        assert!(is_attached("sched_switch", &recorder));
        let tick = recorder.find_stall(&["nap"], || program.step("nap").parse().unwrap());
        assert_eq!(tick["time_split"]["exact"], true);
    });
}

#[test]
fn the_passes_of_a_saturated_server_are_timed_without_tracing_system_calls() {
    if !is_installed("redis-server") {
        return;
    }
    isolated_as_root(|| {
        let port = free_port();
        let options =
            ["--bind", "127.0.0.1", "--port", &port, "--save", "", "--enable-debug-command", "yes"];
        let server = Program::spawn(
            Command::new("redis-server").args(options).args(["--logfile", "/dev/null"]),
        );
        let redis = |words: &[&str]| {
            Command::new("redis-cli").args(["-p", &port]).args(words).output_in_time().stdout
        };
        wait_for("redis", || redis(&["PING"]).starts_with(b"PONG").then_some(()));
        put_ahead(&server.pid);
        let Some(recorder) = record(&server.pid) else { return };
        let passes = || recorder.wait_for("the lane", |lane| Some(number(&lane["count"])));
        passes();

        // Each request takes the server far longer than its client, so the server never sleeps.
        let mut load = Command::new("redis-benchmark");
        load.args([
            "-p",
            &port,
            "-c",
            "8",
            "-n",
            "1000000000",
            "EVAL",
            "for i = 1, 5000 do end",
            "0",
        ]);
        let load = Program::spawn(load.stdout(Stdio::null()));
        put_ahead(&load.pid);
        let is_untraced = || !is_attached("sys_enter", &recorder);
        wait_for("many passes while no system call is traced", || {
            let before = passes();
            (is_untraced() && passes() > before + 200 && is_untraced()).then_some(())
        });
        recorder.find_stall(&["debugCommand"], || {
            redis(&["DEBUG", "SLEEP", "0.3"]);
            300_000_000
        });
    });
}
