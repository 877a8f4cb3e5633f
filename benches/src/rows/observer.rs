//! What the observer costs its target, beside a recorder with `--no-observe`.

use super::Row;
use crate::program::Program::{Monitor, Rust};
use crate::table::{Line, line, rounded};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

const PAIRS: usize = 15;

pub fn rows() -> Vec<Row> {
    vec![Row::new("observed", observed)]
}

fn observed() -> Result<Vec<Line>> {
    let slowdown = |subject, kind| -> Result<Line> {
        let [with, without] = quiet_figures(kind)?;
        let percent = (with / without - 1.0) * 100.0;
        Ok(line(subject, format!("{} % slower", rounded(percent)), "< 1 %", percent < 1.0))
    };
    let [with, without] = quiet_figures("prepared")?.map(|ns| ns / 1000.0);
    let tails = format!("{} µs for {}", rounded(with), rounded(without));
    Ok(vec![
        slowdown("ticks of 5 ms", "long")?,
        slowdown("a wait every 250 µs", "switching")?,
        line("prepared thread's p99.9", tails, "< 20 µs more", with - without < 20.0),
    ])
}

/// The lower quartiles with and without the observer. Other guests of the host only ever add time.
fn quiet_figures(kind: &str) -> Result<[f64; 2]> {
    let pairs = pairs(kind)?;
    Ok([0, 1].map(|side| {
        let mut figures: Vec<f64> = pairs.iter().map(|pair| pair[side]).collect();
        figures.sort_by(f64::total_cmp);
        figures[PAIRS / 4]
    }))
}

/// The figures of one process with and without the observer, in turns.
fn pairs(kind: &str) -> Result<Vec<[f64; 2]>> {
    let (monitor, folder) = (Monitor.build()?, tempfile::tempdir()?);
    let mut target = Command::new(Rust("observed", "probe").build()?);
    let mut target = target.arg(kind).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, pid) = (target.stdin.take().context("no stdin")?, target.id().to_string());
    let mut figures = BufReader::new(target.stdout.take().context("no stdout")?).lines();
    let mut next =
        || -> Result<f64> { Ok(figures.next().context("the target has ended")??.parse()?) };
    next()?;
    let mut measure = |flags: &[&str]| {
        let mut record = Command::new(&monitor);
        record.args(["record", &pid, "--duration", "1500ms", "--force"]).args(flags);
        let mut record =
            record.arg("-o").arg(folder.path().join("run.pmon")).stderr(Stdio::null()).spawn()?;
        std::thread::sleep(Duration::from_millis(300));
        writeln!(input)?;
        let figure = next();
        ensure!(record.wait()?.success(), "`profmon record` failed");
        figure
    };
    let pairs = (0..PAIRS).map(|_| Ok([measure(&[])?, measure(&["--no-observe"])?])).collect();
    drop(input);
    target.wait()?;
    pairs
}
