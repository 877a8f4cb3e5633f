//! The observer's events, history and diagnosis touch no file, no clock and no hash table.

use crate::source_file::SourceFile;

const STAGES: [&str; 3] = ["events", "history", "diagnosis"];

/// All that those stages may import from outside themselves.
const ALLOWED: [&str; 16] = [
    "crate::events",
    "crate::history",
    "crate::diagnosis",
    "profmon_probe::segment::buckets",
    "profmon_units",
    "profmon_update",
    "serde",
    "std::cmp",
    "std::collections::BTreeMap",
    "std::collections::BTreeSet",
    "std::collections::VecDeque",
    "std::iter",
    "std::mem",
    "std::ops",
    "std::sync::Arc",
    "super",
];

/// The ways to a clock that `units` offers, and the macros that reach outside the program.
const FORBIDDEN: [&str; 6] = ["now", "read_clock", "println", "eprintln", "dbg", "thread_local"];

fn impurities(text: &str) -> Vec<String> {
    let file = SourceFile::parse(text);
    let manifest = include_str!("../../src/observer/Cargo.toml");
    let crates = manifest.lines().filter_map(|line| line.split_once([' ', '.']));
    let mut roots: Vec<String> = crates.map(|(name, _)| name.replace('-', "_")).collect();
    roots.extend(["crate", "std", "core", "perf_event"].map(String::from));
    let is_impure = |path: &&Vec<String>| {
        let (whole, last) = (path.join("::") + "::", path.last().map_or("", |it| it));
        let is_foreign = path.len() > 1 && roots.contains(&path[0]);
        is_foreign && !ALLOWED.iter().any(|allowed| whole.starts_with(&format!("{allowed}::")))
            || FORBIDDEN.contains(&last) && (path.len() > 1 || last != "now")
    };
    file.used.iter().filter(is_impure).map(|path| path.join("::")).collect()
}

#[test]
fn the_reasoning_of_the_observer_has_no_io_no_clock_and_no_hash_order() {
    let (mut found, mut files) = (Vec::new(), 0);
    for stage in STAGES {
        let folder = format!("{}/src/observer/{stage}", env!("CARGO_MANIFEST_DIR"));
        let paths = walkdir::WalkDir::new(folder).into_iter().map(|it| it.unwrap().into_path());
        for path in paths.filter(|path| path.is_file() && !path.ends_with("tests.rs")) {
            let impure = impurities(&std::fs::read_to_string(&path).unwrap());
            found.extend(impure.iter().map(|it| format!("{}: {it}", path.display())));
            files += 1;
        }
    }
    assert!(files > STAGES.len() && found.is_empty(), "{found:#?}");
}

#[test]
fn each_way_out_is_noticed() {
    for code in [
        "use std::collections::{BTreeMap, HashMap};",
        "use foldhash::HashSet;",
        "fn f() { std::fs::read(\"x\"); }",
        "fn f() { BootTime::now() }",
        "use profmon_units::read_clock;",
        "use profmon_proc::task;",
        "use crate::providers::all;",
        "fn f() { rustix::process::getpid() }",
    ] {
        assert_eq!(impurities(code).len(), 1, "{code}");
    }
    assert!(impurities("use std::ops::Range; fn f(now: u64) -> u64 { now }").is_empty());
}
