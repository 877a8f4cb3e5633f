//! `run -o`, on programs that know nothing of profmon.

use crate::command::{error_of, named, number, output_of, profmon, report, succeed, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::program::{Program, path_of};
use crate::sites::{sites, through};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

pub const NO_FLAGS: &[&str] = &[];

impl Workshop {
    pub fn run(&self, program: &[&str]) -> Command {
        let mut command = profmon(&["run", "--force", "-o", &self.path("run.pmon"), "--"]);
        command.args(program).env("XDG_CACHE_HOME", self.path("cache")).stderr(Stdio::piped());
        command
    }

    /// Returns the report of the program itself, from the latest run's recording.
    pub fn recorded(&self) -> Value {
        report(&self.path("run.pmon"))
    }

    /// Returns the report of each process that the summary on stderr lists under this name.
    fn recorded_as(&self, name: &str, output: &Output) -> Vec<Value> {
        let summary = String::from_utf8_lossy(&output.stderr);
        let rows = summary.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let of = |pid| output_of(&["report", &self.path("run.pmon"), "--json", "--pid", pid]);
        let reports = rows.filter(|row| row.get(1) == Some(&name)).map(|row| of(row[0]));
        reports.map(|text| serde_json::from_str(&text).unwrap()).collect()
    }
}

fn segments_left_for(run: u32) -> Vec<PathBuf> {
    let paths = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().ends_with(&format!(".run{run}"))).collect()
}

fn send(pid: &str, signal: Signal) {
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
}

#[test]
fn a_message_names_only_a_few_of_many_processes() {
    let workshop = Workshop::new();
    let script = "for n in 1 2 3 4 5 6 7 8 9 10 11; do /bin/true; done";
    succeed(&mut workshop.run(&["sh", "-c", script]));
    let output = succeed(&mut profmon(&["report", &workshop.path("run.pmon")]));
    let message = String::from_utf8(output.stderr).unwrap();
    let (listed, more) = message.split_once(" and ").unwrap();
    assert_eq!(listed.split(", ").count(), 8, "{message}");
    assert!(more.starts_with("4 more"), "{message}");
}

