//! What has not ended, or has ended out of sight, never reads as fine.

use crate::command::{named, profmon, report, succeed, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::observer::compile;
use crate::program::Program;
use crate::recording::record;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;

fn send(program: &Program, signal: Signal) {
    kill_process(Pid::from_raw(program.pid.parse().unwrap()).unwrap(), signal).unwrap();
}

fn assert_unsure(file: &str, arguments: &[&str], reason: &str) {
    let output = profmon(&["check", file]).args(arguments).output_in_time();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(2) && text.contains(reason), "{text}");
}

fn start(workshop: &Workshop, arguments: &[&str]) -> Program {
    let mut program =
        Program::spawn(Command::new(compile(workshop, "hangs.c", &[])).args(arguments));
    program.line();
    program
}

#[test]
fn a_tick_that_hangs_fails_the_check_of_a_range_too() {
    let workshop = Workshop::new();
    let (mut program, file) = (start(&workshop, &[]), workshop.path("hang.pmon"));
    let mut recorder = record(&program.pid, file.as_ref());
    let budget = "tick.control.max<2s";
    program.step("hang");
    wait_for("two seconds of the hang", || {
        (profmon(&["check", &file, "--budget", budget]).output_in_time().status.code() == Some(2))
            .then_some(())
    });
    program.kill();
    assert!(recorder.finish().success());
    assert_unsure(&file, &["--from", "1ms", "--budget", budget], "has not ended after");
}

#[test]
fn a_program_that_run_loses_at_an_exec_has_no_small_heap() {
    let workshop = Workshop::new();
    succeed(&mut workshop.run(&["env", "-i", "/bin/sleep", "1"]));
    assert!(workshop.recorded()["findings"][0].as_str().unwrap().contains("called exec"));
    assert_unsure(&workshop.path("run.pmon"), &["--budget", "heap.peak<1GiB"], "called exec");
}

#[test]
fn the_memory_of_a_process_that_died_in_a_gap_is_not_known() {
    let workshop = Workshop::new();
    let (mut program, file) = (start(&workshop, &[]), workshop.path("gap.pmon"));
    let mut recorder = record(&program.pid, file.as_ref());
    send(&recorder, Signal::STOP);
    // A shorter pause is no gap.
    std::thread::sleep(std::time::Duration::from_secs(2));
    program.kill();
    send(&recorder, Signal::CONT);
    assert!(recorder.finish().success());
    assert_unsure(&file, &["--budget", "memory.resident_peak<1GiB"], "ended while nobody");
}

#[test]
fn a_process_whose_first_thread_has_ended_keeps_its_probe_its_stacks_and_its_stop() {
    let workshop = Workshop::new();
    let mut program = start(&workshop, &["end"]);
    program.step("hang");
    wait_for("the hang's stack", || {
        let report = report(&program.pid);
        let sees_memory = named(&report["evidence"], "memory")["available"] == true;
        let stack = named(&report["ticks"], "control")["overdue"]["stack"].to_string();
        assert!(report["memory"]["resident_bytes"].is_u64(), "{report:#}");
        (stack.contains("\"hang\"") || !sees_memory && !rustix::process::geteuid().is_root())
            .then_some(())
    });
    send(&program, Signal::STOP);
    wait_for("the stop", || {
        (report(&program.pid)["process"]["stopped_by"] == "signal").then_some(())
    });
}

#[test]
fn a_host_whose_own_getenv_has_forgotten_everything_is_recorded() {
    // This allocator calls bash's `unsetenv` before bash has read its environment.
    let workshop = Workshop::new();
    succeed(workshop.run(&["bash", "-c", "true"]).env("LD_PRELOAD", "libtcmalloc.so.4"));
    assert_eq!(workshop.recorded()["process"]["name"], "bash");
}
