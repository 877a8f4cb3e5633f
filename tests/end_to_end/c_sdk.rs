//! `sdk`, with real C and C++ programs.

use crate::command::{error_of, named, number, output_of};
use crate::compiler::{Workshop, quietly};
use crate::deadline::InTime;
use crate::program::{Program, segments_of};
use serde_json::Value;
use std::process::Command;

fn start(path: &str) -> Program {
    let mut program = Program::spawn(&mut Command::new(path));
    assert_eq!(program.line(), "ready");
    program
}

fn assert_what_both_languages_do(report: &Value) {
    let count = |list, name| number(&named(&report[list], name)["count"]);
    assert_eq!([count("ticks", "control"), count("scopes", "plan")], [100, 100]);
    assert_eq!(named(&report["ticks"], "control")["budget_ns"], 10_000_000);
    assert_eq!(named(&report["gauges"], "ratio")["value"], 0.75);
    let parse = named(&report["intervals"], "parse");
    assert_eq!([&parse["count"], &parse["elements"]], [1, 1000]);
    let map = (40 << 20)..(41 << 20);
    assert!(map.contains(&number(&report["heap"]["live_bytes"])));
    assert!(map.contains(&number(&named(&report["regions"], "load")["peak_bytes"])));
    assert!(report["dropped"].as_object().unwrap().values().all(|count| count == 0));
}

#[test]
fn a_c_program_records_everything_through_either_library() {
    let workshop = Workshop::new();
    let shared = workshop.sdk(&["--cflags", "--libs"]);
    let mut archive = workshop.sdk(&["--cflags", "--libs", "--static"]);
    *archive.iter_mut().find(|flag| *flag == "-lprofmon").unwrap() = "-l:libprofmon.a".into();
    for flags in [shared, archive] {
        let mut program = start(&workshop.compile("everything.c", &flags));
        let report = program.report();
        assert_what_both_languages_do(&report);
        assert_eq!(named(&report["ticks"], "vision")["count"], 100);
        assert_eq!(named(&report["scopes"], "search")["count"], 50);
        assert_eq!(named(&report["counters"], "searches")["total"], 50);
        assert_eq!(named(&report["counters"], "camera-2")["unit"], "bytes");
        assert_eq!(named(&report["gauges"], "lowest")["value"], i64::MIN);
        assert_eq!(report["marks"][0]["text"], "loaded map 7");
        assert!(program.finish().success() && segments_of(&program.pid).is_empty());
    }
}

#[test]
fn the_guards_of_cpp_end_at_an_exception_recurse_and_move_between_threads() {
    let workshop = Workshop::new();
    let report =
        start(&workshop.compile("guards.cpp", &workshop.sdk(&["--cflags", "--libs"]))).report();
    assert_what_both_languages_do(&report);
    assert_eq!(named(&report["counters"], "failures")["total"], 10);
    let outermost = &named(&report["ticks"], "nest")["latest"]["scopes"];
    assert_eq!([&outermost[0]["name"], &outermost[1]["name"]], ["nest", "after"]);
}

#[test]
fn a_disabled_probe_needs_no_library_and_leaves_no_code() {
    let workshop = Workshop::new();
    let flags = [workshop.sdk(&["--cflags"]), vec!["-DPROFMON_DISABLE".into()]].concat();
    for source in ["everything.c", "guards.cpp"] {
        let path = workshop.compile(source, &flags);
        let symbols = quietly(Command::new("nm").arg(&path));
        assert!(symbols.contains("main") && !symbols.contains("profmon_"), "{symbols}");
        assert_eq!(start(&path).report()["process"]["probe"], false);
    }
}

#[test]
fn each_wrong_end_is_counted_and_what_follows_is_right() {
    let workshop = Workshop::new();
    let mut program =
        start(&workshop.compile("unbalanced.c", &workshop.sdk(&["--cflags", "--libs"])));
    let mut counted = 0;
    loop {
        let (way, report) = (program.step(""), program.report());
        let before = std::mem::replace(&mut counted, number(&report["dropped"]["misnested"]));
        if way == "in order" {
            assert_eq!(counted, before);
            assert_eq!(named(&report["scopes"], "plan")["count"], 10);
            break;
        }
        assert!(counted > before, "{way} was not counted");
    }
    assert!(output_of(&["report", &program.pid]).contains("out of order"));
    assert!(program.finish().success());
}

#[test]
fn a_start_that_fails_says_why() {
    let workshop = Workshop::new();
    let path = workshop.compile("everything.c", &workshop.sdk(&["--cflags", "--libs"]));
    let output = Command::new(path).env("PROFMON_SIZE", "large").output_in_time();
    assert!(String::from_utf8_lossy(&output.stdout).contains("PROFMON_SIZE"));
}

