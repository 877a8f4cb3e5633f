//! `check` and `diff`.

use crate::command::{error_of, output_of, profmon};
use crate::deadline::InTime;
use crate::program::Program;
use crate::recording::Rounds;
use serde_json::{Value, json};

pub fn check(target: &str, budgets: &[&str]) -> (i32, String) {
    let mut command = profmon(&["check", target]);
    let output = command.args(budgets.iter().flat_map(|it| ["--budget", it])).output_in_time();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_broken_budget_gives_status_1_and_comes_first() {
    let rover = Program::start("rover", &[]);
    let mut budgets = vec![
        "scope.search.count==300",
        "heap.peak<65MiB",
        "counter.sent<=100 KiB",
        "gauge.ratio>0.2",
    ];
    assert_eq!(check(&rover.pid, &budgets).0, 0);
    budgets.extend(["scope.load_map.p99<400 ms", "tick.control.over_budget<1", "heap.peak<64MiB"]);
    let (status, text) = check(&rover.pid, &budgets);
    let broken: Vec<bool> =
        text.lines().skip(1).take(4).map(|it| it.starts_with("BROKEN")).collect();
    assert_eq!((status, broken), (1, vec![true, true, true, false]), "{text}");
    assert!(text.ends_with("3 of 7 budgets broken\n"), "{text}");

    let (_, closed) = std::io::pipe().unwrap();
    let mut check = profmon(&["check", &rover.pid, "-b", "heap.peak<1kb"]);
    assert_eq!(check.stdout(closed).status_in_time().code(), Some(1));
}

#[test]
fn a_budget_that_cannot_be_judged_is_an_error() {
    let (rover, spinner) = (Program::start("rover", &[]), Program::start("spinner", &[]));
    for (target, budget, remedy) in [
        (&rover, "scope.serach.p99<1h", "no scope `serach`; did you mean `search`?"),
        (&rover, "tick.plan.max<1h", "the nearest are `control`"),
        (&rover, "tick.control.missed_periods<1", "give the tick a `period"),
        (&rover, "counter.sent<2ms", "does not fit this counter"),
        (&spinner, "heap.peak<1GiB", "counts no heap"),
    ] {
        let (status, text) = check(&target.pid, &["process.wall>0", budget]);
        assert!(status == 2 && text.contains(remedy), "{text}");
    }
    let range = ["check", &rover.pid, "--from", "1ms", "-b", "scope.plan.max<1h"];
    assert!(error_of(&range).contains("the range was not recorded"));
    assert!(error_of(&["check", &rover.pid]).contains("--budget"));
    assert!(error_of(&["check", &rover.pid, "--pid", "1", "-b", "dropped<1"]).contains("--pid"));
}

#[test]
fn every_figure_of_the_help_can_be_checked() {
    let (rover, help) = (Program::start("rover", &[]), output_of(&["check", "--help"]));
    let (mut prefix, mut budgets) = (String::new(), Vec::new());
    let figures = help.split_once("Figures:").unwrap().1.split_once("counter.NAME").unwrap().0;
    for word in figures.replace("(the most in one tick)", "").replace(',', "").split_whitespace() {
        match word {
            "tick.NAME." => prefix = "tick.control.".into(),
            "scope.NAME." => prefix = "scope.plan.".into(),
            "interval.NAME." => prefix = "interval.parse.".into(),
            _ if word.ends_with('.') => prefix = word.into(),
            // The rover has no period.
            "late_starts" | "missed_periods" => {}
            _ => budgets.push(format!("{prefix}{word}<0")),
        }
    }
    let (_, text) = check(&rover.pid, &budgets.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(text.ends_with("47 of 47 budgets broken\n"), "{text}");
}

#[test]
fn the_budgets_of_the_manual_can_be_judged() {
    let manual = include_str!("../../docs/gate-ci.md");
    let example = manual.split_once("```budgets").unwrap().1.split_once("```").unwrap().0;
    let (rover, file) = (Program::start("rover", &[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, example).unwrap();
    let output = profmon(&["check", &rover.pid, "--budgets"]).arg(file.path()).output_in_time();
    assert!(output.stdout.ends_with(b" of 5 budgets broken\n"), "{output:?}");
}

#[test]
fn budgets_from_a_file_hold_for_a_range() {
    let (rounds, file) = (Rounds::record(2), tempfile::NamedTempFile::new().unwrap());
    let budgets = "# After start-up\nheap.peak < 1 MiB\ntick.control.count == 100 # one round\n";
    std::fs::write(&file, budgets).unwrap();
    let whole = ["check", &rounds.file, "--json", "--budgets", file.path().to_str().unwrap()];
    assert_eq!(profmon(&whole).output_in_time().status.code(), Some(1));
    let text = output_of(&[&whole[..], &["--from", &rounds.pauses[0]]].concat());
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["budgets"][1]["value"], 100);
}

#[test]
fn diff_puts_the_biggest_change_first_and_finds_none_in_one_run() {
    let (a, b) = (Program::start("versions", &["old"]), Program::start("versions", &["new"]));
    let diff: Value =
        serde_json::from_str(&output_of(&["diff", &a.pid, &b.pid, "--json"])).unwrap();
    let changes = diff["changes"].as_array().unwrap();
    let found = |name: Value, figure: &str| {
        changes
            .iter()
            .find(|it| it["name"] == name && it["figure"] == figure)
            .map(|it| &it["verdict"])
    };
    assert_eq!(changes[0]["name"], "retries", "{diff:#}");
    assert_eq!(found(json!("plan"), "p50_ns").unwrap(), "higher");
    assert_eq!(found(json!(null), "peak_bytes").unwrap(), "lower");
    assert_eq!(found(json!("check"), "count").unwrap(), "added");
    assert_eq!([found(json!("sense"), "p50_ns"), found(json!("sense"), "count")], [None, None]);
    assert!(output_of(&["diff", &a.pid, &b.pid]).lines().nth(4).unwrap().ends_with("× 1.00M"));
    assert!(output_of(&["diff", &a.pid, &a.pid]).contains("Nothing has changed"));
}
