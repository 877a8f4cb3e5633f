//! `export`, against known answers.

use crate::command::{error_of, named, number, output_of, profmon, table};
use crate::deadline::InTime;
use crate::program::Program;
use crate::recording::Rounds;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

const FORMATS: [&str; 6] = ["chrome", "csv", "hdr", "openmetrics", "sqlplot", "bom"];

fn export(target: &str, format: &str, more: &[&str]) -> String {
    output_of(&[&["export", target, "--format", format], more].concat())
}

fn trace(target: &str, more: &[&str]) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&export(target, "chrome", more)).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

/// The value of the only sample whose line holds all of `parts`.
pub fn metric_value(page: &str, parts: &[&str]) -> f64 {
    let lines = page.lines().filter(|line| !line.starts_with('#'));
    let lines: Vec<_> = lines.filter(|line| parts.iter().all(|part| line.contains(part))).collect();
    assert_eq!(lines.len(), 1, "{parts:?} in {page}");
    lines[0].rsplit(' ').next().unwrap().parse().unwrap()
}

/// How many durations each tag of an interval log has.
fn counts_by_tag(log: &str) -> BTreeMap<String, u64> {
    use base64::Engine;
    let mut counts = BTreeMap::new();
    for entry in IntervalLogIterator::new(log.as_bytes()) {
        let LogEntry::Interval(entry) = entry.unwrap() else { continue };
        let bytes = base64::prelude::BASE64_STANDARD.decode(entry.encoded_histogram()).unwrap();
        let mut reader = hdrhistogram::serialization::Deserializer::new();
        let histogram = reader.deserialize::<u64, _>(&mut bytes.as_slice()).unwrap();
        *counts.entry(entry.tag().unwrap().as_str().to_owned()).or_default() += histogram.len();
    }
    counts
}

#[test]
fn a_trace_has_named_threads_nested_slices_marks_and_counters() {
    let rover = Program::start("rover", &[]);
    let events = trace(&rover.pid, &[]);
    let all = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    assert_eq!(["control", "search", "loaded city"].map(|name| all(name).count()), [100, 300, 1]);
    let ns = |value: &Value| (value.as_f64().unwrap() * 1000.0).round() as u64;
    let times = |event: &Value| (ns(&event["ts"]), ns(&event["ts"]) + ns(&event["dur"]));
    let (late, load) = (all("control").nth(39).unwrap(), all("load_map").next().unwrap());
    assert!(times(late).0 <= times(load).0 && times(load).1 <= times(late).1);
    assert!(ns(&load["dur"]) > 490_000_000 && late["args"]["late"] == true);
    assert!(all("thread_name").any(|it| it["tid"] == late["tid"] && it["args"]["name"] != ""));
    assert_eq!(all("counter sent").next_back().unwrap()["args"]["value"], 102_400);
    assert!(all("heap bytes").any(|event| number(&event["args"]["value"]) >= 64 << 20));
}

#[test]
fn sqlplot_has_the_peak_of_the_heap() {
    let rover = Program::start("rover", &[]);
    let read = |line: &str| {
        let rest = line.strip_prefix("RESULT\tfunc=rover\tts=").unwrap();
        let (seconds, bytes) = rest.split_once("\tmem=").unwrap();
        assert_eq!(seconds.split_once('.').unwrap().1.len(), 6);
        (seconds.parse().unwrap(), bytes.parse().unwrap())
    };
    let points: Vec<(f64, u64)> = export(&rover.pid, "sqlplot", &[]).lines().map(read).collect();
    assert!(points.is_sorted_by_key(|point| point.0));
    assert_eq!(points.iter().map(|point| point.1 >> 20).max(), Some(64));
}

#[test]
fn the_last_line_of_bom_has_the_average_of_all() {
    let rover = Program::start("rover", &[]);
    let average = named(&rover.report()["intervals"], "parse")["cycles_per_1000_elements"].clone();
    let text = export(&rover.pid, "bom", &[]);
    assert!(text.starts_with("Interval parse\nBinary Order of Magnitude Profile\nBOM "), "{text}");
    assert!(text.ends_with(&format!(" Cumulative: 2 (avg: {average} cyc/kElem)\n")), "{text}");
    for line in text.lines().skip(2) {
        let words: Vec<&str> = line.split([' ', ':']).collect();
        assert_eq!(words[7].parse::<u64>().unwrap().ilog2().to_string(), words[1], "{line}");
    }
}

#[test]
fn every_format_of_a_recording_keeps_to_a_range() {
    let rounds = Rounds::record(3);
    let second = ["--from", &rounds.pauses[0], "--to", &rounds.pauses[1]];
    for (range, ticks) in [(&second[..], 101..=200), (&[], 1..=300)] {
        let (file, count) = (&rounds.file, ticks.clone().count());
        let events = trace(file, range);
        let slices = events.iter().filter(|event| event["cat"] == "tick");
        assert!(slices.map(|event| number(&event["args"]["number"])).eq(ticks.clone()));
        let rows = table(file, range);
        let numbers = rows.iter().filter(|row| row["kind"] == "tick").map(|row| &row["tick"]);
        assert!(numbers.map(|it| it.parse::<u64>().unwrap()).eq(ticks));
        let total = rows.iter().find(|row| row["kind"] == "tick_total").unwrap();
        assert_eq!(total["value"], count.to_string());
        assert_eq!(counts_by_tag(&export(file, "hdr", range))["scope.search"], 3 * count as u64);
        let page = export(file, "openmetrics", range);
        assert_eq!(metric_value(&page, &["tick_duration_seconds_count"]) as usize, count);
        assert_eq!(metric_value(&page, &["counter_total", "frames"]) as usize, count);
        assert!(export(file, "bom", range).contains(&format!("Cumulative: {} ", count / 50)));
        let has_peak = export(file, "sqlplot", range).contains("mem=671");
        assert_eq!(has_peak, range.is_empty());
    }
}

