//! The heap's figures with other allocators than glibc's, held against known answers.

use crate::command::{number, report, succeed};
use crate::compiler::{Workshop, quietly};
use crate::deadline::InTime;
use crate::isolation::skip;
use crate::program::Program;
use crate::run::NO_FLAGS;
use crate::sites::through;
use serde_json::Value;
use std::path::Path;
use std::process::{Command, Stdio};

const SOURCES: [&str; 2] = ["allocators.c", "allocators.cpp"];
const KEPT_BYTES: u64 = 1000 << 16;

/// The path of a library's file. The test is skipped if it is not installed.
fn library(file: &str) -> Option<String> {
    let path = quietly(Command::new("cc").arg(format!("-print-file-name={file}")));
    let found = Some(path.trim().to_owned()).filter(|path| Path::new(path).is_absolute());
    if found.is_none() {
        skip(file);
    }
    found
}

fn says(report: &Value, words: &str) -> bool {
    report["findings"].to_string().contains(words)
}

/// `printed` is the line of `allocators.c`. The runtimes take a few blocks of their own.
fn assert_known_answer(report: &Value, printed: &str, allocator: &str, cell: &str) {
    let (taken, visible) = printed.trim().split_once(' ').unwrap_or((printed.trim(), ""));
    assert_eq!(visible, allocator, "{cell}");
    let (heap, taken) = (&report["heap"], taken.parse::<u64>().unwrap());
    let (allocations, live) = (number(&heap["allocations"]), number(&heap["live_bytes"]));
    assert!((taken..taken + 100).contains(&allocations), "{cell}: {allocations} for {taken}");
    assert!((KEPT_BYTES..KEPT_BYTES + 300_000).contains(&live), "{cell}: {live} bytes are live");
    let sampled = through(report, "keep", "live_bytes");
    assert!(sampled.abs_diff(KEPT_BYTES) < KEPT_BYTES / 2, "{cell}: the site has {sampled}");
    assert_eq!(through(report, "take_and_free", "live_bytes"), 0, "{cell}");
    assert!(!says(report, "trusted"), "{cell}: {}", report["findings"]);
}

fn assert_counted(workshop: &Workshop, run: &mut Command, allocator: &str, cell: &str) {
    let printed = String::from_utf8(succeed(run.stdin(Stdio::null())).stdout).unwrap();
    assert_known_answer(&workshop.recorded(), &printed, allocator, cell);
}

/// Both languages, in each way that a program can get a shared allocator.
fn count_in_every_way(file: &str, allocator: &str) {
    let Some(library) = library(file) else { return };
    let workshop = Workshop::new();
    let sdk = workshop.sdk(&["--cflags", "--libs"]);
    let linked = ["-Wl,--no-as-needed", &library];
    for source in SOURCES {
        let check = |way: &str, run: &mut Command| {
            assert_counted(&workshop, run, allocator, &format!("{source}, {way}"));
        };
        for way in [&["-Wl,-z,lazy"][..], &["-Wl,-z,now", "-fno-plt"], &["-no-pie", "-fno-pie"]] {
            let program = workshop.compile(source, &[way, &linked].concat());
            check(way[0], &mut workshop.run(&[&program]));
        }
        let program = workshop.compile(source, NO_FLAGS);
        check("preloaded", workshop.run(&[&program]).env("LD_PRELOAD", &library));

        let host = workshop.compile("load_main.c", &[&linked[..], &["-ldl"]].concat());
        let plugin = workshop.compile(source, &["-shared", "-fPIC"]);
        check("in a plugin", &mut workshop.run(&[&host, &plugin]));

        let flags = sdk.iter().map(String::as_str).chain(linked).chain(["-DCOUNT_HEAP"]);
        let program = workshop.compile(source, &flags.collect::<Vec<_>>());
        check("with its own probe", &mut workshop.run(&[&program]));
        let mut alone = Program::spawn(&mut Command::new(program));
        let printed = alone.line();
        assert_known_answer(&report(&alone.pid), &printed, allocator, "PROFMON_COUNT_HEAP");
    }
}

