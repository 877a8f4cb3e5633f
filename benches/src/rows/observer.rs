//! What the observer costs its target, beside a recorder with `--no-observe`.

use super::Row;
use crate::program::Program::{Monitor, Rust};
use crate::table::{Line, Spread, line};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

const PAIRS: usize = 11;

pub fn rows() -> Vec<Row> {
    vec![Row::new("observed", observed)]
}

fn observed() -> Result<Vec<Line>> {
    let slowdown = |subject, kind| -> Result<Line> {
        let percent =
            Spread::of(pairs(kind)?.iter().map(|[with, without]| (with / without - 1.0) * 100.0));
        Ok(line(subject, percent.show(" % slower"), "< 1 %", percent.median < 1.0))
    };
    let micros =
        Spread::of(pairs("prepared")?.iter().map(|[with, without]| (with - without) / 1000.0));
    Ok(vec![
        slowdown("ticks of 5 ms", "long")?,
        slowdown("a wait every 250 µs", "switching")?,
        line("prepared thread's p99.9", micros.show(" µs more"), "< 20 µs", micros.median < 20.0),
    ])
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
