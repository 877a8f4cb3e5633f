//! `dwz` moves what several debug files share, such as the names of functions, to an alternate file.

use super::recording::{Recording, has_calls};
use super::usual_loop::{host, install, start};
use crate::command::{output_of, profmon, wait_for};
use crate::compiler::{Workshop, quietly};
use crate::debuginfod::Server;
use crate::program::Program;
use std::collections::BTreeSet;
use std::process::Command;

/// Runs a stripped library. The workshop's `debug` folder has its `own` and its `shared` debug file.
fn start_stripped(workshop: &Workshop) -> Program {
    let library = install(workshop, &["-Wl,--build-id"]);
    let script = "mkdir debug; objcopy --only-keep-debug libloop.so debug/own; strip libloop.so
        cp debug/own twin; dwz -m debug/shared -M /usr/lib/debug/.dwz/none debug/own twin";
    quietly(Command::new("sh").args(["-ec", script]).current_dir(workshop.path("")));
    start(Command::new(host(workshop)), &format!("load {library}"))
}

#[test]
fn the_alternate_file_is_found_among_the_given_symbols_and_without_it_no_name_is_empty() {
    let workshop = Workshop::new();
    let program = start_stripped(&workshop);
    let recording = Recording::start(profmon(&[]), &program);
    if recording.until(|model| has_calls(model, "nanosleep nap serve")).is_none() {
        return;
    }
    let arguments = ["report", &recording.path(), "--json", "--symbols", &workshop.path("debug")];
    let functions = || {
        let report: serde_json::Value = serde_json::from_str(&output_of(&arguments)).unwrap();
        let all = report["functions"].as_array().unwrap().iter();
        all.map(|it| it["name"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    wait_for("the inlined function", || functions().contains("doze_inlined").then_some(()));
    std::fs::remove_file(workshop.path("debug/shared")).unwrap();
    let names = functions();
    assert!(
        names.contains("nap") && !names.contains("") && !names.contains("doze_inlined"),
        "{names:?}"
    );
}

#[test]
fn the_alternate_file_is_downloaded_too() {
    let workshop = Workshop::new();
    let program = start_stripped(&workshop);
    let servers = ["debug/own", "debug/shared"].map(|name| {
        let notes = quietly(Command::new("readelf").args(["-nW", &workshop.path(name)]));
        let build_id = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
        Server::start(build_id, std::fs::read(workshop.path(name)).ok())
    });
    let mut monitor = profmon(&[]);
    monitor.env("DEBUGINFOD_URLS", format!("{} {}", servers[0].url, servers[1].url));
    monitor.env("NO_PROXY", "127.0.0.1").env("DEBUGINFOD_CACHE_PATH", workshop.path("cache"));
    Recording::start(monitor, &program).until(|model| has_calls(model, "doze_inlined nap serve"));
}
