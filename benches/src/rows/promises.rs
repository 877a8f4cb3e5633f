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
    let text = output(command)?;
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

/// The probe's share is highest in the shortest ticks for which it reads the system's figures.
fn causes() -> Result<Vec<Line>> {
    let program = Rust("causes", "probe").build()?;
    let line = |subject: &str, variables: &[(&str, &str)], goal: Option<f64>| {
        let mut command = Command::new(&program);
        command.env_clear().envs(variables.iter().copied());
        let runs = (0..5).map(|_| two_figures(&mut command)).collect::<Result<Vec<_>>>()?;
        let percent = Spread::of(runs.iter().map(|[share, _]| share * 100.0));
        let micros = Spread::of(runs.iter().map(|[_, ns]| ns / 1000.0)).median;
        let goal = goal.map(|goal| verdict(&format!("< {goal}%"), percent.median < goal));
        Ok(Line {
            subject: subject.to_owned(),
            result: format!("{} at {micros:.0} µs", percent.show("%")),
            goal: goal.unwrap_or_default(),
            ..Line::default()
        })
    };
    [
        line("worst share of a tick", &[], Some(0.5)),
        line("the same, switched off", &[("PROFMON_CAUSES", "off")], None),
    ]
    .into_iter()
    .collect()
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
