//! The live monitor and the replay, driven by keys in a real terminal.

use crate::command::{PROFMON, error_of, named, report, wait_for};
use crate::program::{Program, segments_of};
use crate::pty::{Pty, command};

#[test]
fn keys_lead_from_the_first_screen_to_the_scope_to_blame_and_through_every_view() {
    let rover = Program::start("rover", &[]);
    let mut pty = Pty::profmon(&["attach", &rover.pid]);
    pty.shows("control on main was late");
    pty.shows("peak 64.0 MiB");
    pty.answers("g40\r", "Overview › control › #40");
    pty.shows("plan › load_map");
    pty.shows("loaded city");
    pty.answers("\r", "#40 › load_map");
    pty.answers("\x1b", "╭ Scopes");
    pty.answers("\x1b[C", "› #41");
    pty.answers("2", "anon outside the heap");
    pty.answers("3", "Late ticks by cause");
    pty.answers("4", "parse interval");
    pty.answers("5/lowest\r\r", "-9,223,372,036,854,775,808");
    pty.answers("?", "Choose a view");
    pty.send("q");
    assert_eq!(pty.exit_status(), 0);
}

#[test]
fn a_pause_freezes_the_picture_while_the_recording_goes_on() {
    let (mut rover, folder) = (Program::start("rover", &[]), tempfile::tempdir().unwrap());
    let mut attach = command(PROFMON, &["attach", &rover.pid]);
    attach.cwd(folder.path());
    let mut pty = Pty::spawn(attach, 100, 30);
    pty.shows("● live");
    pty.answers("r", "Recording to rover-");
    pty.answers("4/sense\r\r ", "paused");
    rover.step("again");
    let file = folder.path().join(format!("rover-{}.pmon", rover.pid));
    let frames = || named(&report(file.to_str().unwrap())["counters"], "frames")["total"].clone();
    wait_for("the second round in the recording", || (frames() == 200).then_some(()));
    assert!(pty.answers("l", " linear ").contains("calls 100 "));
    pty.answers(" ", "calls 200 ");
    pty.answers("r", "Wrote ");
    pty.answers("r", "-2.pmon");

    let mut replay = Pty::profmon(&["replay", file.to_str().unwrap()]);
    replay.shows("replay ");
    replay.answers("g140\r", "› #140");
    replay.shows("plan › load_map");
    replay.answers("4/sense\r\r{", "calls 100 ");
    replay.answers(">>> ", "calls 200 ");
}

#[test]
fn the_last_state_stays_on_screen_when_the_target_ends() {
    for (end, state) in
        [(Program::kill as fn(&mut Program), "■ dead"), (|it| _ = it.finish(), "■ exited")]
    {
        let mut rover = Program::start("rover", &[]);
        let mut pty = Pty::profmon(&["attach", &rover.pid]);
        pty.shows("● live");
        end(&mut rover);
        pty.shows(state);
        pty.answers("g40\r", "loaded city");
    }
}

#[test]
fn the_terminal_sends_clicks_until_the_mouse_is_left_to_it_and_gets_the_copied_answer() {
    use base64::Engine;
    let rover = Program::start("rover", &[]);
    let mut pty = Pty::profmon(&["attach", &rover.pid]);
    pty.shows("control on main was late");
    pty.answers("\x1b[<0;15;2M\x1b[<0;15;2m", "anon outside the heap");
    assert_eq!(pty.parser.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::ButtonMotion);
    pty.answers("M", "you can select text");
    assert_eq!(pty.parser.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);

    pty.answers("g40\ry", "to the terminal's clipboard");
    let sent = String::from_utf8_lossy(&pty.bytes).into_owned();
    let encoded = sent.split_once("\x1b]52;c;").unwrap().1.split('\x1b').next().unwrap();
    let text =
        String::from_utf8(base64::prelude::BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    assert!(text.contains("plan › load_map") && text.contains("rover.rs:"), "{text}");
}

#[test]
fn a_dead_process_can_be_attached_to() {
    let mut rover = Program::start("rover", &[]);
    rover.kill();
    let mut pty = Pty::profmon(&["attach", &rover.pid]);
    pty.shows("■ dead");
    pty.answers("g40\r", "loaded city");
}

#[test]
fn a_process_without_a_probe_shows_what_the_system_knows_and_how_to_get_more() {
    let mut cat = Program::spawn(&mut std::process::Command::new("cat"));
    // Its start would be work that is not timed, which has a sentence of its own.
    cat.step("started");
    let mut pty = Pty::profmon(&["attach", &cat.pid]);
    for expected in ["No event loop was found", "--tick", "Resident", "CPU time"] {
        pty.shows(expected);
    }
}

#[test]
fn the_demo_finds_its_stall_and_leaves_nothing_behind() {
    let mut pty = Pty::profmon(&["demo"]);
    let screen = pty.shows("control on motion was late");
    let pid = screen.split_whitespace().nth(2).unwrap().to_owned();
    assert_eq!(segments_of(&pid).len(), 1);
    pty.answers("i", "loaded map tile 0");
    pty.send("\x03");
    assert_eq!(pty.exit_status(), 0);
    assert!(segments_of(&pid).is_empty());
    assert!(!std::path::Path::new("/proc").join(pid).exists());
}

#[test]
fn a_screen_needs_a_terminal_and_a_target() {
    let rover = Program::start("rover", &[]);
    for arguments in [&["attach", &rover.pid][..], &["attach"], &["demo"]] {
        assert!(error_of(arguments).contains("stdout is not a terminal"));
    }
    let mut pty = Pty::profmon(&["attach", "4194999"]);
    assert_eq!(pty.exit_status(), 2);
    pty.shows("there is no process 4194999");
}
