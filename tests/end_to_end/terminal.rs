//! The terminal is given back however the monitor ends, and may be plain, small or gone.

use crate::command::{PROFMON, report, wait_for};
use crate::program::Program;
use crate::pty::{Pty, command};
use profmon::ui::{Appearance, Terminal};
use rustix::process::Signal;

#[test]
fn the_terminal_is_restored_after_each_way_to_quit() {
    let rover = Program::start("rover", &[]);
    let keys = ["q", "\x03"].map(Ok);
    for way in keys.into_iter().chain([Signal::TERM, Signal::HUP, Signal::INT].map(Err)) {
        let mut pty = Pty::profmon(&["attach", &rover.pid]);
        pty.shows("● live");
        assert!(!pty.is_restored());
        match way {
            Ok(keys) => pty.send(keys),
            Err(signal) => pty.signal(signal),
        }
        assert_eq!(pty.exit_status(), 0, "{way:?}");
        assert!(pty.is_restored(), "{way:?}");
    }
}

#[test]
fn the_terminal_is_restored_before_a_panic_is_reported() {
    if std::env::var_os("PANIC_ON_THE_SCREEN").is_some() {
        std::mem::forget(Terminal::open(Appearance::default()).unwrap());
        panic!("on purpose");
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut again = command(
        std::env::current_exe().unwrap().to_str().unwrap(),
        &["--exact", &name, "--nocapture"],
    );
    again.env("PANIC_ON_THE_SCREEN", "1");
    again.env("RUST_BACKTRACE", "0");
    let mut pty = Pty::spawn(again, 100, 50);
    assert_eq!(pty.exit_status(), 101);
    assert!(pty.bytes.windows(8).any(|bytes| bytes == b"\x1b[?1049h"));
    assert!(pty.is_restored() && pty.text().contains("on purpose"));
}

#[test]
fn control_z_gives_the_terminal_to_the_shell_and_fg_takes_it_back() {
    let rover = Program::start("rover", &[]);
    let script = r#"set -m; "$0" attach "$1"; echo "in the shell"; read -r line; fg"#;
    let mut pty = Pty::spawn(command("sh", &["-c", script, PROFMON, &rover.pid]), 100, 30);
    pty.shows("● live");
    pty.answers("\x1a", "in the shell");
    assert!(pty.is_restored());
    pty.answers("\n", "● live");
    pty.answers("4", "parse interval");
    pty.send("q");
    assert_eq!(pty.exit_status(), 0);
    assert!(pty.is_restored());
}

#[test]
fn control_z_without_a_shell_does_not_stop_for_ever() {
    let rover = Program::start("rover", &[]);
    let mut pty = Pty::profmon(&["attach", &rover.pid]);
    pty.shows("● live");
    pty.answers("\x1a?", "Choose a view");
}

#[test]
fn when_the_terminal_is_gone_the_monitor_ends_with_a_whole_recording() {
    let (rover, folder) = (Program::start("rover", &[]), tempfile::tempdir().unwrap());
    // Only a controlling terminal sends SIGHUP.
    for sends_a_signal in [true, false] {
        let file = folder.path().join(format!("{sends_a_signal}.pmon"));
        let file = file.to_str().unwrap();
        let mut attach = command(PROFMON, &["attach", &rover.pid, "--record", file]);
        attach.set_controlling_tty(sends_a_signal);
        let mut pty = Pty::spawn(attach, 100, 30);
        pty.shows("● rec");
        pty.hang_up();
        assert_eq!(pty.exit_status(), 0);
        let report = report(file);
        assert_eq!(report["ticks"][0]["count"], 100);
        assert!(!report["findings"].to_string().contains("not closed"));
    }
}

#[test]
fn a_serial_console_gets_80_by_24_in_plain_ascii() {
    let rover = Program::start("rover", &[]);
    let mut attach = command(PROFMON, &["attach", &rover.pid, "--ascii"]);
    for (name, value) in [("LANG", "C"), ("TERM", "linux"), ("NO_COLOR", "1")] {
        attach.env(name, value);
    }
    let mut pty = Pty::spawn(attach, 0, 0);
    let screen = pty.shows("q quit");
    assert_eq!(screen.lines().count(), 24);
    assert_eq!(screen.lines().map(|line| line.trim_end().len()).max(), Some(80));
    for (keys, expected) in
        [("2", "anon"), ("3", "by cause"), ("w", "Scopes"), ("\r", "logarithmic"), ("5", "Threads")]
    {
        assert_eq!(pty.answers(keys, expected).matches('?').count(), 1, "only `? help`");
    }
    let written = String::from_utf8_lossy(&pty.bytes);
    assert!(written.is_ascii() && !written.contains("38;5;"));
}

#[test]
fn the_picture_follows_the_size_of_the_terminal() {
    let rover = Program::start("rover", &[]);
    let mut pty = Pty::profmon(&["attach", &rover.pid]);
    pty.shows("● live");
    for (columns, rows) in [(60, 12), (200, 50), (80, 24)] {
        pty.resize(columns, rows);
        wait_for("the footer in the corner", || {
            pty.text();
            let corner =
                pty.parser.screen().contents_between(rows - 1, columns - 5, rows - 1, columns - 1);
            (corner == "quit").then_some(())
        });
    }
}