#[test]
fn awkward_names_stay_text_in_every_format_even_of_a_dead_process() {
    let mut awkward = Program::start("awkward", &[]);
    awkward.kill();
    let pid = awkward.pid.as_str();
    let exports = FORMATS.map(|format| export(pid, format, &[]));
    let reports = [output_of(&["report", pid]), output_of(&["report", pid, "--json"])];
    for text in exports.iter().chain(&reports) {
        assert!(!text.contains(['\x1b', '\r', '\x07', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    let name = "=tick, \"a\"\t\n\x1b[2J\u{9b}\\";
    assert_eq!(trace(pid, &[]).iter().filter(|event| event["name"] == name).count(), 10);
    let rows = table(pid, &[]);
    let mut texts = rows.iter().flat_map(|row| [&row["name"], &row["thread"]]);
    assert!(!texts.any(|text| text.starts_with(['=', '+', '-', '@'])));
    assert!(rows.iter().any(|row| row["value"] == i64::MIN.to_string()));
    assert!(counts_by_tag(&exports[2]).values().eq(&[10, 10, 10]));

    let page = &exports[3];
    assert_eq!(metric_value(page, &["tick_duration_seconds_count"]) as u64, 10);
    assert_eq!(metric_value(page, &[r#"name="+counter\"} 1\\n""#]) as u64, 10);
    assert!(page.contains("name=\"endless\"} -Inf\n") && page.ends_with("\n# EOF\n"));
    let series = page.lines().map(|line| line.rsplit_once(' ').unwrap().0);
    assert_eq!(series.collect::<HashSet<_>>().len(), page.lines().count());
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let rover = Program::start("rover", &[]);
    for format in FORMATS {
        let arguments = ["export", &rover.pid, "--format", format];
        let (_, closed) = std::io::pipe().unwrap();
        let output = profmon(&arguments).stdout(closed).output_in_time();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let message = error_of(&[&arguments[..], &["-o", "/dev/full"]].concat());
        assert!(message.contains("cannot write /dev/full: No space left"), "{message}");
    }
}

#[test]
fn a_refused_export_leaves_its_file_alone() {
    let (rover, file) = (Program::start("rover", &[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "earlier").unwrap();
    let refusal = |format, from, path| {
        error_of(&["export", &rover.pid, "--format", format, "--from", from, "-o", path])
    };
    let path = file.path().to_str().unwrap();
    for format in FORMATS {
        assert!(refusal(format, "1h", path).contains("--from is after the end"));
    }
    for format in ["hdr", "openmetrics", "bom"] {
        assert!(refusal(format, "1ms", path).contains("known only where it was recorded"));
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), "earlier");
    let segment = crate::program::segments_of(&rover.pid).remove(0);
    assert!(refusal("csv", "0s", segment.to_str().unwrap()).contains("is a segment"));
}

#[test]
fn a_tick_inside_a_tick_is_exported_once_and_overlaps_nothing() {
    let program = crate::clocks::played(&["levels"], &[]);
    let expected = [("level", 3), ("load", 3), ("frame", 30), ("draw", 60)];
    let (events, rows) = (trace(&program.pid, &[]), table(&program.pid, &[]));
    let slices: Vec<&Value> = events.iter().filter(|event| event["ph"] == "X").collect();
    for (name, count) in expected {
        assert_eq!(slices.iter().filter(|it| it["name"] == name).count(), count, "{name}");
        let single = rows.iter().filter(|row| row["name"] == name && !row["tick"].is_empty());
        assert_eq!(single.count(), count, "{name}");
    }
    let ns = |value: &Value| (value.as_f64().unwrap() * 1000.0).round() as u64;
    let times: Vec<_> =
        slices.iter().map(|it| (ns(&it["ts"]), ns(&it["ts"]) + ns(&it["dur"]))).collect();
    for a in &times {
        assert!(!times.iter().any(|b| a.0 < b.0 && b.0 < a.1 && a.1 < b.1), "{a:?} in {times:?}");
    }
}

#[test]
fn names_that_look_alike_as_tags_keep_a_tag_each() {
    let program = crate::clocks::played(&["alike"], &[]);
    let counts = counts_by_tag(&export(&program.pid, "hdr", &[]));
    let expected = [("scope.a_b", 3), ("scope.a_b~2", 1), ("scope.a_b~3", 2)];
    assert_eq!(counts, expected.map(|(tag, count)| (tag.to_owned(), count)).into());
}