#[test]
fn a_folder_with_a_space_works_and_a_file_is_refused() {
    let workshop = Workshop::new();
    output_of(&["sdk", &workshop.path("my sdk")]);
    let mut command = Command::new("pkg-config");
    command.env("PKG_CONFIG_PATH", workshop.path("my sdk/lib/pkgconfig"));
    assert!(quietly(command.args(["--cflags", "profmon"])).contains("/my\\ sdk/include"));
    assert!(error_of(&["sdk", &workshop.path("my sdk/lib/libprofmon.a")]).contains("cannot write"));
}

#[test]
fn the_heap_is_counted_on_top_of_an_allocator_that_is_loaded_first() {
    let workshop = Workshop::new();
    let library = workshop.compile("own_malloc.c", &["-shared", "-fPIC"]);
    let path = workshop.compile("everything.c", &workshop.sdk(&["--cflags", "--libs"]));
    let mut program = Program::spawn(Command::new(path).env("LD_PRELOAD", library));
    program.line();
    // The C library's own allocator would round this size up.
    assert_eq!(crate::sites::through(&program.report(), "keep_a_map", "live_bytes"), 40 << 20);
}

#[test]
fn a_program_that_was_built_with_the_first_sdk_runs_with_this_library() {
    let workshop = Workshop::new();
    let new_flags = workshop.sdk(&["--cflags", "--libs"]);
    let library = workshop.path("sdk/lib");
    let needs = |path: &str, name: &str| {
        quietly(Command::new("readelf").args(["--dynamic", path])).contains(&format!("[{name}]"))
    };
    // The first library had no soname, so its programs ask for the plain file name.
    let symbols = quietly(Command::new("nm").args(["-Dj", &format!("{library}/libprofmon.so")]));
    let own = symbols.lines().filter(|name| name.starts_with("profmon_"));
    let stubs: Vec<_> = own.map(|name| format!("void {name}(void) {{}}\n")).collect();
    std::fs::write(workshop.path("stub.c"), stubs.concat()).unwrap();
    let stub = workshop.compile(&workshop.path("stub.c"), &["-shared", "-fPIC"]);
    std::fs::rename(stub, workshop.path("libprofmon.so")).unwrap();
    let old_flags = [
        concat!("-I", env!("CARGO_MANIFEST_DIR"), "/tests/programs/c/released"),
        &format!("-L{}", workshop.path("")),
        &format!("-Wl,-rpath,{library}"),
        "-lprofmon",
    ];
    for source in ["everything.c", "guards.cpp"] {
        let path = workshop.compile(source, &old_flags);
        assert!(needs(&path, "libprofmon.so"));
        assert_what_both_languages_do(&start(&path).report());
    }

    let source = "#include <profmon.h>\nint main(void) { return profmon_start() + PROFMON_API_VERSION - 2; }\n";
    std::fs::write(workshop.path("new.c"), source).unwrap();
    let path = workshop.compile(&workshop.path("new.c"), &new_flags);
    assert!(needs(&path, "libprofmon.so.1"));
    quietly(&mut Command::new(path));
}

#[test]
fn a_program_that_was_built_with_the_second_header_runs_with_this_library() {
    let workshop = Workshop::new();
    let mut flags = workshop.sdk(&["--libs"]);
    flags.push(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/tests/programs/c/released-2").into());
    assert_what_both_languages_do(&start(&workshop.compile("everything.c", &flags)).report());
    let report = start(&workshop.compile("released_requests.cpp", &flags)).report();
    let job = &named(&report["intervals"], "job")["slowest"][0];
    assert_eq!([&job["fields"]["label"], &job["children"][0]["name"]], ["seven", "step"]);
}

#[test]
fn twenty_plugins_with_the_static_library_all_load_and_count() {
    let workshop = Workshop::new();
    let mut flags = workshop.sdk(&["--cflags"]);
    flags.extend(["-shared".into(), "-fPIC".into(), workshop.path("sdk/lib/libprofmon.a")]);
    flags.extend(["-lpthread", "-ldl", "-lrt", "-lm"].map(String::from));
    let plugin = workshop.compile("counting_plugin.c", &flags);
    let copies: Vec<String> = (0..20).map(|number| format!("{plugin}-{number}.so")).collect();
    for copy in &copies {
        std::fs::copy(&plugin, copy).unwrap();
    }
    let host = workshop.compile("many_plugins.c", &["-ldl"]);
    let mut program = Program::spawn(Command::new(host).args(copies));
    assert_eq!(program.line(), "ready");
    let report = program.report();
    assert_eq!(named(&report["counters"], "calls")["total"], 40);
    assert_eq!(named(&report["scopes"], "work")["count"], 40);
    assert_eq!(named(&report["gauges"], "ratio")["value"], 0.75);
    assert!(program.finish().success() && segments_of(&program.pid).is_empty());
}

#[test]
fn a_prepared_main_thread_takes_no_fault_deeper_in_its_stack() {
    let workshop = Workshop::new();
    let flags = [workshop.sdk(&["--cflags", "--libs"]), vec!["-Wl,-z,now".into()]].concat();
    let mut program = Program::spawn(&mut Command::new(workshop.compile("prepared.c", &flags)));
    assert_eq!(program.line(), "0 faults");
}
