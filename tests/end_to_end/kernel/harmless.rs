//! A target notices nothing of the programs, and they never outlast their monitor.

use super::{has_bpf, record};
use crate::command::{profmon, report, wait_for};
use crate::compiler::Workshop;
use crate::isolation::{isolated_as_root, skip};
use crate::program::Program;
use aya::programs::loaded_programs;
use std::fs;
use std::process::{Command, Stdio};

/// The ids of the programs that this process has loaded.
fn programs_of(pid: &str) -> Vec<u32> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let texts: String = descriptors.flat_map(|it| fs::read_to_string(it.path())).collect();
    texts.lines().filter_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok()).collect()
}

#[test]
fn a_killed_monitor_leaves_no_program_behind_and_its_target_goes_on() {
    isolated_as_root(|| {
        let kills = std::env::var("PROFMON_TEST_MONITOR_KILLS").map_or(6, |it| it.parse().unwrap());
        let workshop = Workshop::new();
        let mut program =
            Program::spawn(Command::new(workshop.compile("many_loops.c", &[""; 0])).arg("4"));
        program.line();
        if has_bpf(&report(&program.pid)) == Some(false) {
            return skip("programs in the kernel");
        }
        for turn in 0..kills {
            let mut command =
                profmon(&["record", &program.pid, "--force", "-o", &workshop.path("killed.pmon")]);
            let mut monitor = Program::spawn(command.stderr(Stdio::null()));
            // Some are killed halfway through loading, and the others in the middle of a stall.
            let least = [1, 10, 20][turn % 3];
            let ids = wait_for("the programs", || {
                Some(programs_of(&monitor.pid)).filter(|it| it.len() >= least)
            });
            program.tell(["nap 1", "crunch 2"][turn % 2]);
            monitor.kill();
            assert!(program.line().parse::<u64>().unwrap() >= 120_000_000, "a sleep was cut short");
            let is_left = || loaded_programs().flatten().any(|it| ids.contains(&it.id()));
            wait_for("the kernel to drop the programs", || (!is_left()).then_some(()));
        }
        assert!(program.finish().success());
    });
}

/// The test's own pid namespace makes the monitor one inside a container, too.
#[test]
fn a_stall_in_a_container_is_seen_from_outside() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let mut container = Command::new("unshare");
        container.args(["--pid", "--kill-child", "--mount-proc"]);
        let mut program =
            Program::spawn(container.args([&workshop.compile("many_loops.c", &[""; 0]), "1"]));
        program.line();
        let inside =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", program.pid)).unwrap();
        let Some(recorder) = record(inside.trim()) else { return };
        recorder.find_stall(&["nap"], || {
            recorder.while_stopped(|| program.step("nap 0").parse().unwrap())
        });
    });
}
