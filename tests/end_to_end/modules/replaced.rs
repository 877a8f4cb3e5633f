//! What is mapped no longer is what the process's paths, or its first thread, lead to.

use super::recording::{Recording, has_calls, has_lane, has_note, has_whole, stacks};
use super::usual_loop::{host, install, is_understood, start};
use crate::command::{PROFMON, profmon};
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_as_root, run};
use crate::program::Program;
use crate::sites::{sites, stack};
use std::process::Command;

const NOBODY: u32 = 65534;
const BUILD_IDS: [&str; 2] = ["-Wl,--build-id", "-Wl,--build-id=none"];

#[test]
fn root_gets_all_names_of_a_replaced_library_with_or_without_a_build_id() {
    isolated_as_root(|| {
        for build_id in BUILD_IDS {
            let workshop = Workshop::new();
            let command = format!("load {}", install(&workshop, &[build_id]));
            let program = start(Command::new(host(&workshop)), &command);
            install(&workshop, &[build_id, "-DNAP=new"]);
            let model = Recording::start(profmon(&[]), &program).until(is_understood).unwrap();
            assert!(!has_calls(&model, "new") && !has_note(&model, "replaced"), "{build_id}");
        }
    });
}

#[test]
fn a_plain_user_gets_the_exported_names_of_a_replaced_library_and_a_deleted_c_library() {
    isolated_as_root(|| {
        for build_id in BUILD_IDS {
            let workshop = Workshop::new();
            let (library, libc) = (install(&workshop, &[build_id]), workshop.path("libc.so.6"));
            run(&format!("cp $(cc -print-file-name=libc.so.6) {libc}"));
            let mut host = as_user(NOBODY, host(&workshop));
            host.env("LD_LIBRARY_PATH", workshop.path(""));
            let program = start(host, &format!("load {library}"));
            install(&workshop, &[build_id, "-DNAP=new"]);
            std::fs::remove_file(libc).unwrap();
            let model = Recording::start(as_user(NOBODY, PROFMON), &program).until(|model| {
                has_lane(model, "serve")
                    && has_whole(model, "nanosleep nap serve run_loop")
                    && stacks(model).iter().any(|stack| stack.starts_with(" libloop.so+0x"))
                    && has_note(model, "libloop.so was replaced")
            });
            let model = model.unwrap();
            assert!(!has_calls(&model, "new") && !has_calls(&model, "crunch"), "{build_id}");
        }
    });
}

#[test]
fn a_library_that_is_rebuilt_and_loaded_again_at_its_old_addresses_has_its_new_names() {
    let workshop = Workshop::new();
    let command = format!("load {}", install(&workshop, &[BUILD_IDS[1]]));
    let mut program = Program::spawn(&mut Command::new(host(&workshop)));
    let address = program.step(&command);
    let recording = Recording::start(profmon(&[]), &program);
    if recording.until(is_understood).is_some() {
        install(&workshop, &[BUILD_IDS[1], "-DNAP=new"]);
        assert_eq!(program.step(&command), address);
        recording.until(|model| has_whole(model, "new serve run_loop"));
    }
}

#[test]
fn a_heap_site_in_a_library_without_a_build_id_never_gets_the_names_of_a_later_build() {
    let workshop = Workshop::new();
    let library = workshop.compile("letters.c", &["-shared", "-fPIC", BUILD_IDS[1]]);
    let host = workshop.compile("host.c", &workshop.sdk(&["--cflags", "--libs", "--static"]));
    let mut program = Program::spawn(Command::new(host).arg(&library));
    program.line();
    program.step("");
    let callers = |program: &Program| stack(&sites(&program.report())[0])[..3].join(" ");
    assert_eq!(callers(&program), "f w load_tiles");
    std::fs::remove_file(library).unwrap();
    workshop.compile("letters.c", &["-shared", "-fPIC", BUILD_IDS[1], "-Dload_tiles=new"]);
    assert!(callers(&program).ends_with(" load_tiles"), "{}", callers(&program));
    program.kill();
    assert!(callers(&program).split(' ').all(|it| it.starts_with("letters+0x")));
}

#[test]
fn code_that_was_moved_to_anonymous_memory_keeps_its_names() {
    let workshop = Workshop::new();
    let command = format!("move {}", install(&workshop, &[]));
    let program = start(Command::new(host(&workshop)), &command);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", program.pid)).unwrap();
    assert!(!maps.lines().any(|line| line.contains("r-xp") && line.ends_with("libloop.so")));
    if let Some(model) = Recording::start(profmon(&[]), &program).until(is_understood) {
        assert!(!has_calls(&model, "(JIT code)"));
    }
}

#[test]
fn stacks_and_names_go_on_after_the_main_thread_has_left() {
    isolated_as_root(|| {
        let (workshop, later) = (Workshop::new(), Workshop::new());
        let command = format!("load {}", install(&workshop, &[]));
        let mut program = start(as_user(NOBODY, host(&workshop)), &command);
        // A plain user has a blocked thread's stack only from the process's memory.
        let recording = Recording::start(as_user(NOBODY, PROFMON), &program);
        recording.until(is_understood);
        program.step(&format!("leave {}", install(&later, &["-DNAP=new", "-Dcrunch=toil"])));
        recording.until(|model| {
            has_whole(model, "new serve run_loop") && has_whole(model, "toil serve run_loop")
        });
    });
}