#[test]
fn the_program_keeps_its_arguments_input_output_and_status() {
    let workshop = Workshop::new();
    let script = r#"printf '%s|' "$0" "$@"; cat; echo oops >&2; exit 42"#;
    let mut command = workshop.run(&["sh", "-c", script, "--help", "a b", "", "-o"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\xff input").unwrap();
    let output = child.output_in_time();
    assert_eq!(output.stdout, b"--help|a b||-o|\xff input");
    assert!(output.stderr.starts_with(b"oops\n"));
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(workshop.recorded()["process"]["exit_status"], 42);
}

#[test]
fn every_way_to_allocate_is_counted_exactly() {
    let workshop = Workshop::new();
    let family = workshop.compile("family.cpp", NO_FLAGS);
    let [idle, busy] = ["0", "1000"].map(|rounds| {
        succeed(&mut workshop.run(&[&family, rounds]));
        workshop.recorded()
    });
    let more = |figure: &str| number(&busy["heap"][figure]) - number(&idle["heap"][figure]);
    assert_eq!(["allocations", "frees", "live_bytes"].map(more), [16_000, 16_000, 0]);
    assert!(through(&busy, "main", "allocated_bytes") > 900 << 20);
    assert_eq!(through(&busy, "main", "live_bytes"), 0);
}

#[test]
fn short_children_are_recorded_however_they_end_and_leave_nothing() {
    let workshop = Workshop::new();
    let run = workshop.run(&[&workshop.compile("children.c", NO_FLAGS)]).spawn().unwrap();
    let (pid, output) = (run.id(), run.output_in_time());
    assert!(String::from_utf8_lossy(&output.stderr).contains("replaced by exec"));
    let facts = |report: &Value| {
        let process = &report["process"];
        let mebibytes = number(&report["heap"]["peak_bytes"]) >> 20;
        format!("{} {mebibytes} {} {}", process["name"], process["state"], process["exit_status"])
    };
    let found: Vec<_> = workshop.recorded_as("children", &output).iter().map(facts).collect();
    let expected = [
        r#""replacement" 30 "exited" 0"#,
        r#""children" 10 "died" null"#,
        r#""children" 5 "exited" 7"#,
        r#""children" 3 "exited" 0"#,
    ];
    assert_eq!(found, expected);
    assert!(segments_left_for(pid).is_empty());
}

#[test]
fn a_compiler_is_followed_into_the_process_that_does_its_work() {
    let workshop = Workshop::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/c/children.c");
    let output = succeed(&mut workshop.run(&["gcc", "-c", source, "-o", &workshop.path("a.o")]));
    assert!(number(&workshop.recorded_as("cc1", &output)[0]["heap"]["allocations"]) > 1000);
}

#[test]
fn signals_reach_the_program_and_its_death_is_passed_on() {
    let workshop = Workshop::new();
    let script = "trap 'echo caught' USR1; echo ready; while :; do read line; done";
    let mut run = Program::spawn(&mut workshop.run(&["sh", "-c", script]));
    run.line();
    send(&run.pid, Signal::USR1);
    assert_eq!(run.line(), "caught");
    send(&run.pid, Signal::TERM);
    let status = wait_for("its end", || run.child.try_wait().unwrap());
    assert_eq!(status.signal(), Some(libc::SIGTERM));
    assert_eq!(workshop.recorded()["process"]["state"], "died");
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let workshop = Workshop::new();
    let inner = workshop.run(&["sh", "-c", "kill -HUP $$; echo alive"]);
    let mut nohup = Command::new("nohup");
    nohup.arg(inner.get_program()).args(inner.get_args());
    let output = succeed(nohup.env("XDG_CACHE_HOME", workshop.path("cache")));
    assert_eq!(output.stdout, b"alive\n");
}

#[test]
fn an_allocator_that_the_user_preloads_is_used_and_counted() {
    let workshop = Workshop::new();
    let library = workshop.compile("own_malloc.c", &["-shared", "-fPIC"]);
    let children = workshop.compile("children.c", NO_FLAGS);
    succeed(workshop.run(&[&children, "again"]).env("LD_PRELOAD", library));
    // The C library's own allocator would round this size up.
    assert_eq!(through(&workshop.recorded(), "main", "live_bytes"), 30 << 20);
}

#[test]
fn a_program_that_links_the_probe_is_one_process_and_counted_once() {
    let workshop = Workshop::new();
    let in_c = workshop.compile("everything.c", &workshop.sdk(&["--cflags", "--libs"]));
    for (program, mebibytes) in [(path_of("rover").to_str().unwrap(), 64), (&in_c, 40)] {
        let output = succeed(&mut workshop.run(&[program]));
        assert!(String::from_utf8_lossy(&output.stderr).contains("followed 1 program\n"));
        let report = workshop.recorded();
        assert_eq!(number(&report["heap"]["peak_bytes"]) >> 20, mebibytes);
        let peaks = sites(&report).iter().map(|site| number(&site["peak_bytes"]) >> 20);
        assert_eq!(peaks.filter(|&peak| peak == mebibytes).count(), 1);
        assert!(number(&named(&report["ticks"], "control")["count"]) >= 100);
    }
}

#[test]
fn ticks_of_a_probe_that_counts_no_heap_do_not_claim_to_allocate_nothing() {
    let workshop = Workshop::new();
    succeed(&mut workshop.run(&[path_of("stalls").to_str().unwrap(), "20"]));
    let report = workshop.recorded();
    assert!(number(&report["heap"]["allocations"]) > 0);
    assert!(named(&report["ticks"], "control")["max_allocations"].is_null());
}

#[test]
fn a_daemon_outlives_run_and_its_children_stay_quiet() {
    let workshop = Workshop::new();
    let script = "exec 3<&0; (read line <&3; env echo later 2>&1) & echo ready";
    let mut run = Program::spawn(&mut workshop.run(&["sh", "-c", script]));
    run.line();
    assert!(wait_for("its end", || run.child.try_wait().unwrap()).success());
    assert_eq!(run.step(""), "later");
    for path in segments_left_for(run.child.id()) {
        let _ = fs::remove_file(path);
    }
}

#[test]
fn it_works_without_a_cache_folder() {
    let workshop = Workshop::new();
    succeed(workshop.run(&["true"]).env("XDG_CACHE_HOME", "/dev/null/cache"));
    assert_eq!(workshop.recorded()["process"]["probe"], true);
}

#[test]
fn what_cannot_be_profiled_is_refused_before_anything_is_overwritten() {
    let workshop = Workshop::new();
    let (file, fixed) = (workshop.path("run.pmon"), workshop.compile("children.c", &["-static"]));
    fs::write(&file, "precious").unwrap();
    let refusal = |program| error_of(&["run", "--force", "-o", &file, "--", program]);
    assert!(refusal(&fixed).contains("statically linked"));
    assert!(refusal("no-such-program").contains("no such program"));
    assert!(refusal(&file).contains("not executable"));
    let setuid = if rustix::process::getuid().is_root() {
        let copy = workshop.compile("family.cpp", NO_FLAGS);
        std::os::unix::fs::chown(&copy, Some(65534), None).unwrap();
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o4755)).unwrap();
        copy
    } else {
        "su".to_owned()
    };
    assert!(refusal(&setuid).contains("setuid"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
}

#[test]
fn a_probe_that_cannot_start_says_why_and_the_program_runs() {
    let workshop = Workshop::new();
    let output = succeed(workshop.run(&["echo", "hello"]).env("PROFMON_SAMPLE", "often"));
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("PROFMON_SAMPLE") && message.contains("nothing was recorded"));
    assert_eq!(output.stdout, b"hello\n");

    let link = workshop.path("link");
    fs::write(workshop.path("file"), "").unwrap();
    std::os::unix::fs::symlink("file", &link).unwrap();
    succeed(profmon(&["run", "--force", "-o", &link, "true"]).env("PROFMON_SAMPLE", "often"));
    assert!(fs::read_link(&link).is_ok());
}
