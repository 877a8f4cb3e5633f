//! What is not counted or not timed is said so.

use crate::command::number;
use crate::compiler::Workshop;
use crate::host::count;
use crate::observer::compile;
use crate::program::Program;
use std::process::Command;

#[test]
fn a_timed_thread_that_has_ended_vouches_for_no_other_thread() {
    let workshop = Workshop::new();
    let path = compile(&workshop, "untimed.c", &[""; 0]);
    for thread in ["main", "other"] {
        let mut program = Program::spawn(Command::new(&path).arg(thread));
        program.line();
        let report = program.report();
        assert_eq!(report["verdict"], "unmeasured", "{thread}: {report:#}");
        assert!(report["untimed"].to_string().contains("The work of"), "{thread}: {report:#}");
    }
}

#[test]
fn each_scope_of_a_signal_handler_that_reuses_a_name_is_counted_or_counted_as_lost() {
    let workshop = Workshop::new();
    let mut program =
        Program::spawn(&mut Command::new(compile(&workshop, "same_name.c", &[""; 0])));
    let opened: u64 = program.line().parse().unwrap();
    let report = program.report();
    let lost = number(&report["dropped"]["reentrant"]);
    assert_eq!(count(&report, "scopes", "work") + lost, opened);
    assert!((1..5000).contains(&lost), "{lost}");
}