#[test]
fn glibc_is_counted_and_no_other_allocators_names_appear() {
    count_in_every_way("libc.so.6", "");
}

#[test]
fn jemalloc_is_counted() {
    count_in_every_way("libjemalloc.so", "jemalloc");
}

#[test]
fn tcmalloc_is_counted() {
    count_in_every_way("libtcmalloc_minimal.so", "tcmalloc");
}

#[test]
fn mimalloc_is_counted() {
    count_in_every_way("libmimalloc.so", "mimalloc");
}

#[test]
fn blocks_from_before_the_allocators_constructor_have_their_true_size() {
    let Some(tcmalloc) = library("libtcmalloc_minimal.so") else { return };
    let workshop = Workshop::new();
    // The loader runs the constructors of later libraries first.
    let early = workshop.compile("early_blocks.cpp", &["-shared", "-fPIC"]);
    let program = workshop.compile("allocators.cpp", &["-Wl,--no-as-needed", &tcmalloc, &early]);
    succeed(workshop.run(&[&program]).stdin(Stdio::null()));
    let report = workshop.recorded();
    let beyond_the_kept = |figure| (number(&report["heap"][figure]) - KEPT_BYTES) >> 20;
    assert_eq!(["peak_bytes", "live_bytes"].map(beyond_the_kept), [8, 0]);
    assert!(!says(&report, "trusted"));
}

#[test]
fn an_allocator_inside_the_executable_gives_no_figure_and_a_reason() {
    let workshop = Workshop::new();
    for file in ["libjemalloc_pic.a", "libtcmalloc_minimal.a"] {
        let Some(archive) = library(file) else { return };
        for source in SOURCES {
            let program = workshop.compile(source, &[&archive, "-lstdc++", "-lm"]);
            let output = succeed(workshop.run(&[&program]).stdin(Stdio::null()));
            let report = workshop.recorded();
            assert!(report["heap"].is_null() && says(&report, "its own malloc"), "{report:#}");
            assert!(String::from_utf8_lossy(&output.stderr).contains("its own malloc"));
        }
    }
}

#[test]
fn a_new_handler_is_counted_and_an_exception_passes_through() {
    let workshop = Workshop::new();
    for file in ["libc.so.6", "libjemalloc.so", "libtcmalloc_minimal.so"] {
        let Some(library) = library(file) else { return };
        let program = workshop.compile("out_of_memory.cpp", &["-Wl,--no-as-needed", &library]);
        assert_eq!(succeed(&mut workshop.run(&[&program])).stdout, b"handler\ncaught\n");
        assert_eq!(number(&workshop.recorded()["heap"]["live_bytes"]) >> 20, 3, "{file}");
    }
}

#[test]
fn an_allocator_that_calls_itself_counts_each_block_once_with_or_without_sizes() {
    let workshop = Workshop::new();
    for order in ["-DCALLOC_FIRST", "-DMALLOC_FIRST"] {
        for sizes in ["-DWITH_SIZES", "-DWITHOUT_SIZES"] {
            let flags = ["-shared", "-fPIC", "-fno-builtin", order, sizes];
            let library = workshop.compile("nested_malloc.c", &flags);
            let program = workshop.compile("allocators.c", &["-Wl,--no-as-needed", &library]);
            assert_counted(&workshop, &mut workshop.run(&[&program]), "", &[order, sizes].concat());
        }
    }
}

#[test]
fn blocks_from_the_second_name_of_malloc_are_counted() {
    let workshop = Workshop::new();
    succeed(&mut workshop.run(&[&workshop.compile("unseen.c", &["-ldl"]), "direct", "65536"]));
    let report = workshop.recorded();
    assert_eq!(number(&report["heap"]["live_bytes"]), 1000 * 10_008);
    assert!(!says(&report, "trusted"));
}

