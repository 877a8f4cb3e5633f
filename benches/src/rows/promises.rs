//! What the probe promises apart from the cost of an event.

use super::Row;
use crate::program::{Program::Rust, output};
use crate::table::{Line, Spread, verdict};
use anyhow::{Context, Result, ensure};
use std::process::Command;
use tempfile::NamedTempFile;

const STARTS: usize = 101;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("compiled-out", compiled_out),
        Row::new("causes", causes),
        Row::new("prepared", prepared),
        Row::new("start", start),
    ]
}

fn none_wanted(subject: &str, count: f64) -> Line {
    let (subject, goal) = (subject.to_owned(), verdict("none", count == 0.0));
    Line { subject, result: count.to_string(), goal, ..Line::default() }
}

fn two_figures(command: &mut Command) -> Result<[f64; 2]> {
    parse_two(&output(command)?)
}

fn parse_two(text: &str) -> Result<[f64; 2]> {
    let (first, second) = text.trim().split_once(' ').context("two figures were expected")?;
    Ok([first.parse()?, second.parse()?])
}

fn compiled_out() -> Result<Vec<Line>> {
    let program = Rust("code", "").build()?;
    let instructions = |function: &str| {
        let mut objdump = Command::new("objdump");
        objdump.arg(format!("--disassemble={function}")).arg("--no-show-raw-insn").arg(&program);
        let count = output(&mut objdump)?.lines().filter(|line| line.contains(":\t")).count();
        ensure!(count > 0, "objdump finds no function `{function}`");
        Ok(count as f64)
    };
    let added = instructions("instrumented")? - instructions("plain")?;
    Ok(vec![none_wanted("instructions added", added)])
}

/// What the system's figures add to a tick, beside a run without them.
fn causes() -> Result<Vec<Line>> {
    let program = Rust("causes", "probe").build()?;
    let shares = |variables: &[(&str, &str)]| -> Result<Vec<[f64; 2]>> {
        let text = output(Command::new(&program).env_clear().envs(variables.iter().copied()))?;
        text.lines().map(parse_two).collect()
    };
    let runs = (0..5).map(|_| Ok([shares(&[])?, shares(&[("PROFMON_CAUSES", "off")])?]));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let percent = |at: usize| {
        Spread::of(runs.iter().map(|[with, without]| (with[at][0] - without[at][0]) * 100.0))
    };
    let lengths = 0..runs[0][0].len();
    let worst = lengths.max_by(|&a, &b| percent(a).median.total_cmp(&percent(b).median));
    let line = |(subject, at): (&str, usize)| Line {
        subject: subject.to_owned(),
        result: format!("{} at {:.0} µs", percent(at).show("%"), runs[0][0][at][1] / 1000.0),
        goal: verdict("< 0.5%", percent(at).median < 0.5),
        ..Line::default()
    };
    Ok([("share of a quick tick", 0), ("worst share", worst.context("no ticks")?)].map(line).into())
}

fn prepared() -> Result<Vec<Line>> {
    let (mut strace, trace) = (Command::new("strace"), NamedTempFile::new()?);
    strace.arg("-o").arg(trace.path()).arg(Rust("prepared", "probe").build()?);
    let [faults, allocations] = two_figures(&mut strace)?;
    let trace = std::fs::read_to_string(trace.path())?;
    let between_marks = trace.split("getppid()").nth(1).context("the trace has no marks")?;
    let calls = between_marks.lines().count() - 1;
    Ok(vec![
        none_wanted("system calls", calls as f64),
        none_wanted("page faults", faults),
        none_wanted("allocations", allocations),
    ])
}

fn start() -> Result<Vec<Line>> {
    let mut program = Command::new(Rust("start", "probe").build()?);
    let starts = (0..STARTS).map(|_| two_figures(&mut program)).collect::<Result<Vec<_>>>()?;
    let page_kib = rustix::param::page_size() as f64 / 1024.0;
    let line = |subject: &str, figures: Spread, unit: &str, goal: &str, limit: f64| Line {
        subject: subject.to_owned(),
        result: figures.show(unit),
        goal: verdict(goal, figures.median < limit),
        ..Line::default()
    };
    let micros = Spread::of(starts.iter().map(|[ns, _]| ns / 1000.0));
    let kib = Spread::of(starts.iter().map(|[_, pages]| pages * page_kib));
    Ok(vec![
        line("time", micros, " µs", "< 1 ms", 1000.0),
        line("resident memory added", kib, " KiB", "< 1 MiB", 1024.0),
    ])
}
