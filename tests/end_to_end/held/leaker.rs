//! Starts a program that leaks, and checks a census of it.

use crate::command::{number, output_of};
use crate::compiler::Workshop;
use crate::program::Program;
use serde_json::Value;
use std::process::Command;

pub const PYTHON_LEAKS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/leaks.py");

pub struct Leaker {
    pub program: Program,
    /// What it has leaked, by its own exact count.
    pub bytes: u64,
    /// It has the file of a native program.
    _workshop: Option<Workshop>,
}

/// The path of `leaks.cpp`, compiled.
pub fn native_leaks(workshop: &Workshop) -> String {
    workshop.compile_once("leaks.cpp", &[], || _ = workshop.compile("leaks.cpp", &[] as &[&str]))
}

impl Leaker {
    pub fn start(command: &mut Command) -> Self {
        let mut program = Program::spawn(command);
        Self { bytes: program.line().parse().unwrap(), program, _workshop: None }
    }

    pub fn native(way: &str, items: u32) -> Self {
        let workshop = Workshop::new();
        let mut command = Command::new(native_leaks(&workshop));
        Self { _workshop: Some(workshop), ..Self::start(command.args([way, &items.to_string()])) }
    }

    pub fn python(interpreter: &str, way: &str, items: u32) -> Self {
        Self::start(Command::new(interpreter).args([PYTHON_LEAKS, way, &items.to_string()]))
    }

    /// The `memory` of a report with a census.
    pub fn census(&self) -> Value {
        let text = output_of(&["report", &self.program.pid, "--held", "--json", "--no-observe"]);
        assert!(!text.contains("hunter2"), "the report has some of the process's contents");
        serde_json::from_str::<Value>(&text).unwrap()["memory"].take()
    }

    /// Checks that the largest owner is this one, with all that has leaked. Returns it.
    #[track_caller]
    pub fn is_held_by(&self, owner: &str) -> Value {
        let mut memory = self.census();
        let largest = memory["held"][0].take();
        assert_eq!(largest["owner"], owner, "{largest:#} {:#}", memory["census"]);
        assert!(is_near(number(&largest["bytes"]), self.bytes), "not {}: {largest:#}", self.bytes);
        largest
    }
}

pub fn is_near(bytes: u64, exact: u64) -> bool {
    bytes.abs_diff(exact) <= exact / 10
}
