//! Time by function and memory growth, for a program without a probe whose answers are known.

use super::session::{Session, compile, functions};
use crate::command::{named, number, output_of, report};
use crate::compiler::Workshop;
use crate::isolation::skip;
use crate::program::Program;
use crate::pty::Pty;
use profmon_model::Functions;
use profmon_update::EvidenceKind;
use std::io::Read;
use std::process::Command;

fn start(workshop: &Workshop) -> Program {
    let mut command = Command::new(workshop.compile("profiled.c", &["-fno-builtin"]));
    // Otherwise the allocator learns to keep the blocks that `churn` frees.
    Program::spawn(command.env("MALLOC_MMAP_THRESHOLD_", "131072"))
}

/// Returns the path of the recording, or None if the system allows no samples.
fn record(workshop: &Workshop, steps: &[&str]) -> Option<String> {
    let mut program = start(workshop);
    let session = Session::start(&program, workshop);
    for step in ["warm up"].iter().chain(steps) {
        program.step(step);
    }
    let recorded = session.finish();
    if !(recorded.has(EvidenceKind::Perf) && recorded.has(EvidenceKind::Memory)) {
        skip("perf events and the target's memory");
        return None;
    }
    Some(recorded.path)
}

#[test]
fn running_time_and_waiting_time_go_to_their_functions_in_report_and_exports() {
    let workshop = Workshop::new();
    let Some(path) = record(&workshop, &["spin"]) else { return };
    let report = report(&path);
    let ns = |name, field: &str| number(&named(&report["functions"], name)[field]);
    let [heavy, light] = ["heavy", "light"].map(|name| ns(name, "total_ns") as f64 / 1e9);
    assert!((1.2..1.7).contains(&heavy) && (0.35..0.65).contains(&light), "{heavy} {light}");
    assert_eq!(report["functions"][0]["name"], "spin");
    assert!(ns("doze", "wait_ns") > 2_000_000_000 && ns("heavy", "wait_ns") == 0);

    let folded = |weight, part: &str| {
        let text = output_of(&["export", &path, "--format", "folded", "--weight", weight]);
        let lines = text.lines().filter(|line| line.contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    assert_eq!(folded("cpu", "main;heavy"), ns("heavy", "total_ns"));
    assert_eq!(folded("wait", ";doze;"), ns("doze", "wait_ns"));

    let (file, mut bytes) = (workshop.path("cpu.pb.gz"), Vec::new());
    output_of(&["export", &path, "--format", "pprof", "--weight", "cpu", "-o", &file]);
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    let strings = String::from_utf8_lossy(&bytes);
    assert!(strings.contains("nanoseconds") && strings.contains("heavy"));

    let last_moment = output_of(&["report", &path, "--from", "-100ms", "--json"]);
    let last_moment: serde_json::Value = serde_json::from_str(&last_moment).unwrap();
    let mut running = last_moment["functions"].as_array().unwrap().iter();
    assert!(running.all(|it| number(&it["total_ns"]) < 1_100_000_000));

    let other = Workshop::new();
    let diff = output_of(&["diff", &path, &record(&other, &[]).unwrap()]);
    assert!(diff.contains("function.spin.self"), "{diff}");
}

#[test]
fn growth_goes_to_the_code_that_keeps_memory_and_not_to_the_code_that_gives_it_back() {
    let workshop = Workshop::new();
    let Some(path) = record(&workshop, &["hoard", "churn"]) else { return };
    let report = report(&path);
    let mebibytes = |name| {
        let all = report["memory"]["growth"].as_array().unwrap().iter();
        all.filter(|it| functions(it).contains(&name)).map(|it| number(&it["bytes"])).sum::<u64>()
            >> 20
    };
    assert!((115..=135).contains(&mebibytes("hoard")) && mebibytes("churn") < 4, "{report}");
    let finding = report["findings"][0].as_str().unwrap();
    assert!(
        finding.starts_with("Memory grew by 1") && finding.contains("main › hoard"),
        "{finding}"
    );
}

#[test]
fn with_a_probe_the_time_inside_one_scope_can_be_kept() {
    let workshop = Workshop::new();
    let mut program = Program::spawn(&mut Command::new(compile(&workshop, "scoped.c", &[])));
    program.line();
    let session = Session::start(&program, &workshop);
    program.step("");
    let recorded = session.finish();
    if !recorded.is_complete() {
        return;
    }
    let model = &recorded.model;
    for (scope, own, other) in [("plan", "search", "draw"), ("render", "draw", "search")] {
        let id = model.totals.keys().map(|id| id.name).find(|id| model.name(*id).raw() == scope);
        let inside = Functions::of(model, &model.profiles.whole.in_scope(id.unwrap()), None);
        let share = |name| {
            let found = inside.all.iter().find(|it| it.name.raw() == name);
            found.map_or(0.0, |it| it.total_ns.share_of(inside.running_ns))
        };
        assert!(share(own) > 0.9 && share(other) < 0.05, "{scope}: {:?}", inside.all);
    }
    let mut terminal = Pty::profmon(&["replay", &recorded.path]);
    terminal.shows("Overview");
    terminal.answers("7", "draw");
    assert!(!terminal.answers("cc", "all threads in plan").contains("draw"));
}

#[test]
fn the_keyboard_reaches_callers_the_flame_graph_and_one_threads_waits() {
    let workshop = Workshop::new();
    let Some(path) = record(&workshop, &["spin"]) else { return };
    let mut terminal = Pty::profmon(&["replay", &path]);
    terminal.shows("Overview");
    terminal.answers("}", "spin");
    terminal.answers("7", "Called by");
    terminal.shows("heavy");
    terminal.answers("v", "all: ");
    terminal.answers("j", "main: ");
    terminal.answers("j", "heavy: ");
    terminal.answers("l", "light: ");
    terminal.answers("mTT", "Waiting time of thread sleeper");
    assert!(!terminal.shows("doze").contains("main"));
}
