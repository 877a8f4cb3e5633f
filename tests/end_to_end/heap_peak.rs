//! What filled the heap at its peak, for a job whose answer is plain from `peak.c`.

use crate::command::{number, output_of, succeed};
use crate::compiler::Workshop;
use crate::program::Program;
use crate::pty::Pty;
use crate::run::NO_FLAGS;
use serde_json::Value;

const MIB: f64 = (1 << 20) as f64;
const AT_PEAK: [(&str, f64); 5] = [
    ("read_input", 90.0),
    ("build_index", 70.0),
    ("sort_rows", 60.0),
    ("warm_up", 0.0),
    ("write_output", 0.0),
];

fn site<'a>(sites: &'a Value, function: &str) -> Option<&'a Value> {
    sites.as_array().unwrap().iter().find(|site| site["stack"][0] == function)
}

/// The error that is shown is three standard errors. Twice that cannot fail by chance.
fn assert_composition(heap: &Value, functions: &[(&str, f64)]) {
    for &(function, mib) in functions {
        let site = site(&heap["sites"], function).unwrap();
        let [bytes, error] =
            ["at_peak_bytes", "at_peak_error_bytes"].map(|it| number(&site[it]) as f64 / MIB);
        assert!((bytes - mib).abs() <= 2.0 * error + mib / 100.0, "{function}: {bytes} ± {error}");
        assert!(error <= 0.4 * mib + 2.0, "{function}: {bytes} ± {error}");
    }
    let [peak, sum, error] = ["peak_bytes", "at_peak_bytes", "at_peak_error_bytes"]
        .map(|it| number(&heap[it]) as f64 / MIB);
    assert!((220.0..222.0).contains(&peak), "{peak}");
    assert!((sum - peak).abs() <= 2.0 * error + 1.0, "{sum} ± {error} of {peak}");
    assert!(heap["peak_time"].is_string());
}

#[test]
fn the_sites_of_the_peak_are_those_that_held_memory_at_that_moment() {
    let workshop = Workshop::new();
    let job = workshop.compile("peak.c", NO_FLAGS);
    for block_size in ["4096", "10485760"] {
        succeed(&mut workshop.run(&[&job, block_size]));
        assert_composition(&workshop.recorded()["heap"], &AT_PEAK);
    }
    let file = workshop.path("run.pmon");
    let folded = output_of(&["export", &file, "--format", "folded", "--weight", "at-peak"]);
    assert!(folded.contains("read_input") && !folded.contains("warm_up"), "{folded}");

    let mut pty = Pty::profmon(&["replay", &file]);
    let screen = pty.answers("2", "read_input");
    assert!(screen.find("read_input") < screen.find("sort_rows"), "{screen}");
    pty.answers("v", "main");
}

#[test]
fn a_process_that_is_killed_at_its_peak_leaves_what_filled_it() {
    let workshop = Workshop::new();
    let job = workshop.compile("peak.c", NO_FLAGS);
    let script = format!("echo $$; exec {job} 4096 pause");
    let mut run = Program::spawn(&mut workshop.run(&["sh", "-c", &script]));
    let pid = run.line();
    assert_eq!(run.line(), "full");
    succeed(std::process::Command::new("kill").args(["-KILL", &pid]));
    run.finish();
    let report = output_of(&["report", &workshop.path("run.pmon"), "--json", "--pid", &pid]);
    assert_composition(&serde_json::from_str::<Value>(&report).unwrap()["heap"], &AT_PEAK[..4]);
}

#[test]
fn a_forked_child_has_mapped_nothing_by_being_forked() {
    let workshop = Workshop::new();
    let output = succeed(&mut workshop.run(&[
        "sh",
        "-c",
        "(read pid rest </proc/self/stat; echo $pid); true",
    ]));
    let pid = String::from_utf8(output.stdout).unwrap();
    let report = output_of(&["report", &workshop.path("run.pmon"), "--json", "--pid", pid.trim()]);
    assert_eq!(
        serde_json::from_str::<Value>(&report).unwrap()["memory"]["mapped"]["peak_bytes"],
        0
    );
}

#[test]
fn blocks_that_threads_pass_on_before_the_start_are_counted_once_and_make_no_peak() {
    let heap = Program::start("latecomer", &[]).report()["heap"].take();
    assert!((7000..7500).contains(&number(&heap["allocations"])), "{heap:#}");
    assert!(((5 << 20)..(6 << 20)).contains(&number(&heap["live_bytes"])), "{heap:#}");
    assert!(number(&heap["peak_bytes"]) < 8 << 20, "{heap:#}");
}

#[test]
fn mapped_memory_is_counted_by_site_and_apart_from_the_heap() {
    let workshop = Workshop::new();
    succeed(&mut workshop.run(&[&workshop.compile("peak.c", NO_FLAGS), "10485760"]));
    let report = workshop.recorded();
    let mapped = &report["memory"]["mapped"];
    assert_eq!([&mapped["live_bytes"], &mapped["peak_bytes"]], [32 << 20, 48 << 20]);
    assert_eq!(site(&mapped["sites"], "make_arena").unwrap()["live_bytes"], 32 << 20);
    assert!(site(&report["heap"]["sites"], "make_arena").is_none());
}
