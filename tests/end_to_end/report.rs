//! `report` on a living process, against known answers.

use crate::command::{error_of, named, number, output_of};
use crate::program::Program;
use serde_json::json;

#[test]
fn counts_are_exact() {
    let report = Program::start("rover", &[]).report();
    assert_eq!(report["process"]["name"], "rover");
    assert_eq!(report["process"]["state"], "running");
    let count = |list, name| number(&named(&report[list], name)["count"]);
    assert_eq!([count("ticks", "control"), count("scopes", "search")], [100, 300]);
    assert_eq!(named(&report["counters"], "sent")["total"], 102_400);
    assert_eq!(named(&report["gauges"], "lowest")["value"], i64::MIN);
    assert_eq!(named(&report["gauges"], "ratio")["value"], 0.25);
    let parse = named(&report["intervals"], "parse");
    assert_eq!([&parse["count"], &parse["elements"]], [&json!(3), &json!(4000)]);
    assert!(report["dropped"].as_object().unwrap().values().all(|count| count == 0));
}

#[test]
fn a_buffer_that_was_freed_at_once_is_the_peak() {
    let report = Program::start("rover", &[]).report();
    assert!(((64 << 20)..(65 << 20)).contains(&number(&report["heap"]["peak_bytes"])));
    assert!(number(&report["heap"]["live_bytes"]) < 1 << 20);
}

#[test]
fn the_text_groups_digits_and_indents_the_slowest_tree() {
    let rover = Program::start("rover", &[]);
    let text = output_of(&["report", &rover.pid]);
    assert!(text.contains("-9,223,372,036,854,775,808"), "{text}");
    let tree: Vec<&str> = text.lines().skip_while(|line| !line.contains("#40 at")).collect();
    let column = |name| {
        tree.iter().skip(2).find_map(|line| line.find(name).map(|at| line[..at].chars().count()))
    };
    assert_eq!(column("load_map").unwrap(), column("plan").unwrap() + 2, "{text}");
}

#[test]
fn a_pid_that_does_not_exist_gets_a_message() {
    assert!(error_of(&["report", "4194304"]).contains("there is no process 4194304"));
}

#[test]
fn the_manual_names_every_field() {
    let manual = include_str!("../../docs/formats.md");
    let mut report = Program::start("rover", &[]).report();
    report["dropped"].take();
    let mut parts = vec![&report];
    while let Some(part) = parts.pop() {
        parts.extend(part.as_array().into_iter().flatten());
        for (field, value) in part.as_object().into_iter().flatten() {
            assert!(manual.contains(&format!("`{field}`")), "docs/formats.md lacks `{field}`");
            parts.push(value);
        }
    }
}
