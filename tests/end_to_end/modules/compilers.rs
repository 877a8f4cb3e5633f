//! Programs from other compilers, linkers and C libraries than the usual ones.

use super::recording::{Recording, has_calls, has_lane, has_note, stacks};
use super::usual_loop::{host, install, is_understood, start};
use crate::command::profmon;
use crate::compiler::Workshop;
use crate::isolation::{run, skip};
use crate::program::Program;
use std::process::Command;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

#[test]
#[cfg(target_arch = "x86_64")]
fn unwind_tables_in_debug_frame_give_whole_stacks_also_when_they_are_packed() {
    for packing in ["-gz=none", "-gz=zlib"] {
        let workshop = Workshop::new();
        let flags = ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", packing];
        // No rule can be derived from code that returns by a jump, so only the table can give one.
        let library = install(&workshop, &[&flags[..], &["-mfunction-return=thunk"]].concat());
        let program = start(Command::new(host(&workshop)), &format!("load {library}"));
        Recording::start(profmon(&[]), &program).until(is_understood);
    }
}

#[test]
fn a_loop_on_musl_is_found_and_its_stacks_have_the_programs_frames() {
    if !cfg!(target_arch = "x86_64") || which::which("musl-gcc").is_err() {
        return skip("musl-gcc on x86-64");
    }
    let workshop = Workshop::new();
    let (host, library) = (workshop.path("host"), workshop.path("libloop.so"));
    run(&format!("musl-gcc -O2 -o {host} {PROGRAMS}/c/loop_host.c"));
    run(&format!("musl-gcc -O2 -shared -fPIC -o {library} {PROGRAMS}/c/usual_loop.c"));
    let program = start(Command::new(host), &format!("load {library}"));
    let model = Recording::start(profmon(&[]), &program).until(|model| {
        has_lane(model, "serve")
            && has_calls(model, "nanosleep nap serve run_loop")
            && has_calls(model, "crunch serve run_loop")
            && stacks(model).iter().any(|it| it.contains("scanf main "))
    });
    // Beyond these functions lies only musl's start of a thread, whose caller nothing proves.
    for stack in model.iter().flat_map(stacks) {
        let outside = stack.split_once(" run_loop ").or_else(|| stack.split_once(" main "));
        assert!(outside.is_none_or(|(_, rest)| rest.split(' ').count() <= 2), "{stack}");
    }
}

#[test]
fn a_loop_that_is_linked_statically_is_named_after_the_programs_function() {
    if !cfg!(target_arch = "x86_64") || which::which("musl-gcc").is_err() {
        return skip("musl-gcc on x86-64");
    }
    for compiler in ["musl-gcc", "cc"] {
        let workshop = Workshop::new();
        let path = workshop.path("static");
        run(&format!("{compiler} -O2 -fno-inline -static -o {path} {PROGRAMS}/c/static_loop.c"));
        let program = Program::spawn(&mut Command::new(path));
        Recording::start(profmon(&[]), &program).until(|it| has_lane(it, "serve"));
    }
}

#[test]
fn a_note_says_why_a_stripped_program_lacks_names() {
    let workshop = Workshop::new();
    let (host, library) = (host(&workshop), install(&workshop, &[]));
    run(&format!("strip {host}"));
    let program = start(Command::new(host), &format!("load {library}"));
    let mut monitor = profmon(&[]);
    monitor.env_remove("DEBUGINFOD_URLS");
    Recording::start(monitor, &program).until(|it| has_note(it, "loop_host is stripped"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn generated_code_without_a_frame_pointer_never_gets_its_callers_caller() {
    for frame in ["-UOWN_FRAME", "-DOWN_FRAME"] {
        let workshop = Workshop::new();
        let path = workshop.compile("frameless.c", &["-fno-omit-frame-pointer", frame]);
        let mut program = Program::spawn(&mut Command::new(path));
        let map = format!("/tmp/perf-{}.map", program.pid);
        let map = tempfile::TempPath::try_from_path(map).unwrap();
        std::fs::write(&map, format!("{}\n{}\n", program.line(), program.line())).unwrap();
        let model = Recording::start(profmon(&[]), &program).until(|it| has_calls(it, "leaf"));
        assert!(model.is_none_or(|model| !has_calls(&model, "leaf main")), "{frame}");
    }
}

#[test]
fn split_debug_information_in_a_package_gives_the_inlined_calls() {
    let workshop = Workshop::new();
    let library = install(&workshop, &["-gdwarf-4", "-gsplit-dwarf"]);
    run(&format!("cd {}; dwp -e libloop.so; rm *.dwo", workshop.path("")));
    let program = start(Command::new(host(&workshop)), &format!("load {library}"));
    Recording::start(profmon(&[]), &program).until(|it| has_calls(it, "doze_inlined nap serve"));
}
