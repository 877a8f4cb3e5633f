//! Several processes in one recording, on one screen and in one trace.

use super::site::{Site, signal};
use crate::command::{named, output_of, profmon, wait_for};
use crate::deadline::InTime;
use crate::program::Program;
use crate::pty::Pty;
use rustix::process::Signal;
use serde_json::Value;

#[test]
fn a_trace_has_all_processes_with_lone_scopes_states_and_the_stack_of_a_stall() {
    let site = Site::new();
    let (control, mut holder, mut lone) =
        (site.start("loop"), site.start("holder"), site.start("lone"));
    let file = site.workshop.path("all.pmon");
    let mut recorder = Program::spawn(&mut profmon(&[
        "record",
        &control.pid,
        &holder.pid,
        &lone.pid,
        "-o",
        &file,
    ]));
    wait_for("the observer", || {
        let report = profmon(&["report", &file, "--json"]).output_in_time().stdout;
        serde_json::from_slice::<Value>(&report).ok().filter(|it| it["evidence"][0].is_object())
    });
    lone.step("go");
    holder.step("hold");
    wait_for("the late tick", || {
        (named(&control.report()["ticks"], "control")["over_budget"] != 0).then_some(())
    });
    signal(&recorder, Signal::TERM);
    assert!(recorder.finish().success());

    let trace: Value =
        serde_json::from_str(&output_of(&["export", &file, "--format", "chrome"])).unwrap();
    let of_kind = |kind: &str| -> Vec<&Value> {
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == kind).collect()
    };
    let longest = |kind| {
        of_kind(kind).into_iter().max_by_key(|it| it["dur"].as_f64().unwrap() as u64).unwrap()
    };
    let (tick, state, stall) = (longest("tick"), longest("state"), longest("stall"));
    assert_eq!(
        (&state["name"], stall["pid"].to_string()),
        (&"blocked".into(), control.pid.clone())
    );
    assert!(
        stall["args"]["stack"].as_array().unwrap().contains(&"append_to_journal".into()),
        "{stall}"
    );
    assert!((stall["ts"].as_f64().unwrap() - tick["ts"].as_f64().unwrap()).abs() < 1000.0);
    let processes = of_kind("__metadata").into_iter().filter(|it| it["name"] == "process_name");
    assert_eq!(processes.count(), 3);
    // The lone scopes ran just before the stall, by one clock, and the empty ones are mostly only counted.
    let scopes = of_kind("lone_scope");
    assert!((2..5000).contains(&scopes.len()), "{}", scopes.len());
    for scope in scopes {
        let is_before = scope["ts"].as_f64() < state["ts"].as_f64();
        assert!(is_before && scope["pid"].as_u64() == lone.pid.parse().ok(), "{scope} and {state}");
    }
    assert_eq!(named(&lone.report()["scopes"], "step")["count"], 1_000_000);

    let mut screen = Pty::profmon(&["replay", &file]);
    screen.shows("Overview");
    // The page that `w` opens has such a panel too, but only the timeline has the other process.
    screen.answers("w6", &format!("{} {}", site.name("lone"), lone.pid));
    let text = screen.shows("Waited here");
    assert!(
        [&holder, &lone].iter().all(|it| text.contains(&it.pid)) && text.contains("$(reboot)"),
        "{text}"
    );
    screen.answers(&"+".repeat(30), "window 1µs");
}

#[test]
fn attach_shows_the_lone_scopes_of_several_processes() {
    let site = Site::new();
    let (control, mut lone) = (site.start("loop"), site.start("lone"));
    lone.step("go");
    let trace = output_of(&["export", &lone.pid, "--format", "chrome"]);
    assert!(trace.contains(r#""name":"step""#), "{trace}");
    let mut screen = Pty::profmon(&["attach", &control.pid, &lone.pid]);
    screen.shows("Overview");
    screen.answers("6", &format!("{} {}", site.name("lone"), lone.pid));
    screen.answers("\x1b[F", "are only counted");
}
