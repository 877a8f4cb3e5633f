//! A process is found and named whatever `/proc` says of it.

use crate::command::{named, output_of, report, succeed, wait_for};
use crate::compiler::Workshop;
use crate::isolation::{isolated, run, skip};
use crate::program::{Program, path_of};
use profmon::recording::{Player, Recording};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

fn started(command: &mut Command) -> Program {
    let mut program = Program::spawn(command);
    program.tell("hello");
    program.line();
    program
}

#[test]
fn a_name_that_the_kernel_cuts_inside_a_character_is_found() {
    isolated(|| {
        run("cp /bin/cat /dev/shm/планировщик");
        let program = started(&mut Command::new("/dev/shm/планировщик"));
        for target in [&program.pid, "планировщик"] {
            let report = report(target);
            assert_eq!(report["process"]["name"], "планировщик");
            assert_eq!(report["tasks"][0]["name"], "планиро");
            assert!(report["memory"]["resident_peak_bytes"].is_u64());
        }
    });
}

#[test]
fn a_path_and_an_argument_that_are_not_utf8_hide_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(OsStr::from_bytes(b"caf\xe9"));
    succeed(Command::new("cp").arg(path_of("rover")).arg(&copy));
    let mut rover = Program::spawn(Command::new(&copy).arg(OsStr::from_bytes(b"\xff")));
    rover.line();
    let report = rover.report();
    assert_eq!(report["process"]["name"], "caf\u{fffd}");
    assert_eq!(named(&report["ticks"], "control")["count"], 100);
    assert!(!report["findings"].to_string().contains("hides its memory map"), "{report:#}");
}

#[test]
fn a_status_file_that_lacks_lines_gives_what_there_is() {
    isolated(|| {
        let rover = Program::start("rover", &[]);
        let status = format!("/proc/{}/status", rover.pid);
        run(&format!("touch /dev/shm/status && mount --bind /dev/shm/status {status}"));
        for (text, anonymous) in [("Name:\trover\nRssAnon:\t7 kB\n", Some(7168)), ("", None)] {
            std::fs::write("/dev/shm/status", text).unwrap();
            let report = report("rover");
            assert_eq!(named(&report["ticks"], "control")["count"], 100);
            assert_eq!(report["memory"]["anonymous_bytes"].as_u64(), anonymous);
            assert!(report["memory"]["resident_bytes"].as_u64() > Some(100_000));
        }
    });
}

#[test]
fn nginx_and_its_workers_are_called_nginx() {
    const NGINX: &str = "/usr/sbin/nginx";
    if !Path::new(NGINX).exists() {
        return skip("nginx");
    }
    let workshop = Workshop::new();
    let (configuration, pid_file) = (workshop.path("n.conf"), workshop.path("pid"));
    // Without an `http` block it listens nowhere.
    let text = format!("daemon off; worker_processes 2; pid {pid_file}; events {{}}");
    std::fs::write(&configuration, text).unwrap();
    let log = workshop.path("log");
    let mut nginx = Program::spawn(&mut workshop.run(&[NGINX, "-e", &log, "-c", &configuration]));
    let (master, workers) = wait_for("two workers", || {
        let master = std::fs::read_to_string(&pid_file).ok()?.trim().to_owned();
        let workers = std::fs::read_to_string(format!("/proc/{master}/task/{master}/children"));
        let workers: Vec<String> = workers.ok()?.split_whitespace().map(str::to_owned).collect();
        let has_title = |pid: &&String| {
            std::fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|it| it.starts_with(b"nginx: w"))
        };
        (workers.iter().filter(has_title).count() == 2).then_some((master, workers))
    });
    let names = [&master, &workers[0]].map(|pid| report(pid)["process"]["name"].take());
    let listed = output_of(&["ls"]);
    kill_process(Pid::from_raw(master.parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert!(nginx.finish().success());
    assert_eq!(names, ["nginx"; 2]);
    assert!(!listed.contains("n.conf"), "{listed}");
    let recording = Arc::new(Recording::open(workshop.path("run.pmon").as_ref()).unwrap());
    let summaries =
        (0..recording.pids().len()).map(|it| Player::new(recording.clone(), it).summary());
    let names: Vec<String> = summaries.map(|it| it.unwrap().process.name.to_string()).collect();
    assert_eq!(names, ["nginx"; 3]);
}

#[test]
fn a_process_without_a_probe_is_found_by_the_name_in_its_title() {
    use std::os::unix::process::CommandExt;
    isolated(|| {
        let _server = started(Command::new("cat").arg0("pgx: writer for /var/lib/main"));
        assert_eq!(report("pgx")["process"]["name"], "pgx");
    });
}
