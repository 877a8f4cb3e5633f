//! A crash has its thread, its line and its address, and a kill has its sender.

use super::{has_bpf, record};
use crate::command::{PROFMON, output_of};
use crate::compiler::Workshop;
use crate::inferred::{NOBODY, Recorder};
use crate::isolation::{as_user, isolated_as_root, isolated_with_users, run};
use crate::program::Program;
use serde_json::{Value, json};
use std::process::Command;

fn start(mut command: Command) -> Program {
    let mut program = Program::spawn(&mut command);
    program.line();
    program
}

fn at_the_end(recorder: &Recorder) -> Value {
    recorder.until("the end", |report| report["process"]["state"] == "died")
}

#[test]
fn a_fault_an_abort_and_an_overflow_have_their_lines() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let path = workshop.compile("crashes.c", &[""; 0]);
        let fault = "crashed in store (crashes.c:19): SIGSEGV on accessing address 0x10.";
        let abort = "aborted in give_up (crashes.c:21).";
        let cases = [
            ("null", "SIGSEGV", fault),
            ("raised_again", "SIGSEGV", fault),
            ("handler_aborts", "SIGABRT", fault),
            ("mended_then_null", "SIGSEGV", fault),
            ("abort", "SIGABRT", abort),
            ("mended_then_abort", "SIGABRT", abort),
            ("overflow", "SIGSEGV", "overflowed its stack in recurse (crashes.c:2"),
        ];
        for (kind, signal, words) in cases {
            let mut program = start(Command::new(&path));
            let Some(recorder) = record(&program.pid) else { return };
            program.tell(kind);
            let report = at_the_end(&recorder);
            let expected =
                format!("The process is dead (killed by {signal}). Thread \"parser\" {words}");
            assert!(
                report["findings"][0].as_str().unwrap().starts_with(&expected),
                "{kind}: {report:#}"
            );
            if words == fault {
                let crash = &report["process"]["crash"];
                assert_eq!(
                    [&crash["signal"], &crash["address"], &crash["thread"]],
                    ["SIGSEGV", "0x10", "parser"]
                );
                assert_eq!(crash["stack"].as_array().unwrap()[..2], ["store", "parse"]);
                assert!(crash["places"][0].as_str().unwrap().ends_with("crashes.c:19"));
                assert!(
                    output_of(&["report", &recorder.path]).contains("Where it crashed\n  at store")
                );
            }
        }
    });
}

#[test]
fn a_signal_from_another_process_names_the_sender_and_no_line() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let path = workshop.compile("crashes.c", &[""; 0]);
        for signal in ["SEGV", "TERM", "KILL"] {
            let mut program = start(Command::new(&path));
            let Some(recorder) = record(&program.pid) else { return };
            program.step("mended");
            run(&format!("kill -{signal} {}", program.pid));
            let report = at_the_end(&recorder);
            let crash = &report["process"]["crash"];
            assert_eq!(
                (&crash["sender"]["name"], &crash["stack"]),
                (&json!("sh"), &json!([])),
                "{report:#}"
            );
            let finding = report["findings"][0].as_str().unwrap();
            assert!(finding.ends_with(&format!("\"sh\" sent the SIG{signal}.")), "{finding}");
        }
    });
}

#[test]
fn an_ordinary_user_is_told_that_the_line_is_not_known() {
    isolated_with_users(|| {
        let workshop = Workshop::new();
        let mut program = start(as_user(NOBODY, workshop.compile("crashes.c", &[""; 0])));
        let recorder = Recorder::spawn(as_user(NOBODY, PROFMON), &program.pid, &[]);
        recorder.until("the observer", |report| has_bpf(report) == Some(false));
        program.tell("null");
        let report = at_the_end(&recorder);
        let findings = report["findings"].to_string();
        assert!(
            findings.contains("The line of the crash is not known") && findings.contains("sudo")
        );
        assert!(
            report["process"]["crash"].is_null() && !findings.contains("crashes.c"),
            "{report:#}"
        );
    });
}
