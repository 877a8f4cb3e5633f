//! The probe's walk of stacks that compilers lay out in unusual ways.

use crate::command::output_of;
use crate::compiler::{Workshop, quietly};
use crate::deadline::{PATIENCE, within};
use crate::host::finds;
use crate::program::Program;
use crate::sites::{sites, stack, through};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

#[test]
fn a_frame_address_that_is_an_expression_does_not_end_the_stack() {
    let workshop = Workshop::new();
    let path = workshop.compile("realigned.c", &workshop.sdk(&["--cflags", "--libs"]));
    let tables = quietly(Command::new("readelf").args(["--debug-dump=frames", &path]));
    assert!(tables.contains("DW_OP_deref") || !cfg!(target_arch = "x86_64"), "{tables}");
    let mut program = Program::spawn(&mut Command::new(path));
    program.line();
    let report = program.report();
    assert!(stack(&sites(&report)[0]).starts_with(&["inner", "outer", "main"]), "{report:#}");
}

#[test]
fn what_is_too_long_for_the_probe_never_passes_for_whole() {
    let workshop = Workshop::new();
    let path = workshop.compile("deep.c", &workshop.sdk(&["--cflags", "--libs"]));
    let mut program = Program::spawn(&mut Command::new(path));
    program.line();
    let folded = output_of(&["export", &program.pid, "--format", "folded"]);
    let line_of = |function: &str| folded.lines().find(|it| it.contains(function)).unwrap();
    assert!(line_of("descend").starts_with("(cut);descend;"), "{folded}");
    assert!(!line_of(";main ").contains("(cut)"), "{folded}");

    let counters = program.report()["counters"].take();
    let counters = counters.as_array().unwrap();
    assert!(counters.iter().all(|it| it["name"].as_str().unwrap().contains("nn…")));
    assert_eq!(
        counters.iter().map(|it| it["total"].to_string()).collect::<BTreeSet<_>>(),
        ["1", "2"].map(String::from).into()
    );
}

#[test]
fn a_program_that_aborts_at_a_panic_has_stacks_or_is_told_how_to_get_them() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("abort");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--package=profmon-test-programs", "--bin=hoarder"]);
    cargo.args(["--config", "profile.dev.panic='abort'", "--target-dir"]).arg(&folder);
    #[allow(clippy::disallowed_methods)]
    let status = within(10 * PATIENCE, "the build with panic=abort", || cargo.status());
    assert!(status.unwrap().success());
    let report_of = |path: &Path| {
        let mut program = Program::spawn(Command::new(path).arg("amounts"));
        program.line();
        program.report()
    };
    let built = folder.join("debug/hoarder");
    let report = report_of(&built);
    let version = quietly(Command::new(env!("CARGO")).arg("--version"));
    let has_tables = version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 92;
    assert_eq!(through(&report, "hoarder::main", "live_bytes") > 20_000_000, has_tables);
    assert_eq!(finds(&report, "force-unwind-tables"), !has_tables);

    let without_tables = folder.join("without-tables");
    quietly(
        Command::new("objcopy").arg("--remove-section=.eh_frame*").args([&built, &without_tables]),
    );
    assert!(finds(&report_of(&without_tables), "force-unwind-tables"));
}
