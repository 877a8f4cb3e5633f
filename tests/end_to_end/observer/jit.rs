//! Code that is made at run time gets its names from `/tmp/perf-PID.map`.

use super::session::{Session, compile, functions};
use crate::compiler::Workshop;
use crate::isolation::{isolated_as_root, run, skip};
use crate::program::Program;
use profmon_update::EvidenceKind::Memory;
use std::process::Command;

/// Runs `write_map` in a shell, with the map's line in `$line` and its path in `$map`. Returns the
/// functions of a stall below the made code, and the observer's notes.
fn observe(write_map: &str) -> Option<(Vec<String>, String)> {
    let workshop = Workshop::new();
    let path = compile(&workshop, "jit.c", &["-fno-omit-frame-pointer"]);
    let mut program = Program::spawn(&mut Command::new(path));
    let line = program.line();
    let map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{}.map", program.pid)).unwrap();
    run(&format!("line='{line}'; map={}; {write_map}", map.display()));
    let session = Session::start(&program, &workshop);
    let number = program.step("").parse().unwrap();
    let recorded = session.finish();
    if !recorded.has(Memory) {
        skip("the right to read another process's memory");
        return None;
    }
    let stack = functions(&recorded.cause(number)).into_iter().map(str::to_owned).collect();
    Some((stack, recorded.model.observed.notes.iter().map(ToString::to_string).collect()))
}

#[test]
fn a_stack_goes_on_through_named_code_and_a_half_written_line_is_not_used() {
    let script = r#"printf '%s\n' "${line%JS*}old" "$line" >$map; printf %s "${line%der*}" >>$map"#;
    let Some((stack, notes)) = observe(script) else { return };
    assert!(stack.join(" ").contains("nap render main"), "{stack:?}");
    assert_eq!(notes, "");
}

#[test]
fn without_a_map_the_stack_ends_in_the_made_code_and_a_note_says_what_to_do() {
    let Some((stack, notes)) = observe("true") else { return };
    assert!(stack.ends_with(&["nap", "(JIT code)"].map(String::from)), "{stack:?}");
    assert!(notes.contains("write /tmp/perf-PID.map") && !notes.contains("node"), "{notes}");
}

#[test]
fn a_map_that_the_process_cannot_have_written_is_refused() {
    isolated_as_root(|| {
        for (script, reason) in [
            (r#"echo "$line" >$map; chown 1000 $map"#, "belongs to another user"),
            (r#"echo "$line" >$map; touch -d yesterday $map"#, "older than the process"),
            (r#"echo "$line" >/dev/shm/map; ln -s /dev/shm/map $map"#, "not a regular file"),
            ("mkfifo $map", "not a regular file"),
        ] {
            let (stack, notes) = observe(script).unwrap();
            assert!(stack.last().unwrap() == "(JIT code)" && notes.contains(reason), "{notes}");
        }
    });
}
