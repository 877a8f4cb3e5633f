//! Call sites: their figures, their names, and leaks.

use crate::command::{error_of, number, output_of, report, succeed};
use crate::compiler::{Workshop, quietly};
use crate::program::{Program, path_of};
use crate::recording::record;
use serde_json::Value;
use std::process::Command;

pub fn sites(report: &Value) -> &[Value] {
    report["heap"]["sites"].as_array().unwrap()
}

pub fn stack(site: &Value) -> Vec<&str> {
    site["stack"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

/// The sum of a figure over the sites that pass through `function`.
pub fn through(report: &Value, function: &str, figure: &str) -> u64 {
    let own = sites(report).iter().filter(|site| stack(site).contains(&function));
    own.map(|site| number(&site[figure])).sum()
}

pub fn known_amounts() -> Program {
    let mut command = Command::new(path_of("hoarder"));
    let mut program = Program::spawn(command.arg("amounts").env("PROFMON_SAMPLE", "4KiB"));
    program.line();
    program
}

#[test]
fn estimates_from_1600_samples_are_within_a_tenth() {
    let report = known_amounts().report();
    for (function, figure, right) in [
        ("small_blocks", "live_bytes", 20_000_000),
        ("small_blocks", "allocations", 200_000),
        ("large_blocks", "allocated_bytes", 40_000_000),
        ("large_blocks", "live_bytes", 20_000_000),
        ("large_blocks", "live_blocks", 4000),
        ("freed_elsewhere", "peak_bytes", 20_000_000),
        ("freed_elsewhere", "live_bytes", 0),
    ] {
        let function = format!("hoarder::{function}");
        assert!(through(&report, &function, "samples") >= 1600, "{function}: {report:#}");
        let estimate = through(&report, &function, figure);
        assert!(estimate.abs_diff(right) <= right / 10, "{figure} of {function}: {estimate}");
    }
}

#[test]
fn stacks_begin_outside_the_allocator_and_the_text_begins_in_the_program() {
    let program = known_amounts();
    for site in sites(&program.report()) {
        let is_hidden = |name: &&str| {
            ["profmon_probe", "_rust_alloc", "raw_vec"].iter().any(|part| name.contains(part))
        };
        assert_eq!(stack(site).into_iter().find(is_hidden), None);
    }
    let text = output_of(&["report", &program.pid]);
    let line = text.lines().find(|line| line.contains("hoarder::small_blocks")).unwrap();
    assert!(text.contains("estimates") && line.contains("MiB") && line.contains("hoarder.rs:"));
}

#[test]
fn a_leak_among_churn_leads_by_growth_at_the_first_look() {
    for (way, function) in [("blocks", "hoarder::leak"), ("container", "hoarder::journal")] {
        let report = Program::start("hoarder", &[way]).report();
        let growth = |site: &Value| site["growth_bytes_per_second"].as_f64().unwrap();
        let leader = sites(&report).iter().max_by(|a, b| growth(a).total_cmp(&growth(b))).unwrap();
        assert!(stack(leader).contains(&function), "{way}: {leader:#}");
        assert!((5e6..40e6).contains(&growth(leader)), "{way}: {leader:#}");
        assert!(!stack(&sites(&report)[0]).contains(&function));
    }
}

#[test]
fn a_leak_that_is_freed_at_the_exit_is_still_the_finding() {
    let workshop = Workshop::new();
    succeed(&mut workshop.run(&[path_of("hoarder").to_str().unwrap(), "tidy"]));
    let report = workshop.recorded();
    assert!(report["findings"].to_string().contains("The heap grows steadily"), "{report:#}");
    assert!(number(&report["memory"]["outside_heap_bytes"]) < 16 << 20, "{report:#}");
    let site = sites(&report).iter().find(|site| stack(site).contains(&"hoarder::leak")).unwrap();
    assert_eq!(site["live_bytes"], 0);
    assert!((5e6..40e6).contains(&site["growth_bytes_per_second"].as_f64().unwrap()), "{site:#}");
}

/// Starts the host, and returns it at its first pause, with the path of its plugin.
fn host(workshop: &Workshop, prepare: impl FnOnce(&str)) -> (Program, String) {
    let plugin = workshop.compile("plugin.cpp", &["-shared", "-fPIC", "-Wl,--build-id"]);
    prepare(&plugin);
    let host = workshop.compile("host.c", &workshop.sdk(&["--cflags", "--libs", "--static"]));
    let mut host = Program::spawn(Command::new(host).arg(&plugin));
    host.line();
    (host, plugin)
}

fn assert_named_in_full(report: &Value) {
    let site = &sites(report)[0];
    assert_eq!(stack(site)[..3], ["maps::tiles(unsigned long)", "load_tiles", "main"]);
    assert!(site["places"][0].as_str().unwrap().ends_with("plugin.cpp:4"), "{site:#}");
}

#[test]
fn a_recording_keeps_the_inlined_cpp_names_of_a_library_that_was_loaded_later() {
    let (workshop, folder) = (Workshop::new(), tempfile::tempdir().unwrap());
    let (mut host, _) = host(&workshop, |_| ());
    let file = folder.path().join("host.pmon");
    let mut recorder = record(&host.pid, &file);
    host.step("");
    assert_named_in_full(&host.report());
    assert!(host.finish().success() && recorder.finish().success());
    drop(workshop);
    assert_named_in_full(&report(file.to_str().unwrap()));
}

fn strip_into(plugin: &str, debug_file: &str) {
    quietly(Command::new("objcopy").args(["--only-keep-debug", plugin, debug_file]));
    quietly(Command::new("strip").arg(plugin));
}

#[test]
fn a_debug_link_is_followed() {
    let workshop = Workshop::new();
    let debug_file = workshop.path("plugin.debug");
    let (mut host, _) = host(&workshop, |plugin| {
        strip_into(plugin, &debug_file);
        quietly(Command::new("objcopy").args(["--add-gnu-debuglink", &debug_file, plugin]));
    });
    host.step("");
    assert_named_in_full(&host.report());
}

#[test]
fn symbols_name_the_recording_of_a_stripped_library_later() {
    let (workshop, elsewhere) = (Workshop::new(), Workshop::new());
    let (mut host, plugin) = host(&workshop, |it| strip_into(it, &elsewhere.path("any name")));
    std::fs::copy(plugin, elsewhere.path("stripped")).unwrap();
    let file = elsewhere.path("host.pmon");
    let mut recorder = record(&host.pid, file.as_ref());
    host.step("");
    assert!(host.finish().success() && recorder.finish().success());
    drop(workshop);
    assert_eq!(sites(&report(&file))[0]["places"][0], Value::Null);
    let named = output_of(&["report", &file, "--json", "--symbols", &elsewhere.path("")]);
    assert_named_in_full(&serde_json::from_str(&named).unwrap());
    assert!(error_of(&["report", &file, "--symbols", &file]).contains("build id"));
}

#[test]
fn a_replaced_library_has_its_old_names_while_it_is_loaded_and_then_offsets() {
    let workshop = Workshop::new();
    let (mut host, plugin) = host(&workshop, |_| ());
    host.step("");
    std::fs::remove_file(&plugin).unwrap();
    workshop.compile("plugin.cpp", &["-shared", "-fPIC", "-Wl,--build-id", "-O0"]);
    std::fs::remove_file(workshop.path("host")).unwrap();
    let living = host.report();
    host.kill();
    let [living, dead] = [&living, &host.report()].map(|it| stack(&sites(it)[0]).join(" "));
    assert!(living.contains("load_tiles main "), "{living}");
    assert!(dead.starts_with("plugin+0x") && !dead.contains("tiles"), "{dead}");
}

#[test]
fn a_range_that_ends_before_the_names_were_recorded_has_them() {
    let (_folder, file) = crate::recording::scratch_file();
    let mut hoarder = known_amounts();
    let mut recorder = record(&hoarder.pid, file.as_ref());
    assert!(hoarder.finish().success() && recorder.finish().success());
    let text = output_of(&["report", &file, "--json", "--to", "1ms"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert!(through(&report, "hoarder::small_blocks", "live_bytes") > 10_000_000, "{report:#}");
}
