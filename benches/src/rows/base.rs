//! This checkout against the one that `PROFMON_BENCH_BASE` names, to catch a regression.

use super::Row;
use super::recording::{BUSY_SECONDS, SCOPES_PER_TICK};
use crate::program::{Program, base};
use crate::race::{self, Entry};
use crate::table::{Line, rounded};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

pub fn rows() -> Vec<Row> {
    let scopes =
        ["scope-flat-1", "scope-deep-1", "scope-flat-200", "scope-deep-200", "tick", "counter"];
    let heaps = ["heap-mixed", "heap-across", "heap-cached"];
    let works = scopes
        .map(|work| (work, "probe"))
        .into_iter()
        .chain(heaps.map(|work| (work, "probe,heap")));
    let races = works.map(|(work, features)| {
        let entries = [
            Entry::new("base", Program::Base("probe", features)),
            Entry::new("this checkout", Program::Rust("probe", features)),
        ];
        Row::new(format!("base-{work}"), move || race::run(work, 1, &entries))
    });
    races.chain([Row::new("base-record", record)]).filter(|_| base().is_some()).collect()
}

/// Both recorders follow one process at the same time. Its probe is the base's, which both can read.
fn record() -> Result<Vec<Line>> {
    let monitors = [Program::BaseMonitor.build()?, Program::Monitor.build()?];
    let mut target = Command::new(Program::Base("steady", "probe").build()?);
    target.arg(BUSY_SECONDS.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut target = target.spawn()?;
    let mut said = BufReader::new(target.stdout.take().context("no stdout")?).lines();
    said.next();

    let folder = tempfile::tempdir()?;
    let contestants: [(&str, _, &[&str]); 3] = [
        ("base", &monitors[0], &[]),
        ("this, --no-observe", &monitors[1], &["--no-observe"]),
        ("this checkout", &monitors[1], &[]),
    ];
    let mut recorders = Vec::new();
    for (label, monitor, options) in contestants {
        let file = folder.path().join(label);
        let mut record = Command::new(monitor);
        record.args(["record", &target.id().to_string(), "-o"]).arg(&file).args(options);
        let mut recorder = record.stderr(Stdio::null()).spawn()?;
        while !file.exists() {
            ensure!(recorder.try_wait()?.is_none(), "`profmon record` has failed");
            std::thread::sleep(Duration::from_millis(10));
        }
        recorders.push((label, file, recorder));
    }
    writeln!(target.stdin.as_mut().context("no stdin")?)?;
    said.next();
    let cpu_ns =
        recorders.iter().map(|(.., recorder)| cpu_ns(recorder.id())).collect::<Result<Vec<_>>>()?;
    ensure!(target.wait()?.success(), "the target has failed");

    let (mut lines, mut base_figures) = (Vec::new(), None);
    for ((label, file, mut recorder), cpu_ns) in recorders.into_iter().zip(cpu_ns) {
        ensure!(recorder.wait()?.success(), "the recording has failed");
        let bytes =
            file.metadata()?.len() as f64 / f64::from(BUSY_SECONDS * 1000 * SCOPES_PER_TICK);
        let figures = [bytes, cpu_ns / f64::from(BUSY_SECONDS) / 1e7];
        let bases = *base_figures.get_or_insert(figures);
        for (index, unit) in ["bytes a scope", "% of a core"].into_iter().enumerate() {
            lines.push(Line {
                subject: label.to_owned(),
                result: format!("{} {unit}", rounded(figures[index])),
                ratio: format!("{}×", rounded(figures[index] / bases[index])),
                ..Line::default()
            });
        }
    }
    Ok(lines)
}

/// Returns the CPU time of all the process's threads together.
fn cpu_ns(pid: u32) -> Result<f64> {
    let mut sum = 0.0;
    for thread in std::fs::read_dir(format!("/proc/{pid}/task"))? {
        let text = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        sum += text.split(' ').next().context("schedstat is empty")?.parse::<f64>()?;
    }
    Ok(sum)
}
