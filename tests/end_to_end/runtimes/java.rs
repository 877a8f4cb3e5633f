//! Java: interpreted and compiled frames, locks, and pauses.

use super::watching::{await_routes, get, has_lines, record, says, whole_share};
use crate::compiler::Workshop;
use crate::isolation::isolated_as_root;
use crate::toolchains::java;
use profmon_update::Loss;
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn compiled_methods_have_whole_stacks_with_lines() {
    let workshop = Workshop::new();
    let Some(command) = java(&workshop, "Work") else { return };
    let (_program, recording, _) = record(command);
    let calls = ["Work.allocate (Work.java:28)", "Work.main (Work.java:38)"];
    recording.until(|model| has_lines(model, &calls) && whole_share(model) >= 0.95);
}

#[test]
fn a_deadlock_has_both_threads_by_their_full_names_with_their_locks_and_lines() {
    let workshop = Workshop::new();
    let Some(command) = java(&workshop, "Knot") else { return };
    let (_program, recording, _) = record(command);
    let words = [
        "Deadlock",
        "\"teller-of-the-first-counter\" is waiting for a mutex (ReentrantLock) in Knot.deposit (Knot.java:15)",
        "\"auditor-from-head-office\" is waiting for a monitor (Knot$Ledger) in Knot.inspect (Knot.java:23)",
    ];
    recording.until(|model| says(model, 1, &words));
}

#[test]
fn a_full_collection_is_named_with_its_cause() {
    let workshop = Workshop::new();
    let Some(mut command) = java(&workshop, "Bank") else { return };
    command.arg("6000000");
    let (_server, recording, port) = record(command);
    recording.until(|model| {
        get(&port, &["/tidy"]);
        says(model, 1, &["a full garbage collection, ", "(System.gc())"])
            && model.system.runtime_heap_bytes > Some(100 << 20)
    });
}

#[test]
fn pauses_that_the_monitor_has_missed_are_counted() {
    let workshop = Workshop::new();
    let Some(mut command) = java(&workshop, "Bank") else { return };
    command.arg("500000");
    let (_server, recording, port) = record(command);
    recording.until(|model| {
        get(&port, &["/tidy"]);
        !model.pauses.is_empty()
    });
    let monitor = Pid::from_child(&recording.monitor.child);
    kill_process(monitor, Signal::STOP).unwrap();
    (0..4).for_each(|_| get(&port, &["/tidy"]));
    kill_process(monitor, Signal::CONT).unwrap();
    recording.until(|model| model.lost.get(&Loss::Pauses) >= Some(&2));
}

#[test]
fn a_convoy_is_put_down_to_its_monitor_and_the_method_that_holds_it() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let Some(mut command) = java(&workshop, "Bank") else { return };
        command.arg("0");
        let (_server, recording, port) = record(command);
        await_routes(&recording);
        recording.until(|model| {
            get(&port, &["/post"; 4]);
            says(
                model,
                1,
                &["GET /post", "a monitor (Bank$Ledger)", "Bank$Ledger.post (Bank.java:11)"],
            )
        });
    });
}
