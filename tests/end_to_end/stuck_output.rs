//! A recording whose file takes nothing more.

use crate::command::{PROFMON, error_of, named, profmon, report, succeed};
use crate::deadline::InTime;
use crate::isolation::{isolated, run};
use crate::program::Program;
use crate::pty::Pty;
use crate::recording::scratch_file;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use tempfile::TempDir;

fn fifo() -> (TempDir, String) {
    let (folder, path) = scratch_file();
    succeed(Command::new("mkfifo").arg(&path));
    (folder, path)
}

/// Opens the FIFO, fills it, and never reads it.
fn block(path: &str) -> File {
    use std::io::Write;
    let mut options = File::options();
    let mut file =
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
    while file.write(&[0; 4096]).is_ok() {}
    file
}

fn record(pid: &str, path: &str) -> Program {
    let script = r#"exec "$0" record "$1" -o "$2" --force 2>&1"#;
    let mut recorder = Program::spawn(Command::new("sh").args(["-c", script, PROFMON, pid, path]));
    assert!(recorder.line().contains("recording to"));
    recorder
}

#[test]
fn record_says_that_nobody_reads_and_ends_at_sigterm() {
    let rover = Program::start("rover", &[]);
    for has_idle_reader in [false, true] {
        let (_folder, path) = fifo();
        let _reader = has_idle_reader.then(|| block(&path));
        let mut recorder = record(&rover.pid, &path);
        assert!(recorder.line().contains(&format!("nobody reads {path}")));
        kill_process(Pid::from_child(&recorder.child), Signal::TERM).unwrap();
        assert_eq!(recorder.finish().code(), Some(2));
        assert!(recorder.line().contains("of the recording is lost"));
    }
}

#[test]
fn a_reader_that_comes_late_gets_the_whole_recording() {
    let ((_folder, path), (_other, copy)) = (fifo(), scratch_file());
    let mut rover = Program::start("rover", &[]);
    let mut recorder = record(&rover.pid, &path);
    assert!(recorder.line().contains("nobody reads"));
    rover.step("again");
    rover.finish();
    std::fs::write(&copy, Command::new("cat").arg(&path).output_in_time().stdout).unwrap();
    assert!(recorder.finish().success());
    let report = report(&copy);
    assert_eq!(named(&report["ticks"], "control")["count"], 200);
    assert!(!report["findings"].to_string().contains("not closed"));
}

#[test]
fn the_screen_lives_while_nobody_reads_its_recording() {
    let ((_folder, path), mut rover) = (fifo(), Program::start("rover", &[]));
    let _reader = block(&path);
    let mut terminal = Pty::profmon(&["attach", &rover.pid, "--record", &path, "--force"]);
    terminal.shows("nobody reads");
    rover.kill();
    terminal.shows("■ dead");
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.exit_status(), 2);
    assert!(terminal.is_restored());
}

#[test]
fn a_disk_that_is_full_from_the_start_is_named_as_the_cause() {
    isolated(|| {
        let rover = Program::start("rover", &[]);
        run("mkdir /dev/shm/full && mount -t tmpfs -o size=4k tmpfs /dev/shm/full");
        std::fs::write("/dev/shm/full/ballast", [1; 4096]).unwrap();
        let mut run = profmon(&["run", "-o", "/dev/shm/full/b.pmon", "--", "true"]);
        let of_run = run.env("XDG_CACHE_HOME", "/dev/shm/cache").output_in_time().stderr;
        let of_record = error_of(&["record", &rover.pid, "-o", "/dev/shm/full/a.pmon"]);
        for message in [of_record, String::from_utf8(of_run).unwrap()] {
            let is_true =
                message.contains("No space left") && message.contains("nothing was recorded");
            assert!(is_true && !message.contains("can be opened"), "{message}");
        }
    });
}
