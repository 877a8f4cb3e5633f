//! The observer harms no target, and lives within its limits.

use super::session::{Session, compile, functions, play, scenes};
use crate::command::{PROFMON, profmon, wait_for};
use crate::compiler::Workshop;
use crate::deadline::{InTime, end_of};
use crate::isolation::{as_user, isolated_with_users};
use crate::program::Program;
use std::fs;
use std::process::Stdio;
use std::time::Duration;

#[test]
fn a_target_notices_nothing_of_200_monitors_that_are_killed() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    play(&mut program, "interruptions");
    for turn in 0..200 {
        let mut monitor =
            profmon(&["record", &program.pid, "--force", "-o", &workshop.path("killed.pmon")]);
        let mut monitor = monitor.stderr(Stdio::null()).spawn().unwrap();
        let threads = || fs::read_dir(format!("/proc/{}/task", monitor.id())).unwrap().flatten();
        wait_for("the observer", || {
            threads()
                .find(|it| fs::read(it.path().join("comm")).is_ok_and(|it| it == b"observer\n"))
        });
        // The moments of death are spread over the observer's start and its first rounds.
        std::thread::sleep(Duration::from_micros(turn * 200));
        monitor.kill().unwrap();
        end_of(&mut monitor);
    }
    play(&mut program, "none");
    assert!(program.finish().success());
}

#[test]
fn among_2000_threads_and_with_low_limits_the_slow_tick_is_explained() {
    // All processes of a user share one allowance for ring buffers, so no other test may have this id.
    const USER: u32 = 1077;
    isolated_with_users(|| {
        let workshop = Workshop::new();
        let mut program = Program::spawn(&mut as_user(USER, compile(&workshop, "scenes.c", &[])));
        program.line();
        play(&mut program, "crowd");
        let mut limited = as_user(USER, "/bin/sh");
        limited.args(["-c", "ulimit -n 1024 && ulimit -l 64 && exec \"$@\"", "sh"]);
        limited.arg(as_user(USER, PROFMON).get_program());
        // The other tests could keep the monitor from a CPU for a whole stall. Root can put it ahead of them.
        let _ = rustix::process::setpriority_process(None, -15);
        let session = Session::start_with(limited, &program, "/dev/shm/crowd.pmon");
        wait_for("the observer's first answer", || {
            let report = profmon(&["report", "/dev/shm/crowd.pmon", "--json"]).output_in_time();
            let report: serde_json::Value = serde_json::from_slice(&report.stdout).ok()?;
            report["evidence"][0].is_object().then_some(())
        });
        let [nap, work] = ["nap", "work"].map(|scene| play(&mut program, scene));
        assert!(session.open_files().len() < 512);
        let recorded = session.finish();
        if recorded.is_complete() {
            assert!(functions(&recorded.cause(nap)).contains(&"nap"), "{:?}", recorded.tick(nap));
            assert!(recorded.share_of(work, "compute") > 0.9, "{:?}", recorded.tick(work));
            let notes = recorded.notes.concat();
            assert!(
                notes.contains("threads with ticks: observed only once a tick is overdue"),
                "{notes}"
            );
        }
    });
}

#[test]
fn threads_that_end_and_an_exec_leave_no_descriptor_or_ring_behind() {
    let workshop = Workshop::new();
    let path = compile(&workshop, "scenes.c", &[]);
    let mut program =
        Program::spawn(&mut profmon(&["run", "-o", &workshop.path("run.pmon"), "--", &path]));
    program.line();
    let held = |monitor: &str| {
        let rings = fs::read_to_string(format!("/proc/{monitor}/maps"))
            .unwrap()
            .matches("[perf_event]")
            .count();
        let files = fs::read_dir(format!("/proc/{monitor}/fd"))
            .unwrap()
            .flatten()
            .flat_map(|it| fs::read_link(it.path()));
        rings
            + files
                .filter(|it| {
                    it.to_string_lossy().contains("/task/")
                        || it.to_string_lossy().contains("perf_event")
                })
                .count()
    };
    // A thread is followed only while it ticks.
    wait_for("the observer", || {
        play(&mut program, "nap");
        (held(&program.pid) >= 3).then_some(())
    });
    for scene in ["churn", "exec", "churn", "exec", "nap"] {
        play(&mut program, scene);
    }
    // One thread takes seven descriptors and two rings.
    wait_for("the monitor to let go", || (3..=9).contains(&held(&program.pid)).then_some(()));
    assert!(program.finish().success());
}
