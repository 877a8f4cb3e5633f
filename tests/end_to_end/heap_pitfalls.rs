//! What has misled or hung other heap profilers.

use crate::command::{number, report, wait_for};
use crate::compiler::Workshop;
use crate::program::Program;
use crate::run::NO_FLAGS;
use crate::sites::through;
use serde_json::Value;

#[test]
fn sampling_every_block_never_hangs_on_the_loader_or_after_a_fork() {
    let workshop = Workshop::new();
    let plugin = workshop.compile("plugin.cpp", &["-shared", "-fPIC"]);
    let storm = workshop.compile("loader_storm.cpp", &["-ldl"]);
    let mut run = Program::spawn(workshop.run(&[&storm, &plugin]).env("PROFMON_SAMPLE", "1"));
    assert!(wait_for("its end", || run.child.try_wait().unwrap()).success());
    assert_eq!(run.line(), "30 children finished");
    let report = workshop.recorded();
    assert!(through(&report, "load_tiles", "allocated_bytes") >= 64 << 20);
    assert_eq!(through(&report, "load_tiles", "live_bytes"), 0);
}

/// Returns the report from the moment at which the program holds its memory.
fn holding(way: &str, workshop: &Workshop) -> Value {
    let program = workshop.compile("outside.c", NO_FLAGS);
    let mut run = Program::spawn(&mut workshop.run(&[&program, way, &workshop.path("file")]));
    let report = report(&run.line());
    assert!(run.finish().success());
    report
}

fn warns(report: &Value) -> bool {
    report["findings"].to_string().contains("outside the counted heap")
}

#[test]
fn memory_from_an_allocator_of_the_programs_own_gets_a_warning() {
    let report = holding("pool", &Workshop::new());
    assert!(warns(&report) && number(&report["memory"]["outside_heap_bytes"]) >= 500 << 20);
}

#[test]
fn a_heap_that_was_never_touched_is_above_the_resident_size() {
    let report = holding("untouched", &Workshop::new());
    assert_eq!(number(&report["heap"]["live_bytes"]) >> 20, 1024);
    assert!(number(&report["memory"]["resident_bytes"]) < 64 << 20);
    assert!(!warns(&report) && report["memory"]["outside_heap_bytes"] == 0);
}

#[test]
fn the_pages_of_a_mapped_file_are_neither_heap_nor_outside_it() {
    let workshop = Workshop::new();
    std::fs::File::create(workshop.path("file")).unwrap().set_len(256 << 20).unwrap();
    let report = holding("file", &workshop);
    assert!(number(&report["memory"]["resident_bytes"]) >= 256 << 20);
    assert!(number(&report["heap"]["peak_bytes"]) < 1 << 20 && !warns(&report));
}
