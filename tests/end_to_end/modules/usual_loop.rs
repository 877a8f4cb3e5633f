//! Builds `usual_loop.c` as a library, and runs it in `loop_host.c`.

use super::recording::{has_lane, has_whole};
use crate::compiler::Workshop;
use crate::isolation::run;
use crate::program::Program;
use profmon_model::Model;
use std::process::Command;

/// Replaces the workshop's `libloop.so` as a package manager does, and returns its path.
pub fn install(workshop: &Workshop, flags: &[&str]) -> String {
    let built = workshop.compile("usual_loop.c", &[&["-shared", "-fPIC"], flags].concat());
    run(&format!("chmod 755 {}; mv {built} {}", workshop.path(""), workshop.path("libloop.so")));
    workshop.path("libloop.so")
}

pub fn host(workshop: &Workshop) -> String {
    workshop.compile("loop_host.c", &["-ldl"])
}

/// `command` is the first line for the host.
pub fn start(mut host: Command, command: &str) -> Program {
    let mut program = Program::spawn(&mut host);
    program.step(command);
    program
}

/// Whether the loop was found, and both its stalls have whole stacks with all names.
pub fn is_understood(model: &Model) -> bool {
    has_lane(model, "serve")
        && has_whole(model, "nap serve run_loop")
        && has_whole(model, "crunch serve run_loop")
}
