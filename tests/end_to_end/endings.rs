//! A program's end is told truly, or as not known.

use crate::command::{PROFMON, succeed};
use crate::compiler::{Workshop, quietly};
use crate::deadline::InTime;
use crate::program::Program;
use profmon::target::reader_for;
use profmon_update::State;
use std::process::Command;

#[test]
fn a_probe_that_starts_in_a_librarys_constructor_has_the_true_exit_status_or_none() {
    let workshop = Workshop::new();
    let include = workshop.sdk(&["--cflags"]).remove(0);
    for (probe, status) in [("libprofmon.so", Some(3)), ("libprofmon.a", None)] {
        let folder = workshop.path("sdk/lib");
        let (probe, search) = (format!("{folder}/{probe}"), format!("-Wl,-rpath,{folder}"));
        let library = workshop
            .compile("constructor.c", &["-shared", "-fPIC", &include, &probe, &search, "-lm"]);
        quietly(Command::new("cc").args([&library, "-o", &workshop.path("host")]));
        let mut host = Program::spawn(&mut Command::new(workshop.path("host")));
        host.line();
        let mut reader = reader_for(&host.pid).unwrap();
        assert_eq!(host.finish().code(), Some(3));
        assert_eq!(reader.read().unwrap().process.unwrap().state, State::Exited(status), "{probe}");
    }
}

#[test]
fn under_run_an_exec_of_a_short_program_without_the_probe_is_no_crash() {
    let workshop = Workshop::new();
    let summary_of = |command: &[&str]| {
        String::from_utf8(workshop.run(command).output_in_time().stderr).unwrap()
    };
    for command in [
        &["env", "LD_PRELOAD=", "true"][..],
        &["bash", "-c", "LD_PRELOAD= /bin/true; exit"],
        &["/usr/bin/python3", "-c", "import os; os.execve(os.open('/bin/true', 0), ['true'], {})"],
    ] {
        let summary = summary_of(command);
        assert!(summary.contains("replaced by exec") && !summary.contains("dead"), "{summary}");
    }
    let summary = summary_of(&["bash", "-c", "shopt -s execfail; exec /missing; kill -KILL $$"]);
    assert!(summary.contains("dead") && !summary.contains("replaced"), "{summary}");
}

#[test]
fn profmon_runs_with_a_leak_sanitizer_preloaded() {
    let library = quietly(Command::new("cc").arg("-print-file-name=liblsan.so"));
    let workshop = Workshop::new();
    succeed(workshop.run(&["true"]).env("LD_PRELOAD", library.trim()));
    let mut report = Command::new(PROFMON);
    succeed(report.args(["report", &workshop.path("run.pmon")]).env("LD_PRELOAD", library.trim()));
}
