//! Python's frames are the true ones, whatever the interpreter's file is called or has optimised.

use super::recording::{Recording, has_calls, stacks};
use crate::command::{PROFMON, profmon};
use crate::compiler::{Workshop, quietly};
use crate::inferred::put_ahead;
use crate::isolation::{as_user, is_root, isolated_as_root, run, skip};
use crate::program::Program;
use crate::pythons::{SYSTEM_PYTHON, interpreters};
use profmon_model::{Functions, Model};
use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/frames.py");

/// Records one of the script's functions until the recording has what is wanted.
fn record(python: &str, function: &str, is_done: impl Fn(&Model) -> bool) -> Option<Model> {
    let mut program = Program::spawn(Command::new(python).args([SCRIPT, function]));
    program.line();
    let recording = Recording::start(profmon(&[]), &program);
    put_ahead(&recording.monitor.pid);
    recording.until(is_done)
}

/// The running time in a function and in all that it calls, in seconds.
fn seconds_in(model: &Model, name: &str) -> f64 {
    let all = Functions::of(model, &model.profiles.whole, None).all;
    all.iter().find(|it| it.name.raw() == name).map_or(0.0, |it| it.total_ns.as_f64() / 1e9)
}

#[test]
fn functions_that_take_turns_at_one_address_each_get_their_share() {
    for python in interpreters() {
        let Some(model) = record(&python, "reuse", |it| seconds_in(it, "reuse") > 3.0) else {
            return;
        };
        for job in ["job_a", "job_b", "job_c", "job_d"] {
            let share = seconds_in(&model, job) / seconds_in(&model, "reuse");
            assert!((0.15..0.35).contains(&share), "{python}, {job}: {share}");
        }
        // A sample gets Python's frames only if the monitor runs near its time. Only root can ensure that.
        let running_ns = Functions::of(&model, &model.profiles.whole, None).running_ns;
        let share = seconds_in(&model, "reuse") * 1e9 / running_ns.as_f64();
        assert!(share > 0.8 || !is_root(), "{python}: {share}");
    }
}

#[test]
fn a_hot_constructor_is_called_once() {
    for python in interpreters() {
        let model = record(&python, "construct", |it| seconds_in(it, "construct") > 0.3);
        for stack in model.iter().flat_map(stacks) {
            let callers = stack.split_once("__init__ ").map(|(_, callers)| callers);
            assert!(callers.is_none_or(|it| it.starts_with("construct ")), "{python}: {stack}");
        }
    }
}

#[test]
fn a_copy_of_the_interpreter_under_any_name_shows_nested_functions_by_their_whole_names() {
    for python in interpreters() {
        let workshop = Workshop::new();
        let (venv, copy) = (workshop.path("venv"), workshop.path("venv/bin/server"));
        run(&format!(
            "{python} -m venv --copies --without-pip {venv}; mv {venv}/bin/python {copy}"
        ));
        // Functions have qualified names from 3.11 on.
        let nested = "parse_request.<locals>.nested";
        let qualified = format!("spin {nested}.<locals>.<lambda> {nested} parse_request");
        record(&copy, "parse_request", |model| {
            has_calls(model, &qualified) || has_calls(model, "spin <lambda> nested parse_request")
        });
    }
}

#[test]
fn the_frames_are_read_after_libpython_was_replaced_or_deleted() {
    let script = "from sysconfig import get_config_var as get; print(get('LIBDIR') + '/' + get('INSTSONAME'))";
    let installed = quietly(Command::new(SYSTEM_PYTHON).args(["-c", script]));
    if !std::path::Path::new(installed.trim()).exists() {
        return skip("the shared library of the system's Python");
    }
    isolated_as_root(|| {
        for (user, change) in [0, 65534].into_iter().flat_map(|it| [(it, "mv other"), (it, "rm")]) {
            let workshop = Workshop::new();
            let (folder, library) = (workshop.path(""), workshop.path("libpython3.so"));
            run(&format!(
                "cd {folder}; chmod 755 .; cp {SCRIPT} .; cp {} {library}",
                installed.trim()
            ));
            let mut host = as_user(user, workshop.compile("python_host.c", &["-ldl"]));
            host.args([&library, SYSTEM_PYTHON, &workshop.path("frames.py"), "parse_request"]);
            let mut program = Program::spawn(&mut host);
            program.line();
            run(&format!(
                "cd {folder}; cp $(cc -print-file-name=libc.so.6) other; {change} {library}"
            ));
            Recording::start(as_user(user, PROFMON), &program)
                .until(|model| has_calls(model, "spin") && has_calls(model, "parse_request"));
        }
    });
}
