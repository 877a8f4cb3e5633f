//! A folder, the processes of `night.c` under names that no other test uses, and a watch on them.

use crate::command::{PROFMON, profmon, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::observer::compile;
use crate::program::Program;
use profmon::recording::folder::{FiledIncident, incidents_in};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::File;
use std::process::Command;

pub struct Site {
    pub workshop: Workshop,
    pub folder: String,
    program: String,
    prefix: String,
}

pub fn signal(program: &Program, signal: Signal) {
    kill_process(Pid::from_child(&program.child), signal).unwrap();
}

/// Ends a watch as a service manager does.
pub fn stop(mut watch: Program) {
    signal(&watch, Signal::TERM);
    assert!(watch.finish().success());
}

impl Site {
    pub fn new() -> Self {
        let workshop = Workshop::new();
        let program = compile(&workshop, "night.c", &[] as &[&str]);
        let prefix =
            workshop.path("").chars().rev().filter(char::is_ascii_alphanumeric).take(6).collect();
        Self { folder: workshop.path("box"), workshop, program, prefix }
    }

    pub fn name(&self, role: &str) -> String {
        format!("{role}_{}", self.prefix)
    }

    pub fn command(&self, role: &str) -> Command {
        let path = self.workshop.path(&self.name(role));
        let _ = std::fs::hard_link(&self.program, &path);
        let mut command = Command::new(path);
        command.args([role, &self.workshop.path("lock")]);
        command
    }

    pub fn start(&self, role: &str) -> Program {
        let mut program = Program::spawn(&mut self.command(role));
        program.line();
        program
    }

    pub fn watch(&self, roles: &[&str], options: &[&str]) -> Program {
        self.watch_with(Command::new(PROFMON), roles, options)
    }

    /// It returns once the watch has begun.
    pub fn watch_with(&self, mut command: Command, roles: &[&str], options: &[&str]) -> Program {
        command.args(["watch", "--dir", &self.folder]).args(roles.iter().map(|it| self.name(it)));
        let log = File::create(self.workshop.path("log")).unwrap();
        let watch = Program::spawn(command.args(options).stderr(log));
        self.wait_for_message("watching for");
        watch
    }

    pub fn wait_for_message(&self, text: &str) -> String {
        let log = || std::fs::read_to_string(self.workshop.path("log")).unwrap();
        wait_for(text, || Some(log()).filter(|log| log.contains(text)))
    }

    /// None until there is history.
    pub fn report(&self, options: &[&str]) -> Option<Value> {
        let output = profmon(&["report", &self.folder, "--json"]).args(options).output_in_time();
        serde_json::from_slice(&output.stdout).ok()
    }

    /// Waits until the history has some seconds of the process, and so the observer is at work.
    pub fn wait_for_history_of(&self, program: &Program) {
        wait_for("history", || {
            let report = self.report(&["--pid", &program.pid])?;
            let run = report["processes"].as_array()?.last()?;
            (run["from"] != run["to"]).then_some(())
        });
    }

    /// The oldest first.
    pub fn incidents(&self) -> Vec<FiledIncident> {
        let mut all = incidents_in(self.folder.as_ref());
        all.sort_by_key(|it| it.incident.time_ns);
        all
    }

    pub fn bytes(&self) -> u64 {
        let files = walkdir::WalkDir::new(&self.folder).into_iter().flatten();
        files
            .filter_map(|it| it.metadata().ok())
            .filter(std::fs::Metadata::is_file)
            .map(|it| it.len())
            .sum()
    }
}
