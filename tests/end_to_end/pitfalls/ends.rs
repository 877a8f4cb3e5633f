//! A clean end is never taken for a crash.

use crate::command::{profmon, succeed, wait_for};
use crate::compiler::Workshop;
use crate::isolation::isolated;
use crate::observer::compile;
use crate::program::Program;
use std::fs::{File, read_to_string};
use std::process::Command;

#[test]
fn under_run_every_form_of_exec_passes_its_arguments_on_and_is_no_crash() {
    let workshop = Workshop::new();
    let program = workshop.compile("execs.c", &[""; 0]);
    for (function, word) in [
        ("execl", "inherited"),
        ("execlp", "inherited"),
        ("execle", "given"),
        ("execveat", "given"),
    ] {
        let output = succeed(&mut workshop.run(&[&program, function]));
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{word} 1 2 3 4 5 6\n"));
        let summary = String::from_utf8(output.stderr).unwrap();
        assert!(summary.contains("replaced by exec") && !summary.contains("dead"), "{summary}");
    }
}

#[test]
fn in_a_container_watch_says_that_it_does_not_know_how_a_forked_child_ended() {
    isolated(|| {
        let workshop = Workshop::new();
        let path = compile(&workshop, "short_child.c", &[""; 0]);
        let (mut parent, log) = (Program::spawn(&mut Command::new(path)), workshop.path("log"));
        parent.line();
        let mut watch = profmon(&["watch", "short_child", "--after", "0s", "--dir"]);
        watch.arg(workshop.path("box")).stderr(File::create(&log).unwrap());
        let mut watch = Program::spawn(&mut watch);
        let wait_for_log = |words: &str| {
            wait_for(words, || read_to_string(&log).unwrap().contains(words).then_some(()));
        };
        wait_for_log("watching for");
        parent.step("");
        wait_for_log("the system does not say how");
        parent.kill();
        let first = watch.line();
        assert!(first.contains(&format!("short_child {}: It was killed", parent.pid)), "{first}");
    });
}
