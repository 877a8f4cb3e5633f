//! Go: frames with and without symbols, calls of C, and goroutines.

use super::watching::{await_routes, get, has_lines, record, says, whole_share};
use crate::command::PROFMON;
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_as_root, isolated_with_users};
use crate::modules::{Recording, has_note, has_whole, stacks};
use crate::program::Program;
use crate::toolchains::build_go;
use std::process::Command;

#[test]
fn a_stripped_program_has_whole_stacks_with_inlined_calls_and_lines() {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "work", &["-ldflags=-s -w"]) else { return };
    let (_program, recording, _) = record(Command::new(path));
    let calls = ["main.mix (work.go:20)", "main.crunch (work.go:26)", "main.main (work.go:54)"];
    recording.until(|model| {
        assert!(!has_note(model, "stripped") && model.lanes.is_empty());
        has_lines(model, &calls)
            && whole_share(model) >= 0.95
            && model.system.runtime_heap_bytes > Some(0)
    });
}

#[test]
fn c_code_has_the_go_function_that_called_it_and_never_another() {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "calls_c", &[]) else { return };
    let (_program, recording, _) = record(Command::new(path));
    recording.until(|model| {
        let has =
            |inner, outer| stacks(model).iter().any(|it| it.contains(inner) && it.contains(outer));
        assert!(
            !has(" spin ", " main.rest ") && !has(" doze ", " main.compute "),
            "{:#?}",
            stacks(model)
        );
        has(" spin ", " main.compute ")
            && has(" doze ", " main.rest ")
            && has_whole(model, "main.rest main.main")
    });
}

#[test]
fn goroutines_that_pile_up_are_named_by_where_they_wait() {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "ledger", &["-ldflags=-s -w"]) else { return };
    let (_server, recording, port) = record(Command::new(path));
    recording.until(|model| {
        get(&port, &["/watch"]);
        says(
            model,
            usize::MAX,
            &["More and more goroutines wait in main.awaitChange (ledger.go:43)"],
        )
    });
}

#[test]
fn a_version_that_is_not_known_gets_native_frames_and_a_note() {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "work", &["-ldflags=-X runtime.buildVersion=go1.99"])
    else {
        return;
    };
    let (_program, recording, _) = record(Command::new(path));
    recording.until(|model| {
        assert!(!has_whole(model, "main.main"));
        has_note(model, "This Go 1.99 program")
            && stacks(model).iter().any(|it| it.contains("main.crunch"))
    });
}

/// `start` makes the commands of the server and of the monitor.
fn names_the_holder(start: impl Fn(&str) -> Command, route: Option<&str>) {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "ledger", &["-ldflags=-s -w"]) else { return };
    let mut server = Program::spawn(&mut start(&path));
    let port = server.line();
    let recording = Recording::start(start(PROFMON), &server);
    if route.is_some() {
        await_routes(&recording);
    }
    recording.until(|model| {
        get(&port, &["/save", "/save", "/balance"]);
        let holder = [
            "waiting for a mutex in main.(*Ledger).",
            "held by goroutine",
            "main.(*Ledger).save (ledger.go:23)",
        ];
        says(model, 1, &[&holder, route.as_slice()].concat())
    });
}

#[test]
fn a_request_follows_its_goroutine_to_the_holder_of_a_mutex() {
    isolated_as_root(|| names_the_holder(|path| Command::new(path), Some("GET /")));
}

#[test]
fn a_plain_user_sees_the_holder_of_a_mutex_too() {
    isolated_with_users(|| names_the_holder(|path| as_user(65534, path), None));
}

fn names_the_work_of_another_goroutine(arguments: &[&str], words: &[&str]) {
    let workshop = Workshop::new();
    let Some(path) = build_go(&workshop, "relay", &["-ldflags=-s -w"]) else { return };
    let mut command = Command::new(path);
    command.args(arguments);
    let (_server, recording, port) = record(command);
    await_routes(&recording);
    recording.until(|model| {
        get(&port, &["/", "/", "/", "/", "/?scan"]);
        assert!(!says(model, usize::MAX, &["GET /", "standBy"]));
        says(model, 1, &[words, &["GET /", "main.scan"]].concat())
    });
}

const IN_HANDLER: [&str; 2] = ["a channel in main.answer", "meanwhile relay ran"];

#[test]
fn work_that_a_request_hands_to_another_goroutine_is_named() {
    isolated_as_root(|| names_the_work_of_another_goroutine(&["0"], &IN_HANDLER));
}

#[test]
fn a_wrapped_connection_leads_to_its_own_goroutine() {
    isolated_as_root(|| names_the_work_of_another_goroutine(&["4"], &IN_HANDLER));
}

#[test]
fn a_goroutine_that_is_out_of_reach_is_not_replaced_by_a_guard_or_a_bystander() {
    isolated_as_root(|| names_the_work_of_another_goroutine(&["12"], &["meanwhile relay ran"]));
}

#[test]
fn a_connection_that_only_variables_on_the_stack_hold_leads_to_its_goroutine() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let Some(path) = build_go(&workshop, "plain", &["-ldflags=-s -w"]) else { return };
        let (_server, recording, port) = record(Command::new(path));
        await_routes(&recording);
        recording.until(|model| {
            get(&port, &["/", "/", "/", "/", "/?doze"]);
            says(model, 1, &["GET /", "sleeping in main.serve (plain.go:17)"])
        });
    });
}
