//! Functions and scopes are shown under the names that their source has.

use crate::command::{named, output_of, report};
use crate::compiler::{Workshop, quietly};
use crate::gate::check;
use crate::isolation::isolated;
use crate::program::Program;
use crate::recording::record;
use crate::sites::{sites, stack};
use serde_json::Value;
use std::process::Command;

const CALLS: [&str; 4] = ["f", "w", "load_tiles", "main"];

/// The library `letters.c`, and a program that loads the library in its last argument.
fn library_and_host(workshop: &Workshop, flags: &[&str]) -> [String; 2] {
    let library = workshop.compile("letters.c", &[&["-shared", "-fPIC"], flags].concat());
    [library, workshop.compile("host.c", &workshop.sdk(&["--cflags", "--libs", "--static"]))]
}

/// Runs the host, and returns the site of the library's block.
fn site_of(host: &mut Command) -> Value {
    let mut host = Program::spawn(host);
    host.line();
    host.step("");
    sites(&host.report())[0].clone()
}

fn shell(workshop: &Workshop, script: &str) -> String {
    quietly(Command::new("sh").args(["-ec", script]).current_dir(workshop.path("")))
}

#[test]
fn c_functions_of_one_letter_keep_their_names_with_and_without_debug_information() {
    let workshop = Workshop::new();
    for flag in ["-g", "-g0"] {
        let [library, host] = library_and_host(&workshop, &[flag]);
        assert_eq!(stack(&site_of(Command::new(host).arg(library)))[..4], CALLS);
    }
}

#[test]
fn symbols_that_are_only_in_gnu_debugdata_are_read() {
    let workshop = Workshop::new();
    let [library, host] = library_and_host(&workshop, &[]);
    shell(&workshop, "objcopy --only-keep-debug letters small; strip letters");
    assert!(stack(&site_of(Command::new(&host).arg(&library)))[0].starts_with("letters+0x"));
    shell(&workshop, "objcopy --strip-all --keep-symbol f --keep-symbol w small; xz small");
    shell(&workshop, "objcopy --add-section .gnu_debugdata=small.xz letters");
    assert_eq!(stack(&site_of(Command::new(host).arg(library)))[..4], CALLS);
}

#[test]
fn packed_debug_sections_give_lines() {
    let workshop = Workshop::new();
    let [library, host] = library_and_host(&workshop, &[]);
    for packing in ["zlib", "zstd"] {
        shell(&workshop, &format!("objcopy --compress-debug-sections={packing} letters"));
        assert!(shell(&workshop, "readelf -t letters").contains(&packing.to_uppercase()));
        let site = site_of(Command::new(&host).arg(&library));
        assert!(site["places"][0].as_str().unwrap().ends_with("letters.c:5"), "{site:#}");
    }
}

#[test]
fn a_program_that_is_started_through_the_loader_has_names() {
    let workshop = Workshop::new();
    let [library, _] = library_and_host(&workshop, &[]);
    let headers = shell(&workshop, "LC_ALL=C readelf --program-headers host");
    let loader = headers.split_once("interpreter: ").unwrap().1.split_once(']').unwrap().0;
    let site =
        site_of(Command::new(loader).args(["./host", &library]).current_dir(workshop.path("")));
    assert_eq!(stack(&site)[..4], CALLS);
}

#[test]
fn an_absolute_symlink_to_a_library_is_followed_inside_its_container() {
    isolated(|| {
        for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
            let workshop = Workshop::new();
            library_and_host(&workshop, &[build_id]);
            // Outside the container, the link's target is another file.
            shell(&workshop, "mkdir lib; cp host lib/real");
            let script = r#"mount -t tmpfs tmpfs lib; mv letters lib/real
                ln -s "$PWD/lib/real" lib/link; exec ./host "$PWD/lib/link""#;
            let mut container = Command::new("unshare");
            container.args(["--mount", "sh", "-ec", script]).current_dir(workshop.path(""));
            assert_eq!(stack(&site_of(&mut container))[..4], CALLS, "{build_id}");
        }
    });
}

#[test]
fn the_row_of_a_site_inside_a_closure_names_the_function_around_it() {
    let program = Program::start("namesakes", &[]);
    let text = output_of(&["report", &program.pid]);
    assert!(text.contains("namesakes::load_tiles::{closure#0}  bin/namesakes.rs:"), "{text}");
}

#[test]
fn functions_of_one_name_are_told_apart_and_budgets_take_either_name() {
    let (mut program, workshop) = (Program::start("namesakes", &[]), Workshop::new());
    let file = workshop.path("namesakes.pmon");
    let mut recorder = record(&program.pid, file.as_ref());
    assert_eq!(named(&program.report()["scopes"], "new")["count"], 3);
    assert_eq!(check(&program.pid, &["scope.new.count==3", "scope.Map::new.count==3"]).0, 0);

    program.step("");
    assert!(program.finish().success() && recorder.finish().success());
    let scopes = &report(&file)["scopes"];
    let counts = ["Map::new", "Route::new", "frame"].map(|name| &named(scopes, name)["count"]);
    assert_eq!(counts, [3, 2, 3]);
    let (status, text) = check(&file, &["scope.new.count==5", "scope.Route::new.count==2"]);
    assert_eq!(status, 0, "{text}");
    assert_eq!(check(&file, &["scope.new.count<5"]).0, 1);
}