#[test]
fn frees_of_blocks_that_were_never_seen_hide_no_leak_and_get_a_finding() {
    let workshop = Workshop::new();
    let program = workshop.compile("unseen.c", &["-ldl"]);
    // With the leak's own size, the counts balance, and only the samples can tell.
    for size in ["65536", "10000"] {
        succeed(workshop.run(&[&program, "dlsym", size]).env("PROFMON_SAMPLE", "16KiB"));
        let report = workshop.recorded();
        for bytes in [number(&report["heap"]["live_bytes"]), through(&report, "leak", "live_bytes")]
        {
            assert!(bytes.abs_diff(10_000_000) < 2_000_000, "{size}: {bytes}");
        }
        assert!(says(&report, "cannot be trusted"), "{size}");
    }
}

#[test]
fn usable_sizes_are_the_allocators_own() {
    let workshop = Workshop::new();
    let program = workshop.compile("usable_sizes.c", NO_FLAGS);
    let printed = String::from_utf8(succeed(&mut workshop.run(&[&program])).stdout).unwrap();
    assert_eq!(number(&workshop.recorded()["heap"]["live_bytes"]).to_string(), printed.trim());
}

#[test]
fn a_coroutine_with_a_small_stack_runs_and_its_sites_are_named() {
    let workshop = Workshop::new();
    // Lazy binding alone can take most of such a stack.
    let program = workshop.compile("coroutine.c", &["-Wl,-z,now"]);
    succeed(workshop.run(&[&program]).env("PROFMON_SAMPLE", "1"));
    assert_eq!(through(&workshop.recorded(), "on_small_stack", "live_blocks"), 200);
}

#[test]
fn a_sanitizer_finds_what_it_finds_bare_and_the_heap_says_why_it_is_missing() {
    let workshop = Workshop::new();
    for (runtime, flags, reason) in [
        ("libasan.so", &["-fsanitize=address"][..], Some("sanitizer")),
        ("libasan.so", &["-fsanitize=address", "-DOWN_OPTIONS"], Some("sanitizer")),
        ("libasan.a", &["-fsanitize=address", "-static-libasan"], Some("its own malloc")),
        ("liblsan.so", &["-fsanitize=leak"], Some("sanitizer")),
        ("libtsan.so", &["-fsanitize=thread"], Some("sanitizer")),
        ("libubsan.so", &["-fsanitize=undefined"], None),
    ] {
        let Some(_) = library(runtime) else { return };
        let program = workshop.compile("sanitized.c", flags);
        for words in [&[&*program][..], &[&program, "faulty"]] {
            let outcome = |command: &mut Command| {
                let output = command.output_in_time();
                let stderr = String::from_utf8(output.stderr).unwrap();
                let found =
                    ["#1", "lose_blocks", "data race", "overflow"].map(|it| stderr.contains(it));
                (output.status.code(), output.stdout, found)
            };
            let bare = outcome(Command::new(words[0]).args(&words[1..]));
            assert_eq!(outcome(&mut workshop.run(words)), bare, "{flags:?} {words:?}");
            let report = workshop.recorded();
            assert_eq!(report["heap"].is_null(), reason.is_some(), "{flags:?}");
            assert!(reason.is_none_or(|reason| says(&report, reason)), "{flags:?}: {report:#}");
        }
    }
}

#[test]
fn a_sanitized_child_with_options_of_its_own_runs() {
    let Some(_) = library("libasan.so") else { return };
    let workshop = Workshop::new();
    let script = format!(
        "ASAN_OPTIONS=verbosity=0 {}",
        workshop.compile("sanitized.c", &["-fsanitize=address"])
    );
    assert_eq!(succeed(&mut workshop.run(&["sh", "-c", &script])).stdout, b"ran\n");
}

#[test]
fn a_program_that_is_started_through_the_loader_is_counted_and_named() {
    let workshop = Workshop::new();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps.split_whitespace().find(|word| word.contains("/ld-")).unwrap();
    for flags in [NO_FLAGS, &["-no-pie"]] {
        let program = workshop.compile("allocators.c", flags);
        assert_counted(&workshop, &mut workshop.run(&[loader, &program]), "", "ld.so");
    }
}
