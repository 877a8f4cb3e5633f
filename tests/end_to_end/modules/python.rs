//! Python's frames are the true ones, whatever the interpreter's file is called or has optimised.

use super::recording::{Recording, has_calls, stacks};
use crate::command::profmon;
use crate::compiler::Workshop;
use crate::isolation::run;
use crate::program::Program;
use crate::pythons::interpreters;
use profmon::model::{Functions, Model};
use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/frames.py");

/// Records one of the script's functions until the recording has what is wanted.
fn record(python: &str, function: &str, is_done: impl Fn(&Model) -> bool) -> Option<Model> {
    let mut program = Program::spawn(Command::new(python).args([SCRIPT, function]));
    program.line();
    Recording::start(profmon(&[]), &program).until(is_done)
}

/// The running time in a function and in all that it calls, in seconds.
fn seconds_in(model: &Model, name: &str) -> f64 {
    let all = Functions::of(model, &model.profiles.whole, None).all;
    all.iter().find(|it| it.name.raw() == name).map_or(0.0, |it| it.total_ns.as_f64() / 1e9)
}

#[test]
fn functions_that_take_turns_at_one_address_each_get_their_share() {
    for python in interpreters() {
        let Some(model) = record(&python, "reuse", |it| seconds_in(it, "reuse") > 1.2) else {
            return;
        };
        for job in ["job_a", "job_b", "job_c", "job_d"] {
            let share = seconds_in(&model, job) / seconds_in(&model, "reuse");
            assert!((0.15..0.35).contains(&share), "{python}, {job}: {share}");
        }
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
