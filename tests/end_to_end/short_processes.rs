//! `run` on scripts that start very many processes. Their cost in time is a row of the benchmark.

use crate::command::{succeed, wait_for};
use crate::compiler::Workshop;
use crate::isolation::{isolated, run};
use crate::program::Program;
use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::Command;

fn starting(count: u32) -> String {
    format!("n=0; while [ $n -lt {count} ]; do /bin/true; n=$((n + 1)); done")
}

fn files_in_shared_memory() -> usize {
    fs::read_dir("/dev/shm").unwrap().count()
}

#[test]
fn thousands_fit_in_little_shared_memory_and_few_descriptors() {
    isolated(|| {
        // That is room for the segments of a sixth of them.
        run("mount --options-mode ignore -o remount,size=16m /dev/shm");
        let workshop = Workshop::new();
        let inner = workshop.run(&["dash", "-c", &starting(4000)]);
        let mut limited = Command::new("prlimit");
        limited.arg("--nofile=48").arg(inner.get_program()).args(inner.get_args());
        let output = succeed(limited.env("XDG_CACHE_HOME", workshop.path("cache")));
        let summary = String::from_utf8(output.stderr).unwrap();
        assert!(summary.contains("followed 4,001 programs;"), "{summary}");
        assert!(!summary.contains("not recorded"), "{summary}");
        assert_eq!(files_in_shared_memory(), 0);
    });
}

#[test]
fn the_probe_is_the_only_library_that_a_program_loads_in_addition() {
    let libraries = |command: &mut Command| {
        let maps = String::from_utf8(succeed(command).stdout).unwrap();
        let files = maps.lines().filter_map(|line| line.rsplit('/').next());
        files.filter(|file| file.contains(".so")).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let bare = libraries(Command::new("cat").arg("/proc/self/maps"));
    let under_run = libraries(&mut Workshop::new().run(&["cat", "/proc/self/maps"]));
    assert_eq!(under_run.difference(&bare).collect::<Vec<_>>(), ["libprofmon_preload.so"]);
}

#[test]
fn segments_of_ended_children_go_while_their_parent_runs() {
    isolated(|| {
        let workshop = Workshop::new();
        let script = format!("{}; echo ready; read line", starting(200));
        let mut run = Program::spawn(&mut workshop.run(&["bash", "-c", &script]));
        run.line();
        wait_for("only the parent's segment", || (files_in_shared_memory() == 1).then_some(()));
        run.tell("");
        assert!(run.finish().success());
    });
}

#[test]
fn processes_that_find_no_room_are_counted_in_one_line_and_print_nothing() {
    isolated(|| {
        run("mount --options-mode ignore -o remount,size=1m /dev/shm");
        let workshop = Workshop::new();
        let script = format!("echo ready; read line; {} 2>&1; echo done", starting(20));
        let mut program = Program::spawn(&mut workshop.run(&["dash", "-c", &script]));
        program.line();
        assert!(fs::write("/dev/shm/filler", vec![1; 1 << 20]).is_err());
        assert_eq!(program.step(""), "done");
        assert!(program.finish().success());
        let mut summary = String::new();
        program.child.stderr.take().unwrap().read_to_string(&mut summary).unwrap();
        assert!(summary.contains("20 programs not recorded: /dev/shm is full"), "{summary}");
        assert!(workshop.recorded()["findings"].to_string().contains("were not recorded"));
    });
}
