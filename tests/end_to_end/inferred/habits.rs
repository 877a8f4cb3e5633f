//! Starts `habits.c`, and observes it as an ordinary user.

use super::recorder::{NOBODY, Recorder};
use crate::command::PROFMON;
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_with_users};
use crate::program::Program;
use std::process::Command;

pub fn command(arguments: &[&str]) -> Command {
    let (workshop, flags) = (Workshop::new(), ["-fno-builtin"]);
    let path =
        workshop.compile_once("habits.c", &flags, || _ = workshop.compile("habits.c", &flags));
    let mut command = as_user(NOBODY, path);
    command.args(arguments);
    command
}

/// It returns once the habit is under way.
pub fn start(arguments: &[&str]) -> Program {
    let mut program = Program::spawn(&mut command(arguments));
    program.line();
    program
}

/// The monitor comes after the habit has begun.
pub fn observe(arguments: &[&str], options: &[&str], test: impl FnOnce(Program, Recorder)) {
    isolated_with_users(|| {
        let program = start(arguments);
        let recorder = Recorder::spawn(as_user(NOBODY, PROFMON), &program.pid, options);
        test(program, recorder);
    });
}
